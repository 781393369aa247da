import { type Connection, type Diagnostic, DiagnosticSeverity } from 'vscode-languageserver';
import { addToGroup } from '../../schema/groups';
import type { Model } from '../analysis/model';
import { distinctProblems, type Problem } from '../analysis/problem';
import type { Outside } from '../analysis/variables/variables';
import { problemsOf, type Seen } from '../workspace/project/validate';
import { rangeOf, type Uris } from './uris';

/** Publishes the problems of all projects, for open files and closed ones alike. */
export class Diagnostics {
  readonly #published = new Map<string, string>();
  readonly #touched = new Set<string>();

  constructor(
    readonly connection: Connection,
    readonly uris: Uris,
    readonly outside: Outside,
  ) {}

  /** Makes the next `publish` send the file's problems even if unchanged, as editors expect after an edit. */
  touch(file: string): void {
    this.#touched.add(file);
  }

  publish(models: Model[], versionOf: (file: string) => number | undefined): Seen {
    const seen: Seen = { paths: new Set(), listed: new Set() };
    const touched = [...this.#touched].filter((file) =>
      models.some(({ files, importedFiles }) => files.has(file) || importedFiles.has(file)),
    );
    const byFile = new Map([...this.#published.keys(), ...touched].map((file): [string, Diagnostic[]] => [file, []]));
    for (const { model, problem } of this.problemsOf(models, seen))
      addToGroup(byFile, problem.at.file, this.diagnosticOf(model, problem));
    for (const [file, diagnostics] of byFile) {
      const text = JSON.stringify(diagnostics);
      if (text !== this.#published.get(file) || this.#touched.has(file)) {
        void this.connection.sendDiagnostics({ uri: this.uris.uriOf(file), version: versionOf(file), diagnostics });
      }
      if (diagnostics.length) this.#published.set(file, text);
      else this.#published.delete(file);
    }
    this.#touched.clear();
    return seen;
  }

  problemsOf(models: Model[], seen?: Seen): { model: Model; problem: Problem }[] {
    const modelOf = new Map(
      models.flatMap((model) =>
        problemsOf(model, this.outside, undefined, seen).map((problem) => [problem, model] as const),
      ),
    );
    return distinctProblems(modelOf.keys()).map((problem) => ({ model: modelOf.get(problem) as Model, problem }));
  }

  diagnosticOf(model: Model, { at, severity, code, message, related }: Problem): Diagnostic {
    return {
      range: rangeOf(model, at),
      severity: severity === 'error' ? DiagnosticSeverity.Error : DiagnosticSeverity.Warning,
      source: 'swage',
      code,
      message,
      relatedInformation: related?.map((note) => ({
        location: this.uris.locationOf(model, note.at),
        message: note.message,
      })),
    };
  }
}
