import { UserError } from '../../../schema/errors';
import { type Diagnostic, formatDiagnostic, type Location } from '../../../schema/reports';
import type { Model } from '../model';
import { portablePath } from '../paths';
import { distinctProblems, type Problem, type Span } from '../problem';

type Text = { text: string };

const lineStartsByFile = new WeakMap<Text, number[]>();

/** Line and character of an offset, both from 0. */
export function positionAt(file: Text | undefined, offset: number): { line: number; character: number } {
  if (!file) return { line: 0, character: 0 };
  const starts = lineStartsOf(file);
  let [low, high] = [0, starts.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if ((starts[middle] ?? 0) <= offset) low = middle;
    else high = middle - 1;
  }
  return { line: low, character: offset - (starts[low] ?? 0) };
}

/** The reverse of `positionAt`. A position past the end of its line is the line's end. */
export function offsetAt(file: Text, { line, character }: { line: number; character: number }): number {
  const start = lineStartsOf(file)[line] ?? file.text.length;
  const length = file.text.slice(start, start + character).search(/[\r\n]|$/);
  return start + length;
}

function lineStartsOf(file: Text): number[] {
  let starts = lineStartsByFile.get(file);
  if (!starts) {
    starts = [0, ...[...file.text.matchAll(/\r\n?|\n/g)].map((match) => match.index + match[0].length)];
    lineStartsByFile.set(file, starts);
  }
  return starts;
}

export function fileOf(model: Model, at: Span): Text | undefined {
  return model.files.get(at.file) ?? model.importedFiles.get(at.file) ?? model.otherFiles.get(at.file);
}

export function locationOf(model: Model, at: Span): Location {
  const { line, character } = positionAt(fileOf(model, at), at.start);
  return { file: portablePath(model.root.directory, at.file), line: line + 1, column: character + 1 };
}

/** Problems as clients get them, in the order of the text. */
export function diagnosticsOf(model: Model, problems: Iterable<Problem>): Diagnostic[] {
  return distinctProblems(problems)
    .sort((a, b) => a.at.file.localeCompare(b.at.file) || a.at.start - b.at.start)
    .map(({ at, severity, message, code }) => ({ ...locationOf(model, at), severity, message, code }));
}

export function refuseErrors(model: Model, problems: Problem[]): void {
  const errors = problems.filter(({ severity }) => severity === 'error');
  if (!errors.length) return;
  const diagnostics = diagnosticsOf(model, errors);
  throw new UserError(diagnostics.map(formatDiagnostic).join('\n'), { diagnostics });
}
