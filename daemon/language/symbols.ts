// Tasks, services and prefixes: where each is declared, and where it is named.

import type { Definition, Link, Mention, Model, Variable } from '../analysis/model';
import type { Span } from '../analysis/problem';
import type { Leaf } from '../analysis/text/located';
import { declaredName, outermostIn, withLiterals } from '../analysis/variables/references';
import type { SourceDocument } from './document';
import { importedNamesIn } from './imported-names';
import { touches } from './scalar-context';

/** One place where a name stands. The instances of a file share their keys, so a key's place identifies a symbol. */
export interface Occurrence {
  declaration: Leaf;
  meaning: Definition | Link;
  /** The whole scalar, and the part of its value that is this name. */
  written: Leaf;
  from: number;
  /** That part's span, or the whole scalar's if escapes or variables make its text differ from its value. */
  at: Span;
  isExact: boolean;
  /** The name is not written here. It stands in this variable's value, or is put together from several texts. */
  indirection?: Variable | 'pieces';
  /** The text is not the key, as with an imported name or a glob. It may stand for others too, and is never edited. */
  isWhole?: boolean;
}

const occurrencesByModel = new WeakMap<Model, Occurrence[]>();

export function occurrenceAt(document: SourceDocument, offset: number): Occurrence | undefined {
  return occurrencesAt(document, offset)[0];
}

/** Several where one name stands for several tasks, as a pattern or `^build` does. */
export function occurrencesAt({ model, file }: SourceDocument, offset: number): Occurrence[] {
  const here = occurrencesIn(model).filter(({ at }) => at.file === file.path && touches(at, offset));
  return here[0]?.isWhole ? here.filter(({ isWhole }) => isWhole) : here.slice(0, 1);
}

export function isImported(meaning: Definition | Link): meaning is Definition & Required<Pick<Definition, 'imported'>> {
  return 'key' in meaning && !!meaning.imported;
}

/** In all projects, each place once. */
export function occurrencesOf(symbols: Occurrence[], models: Model[]): { model: Model; occurrence: Occurrence }[] {
  // A group may have the place of one of its scripts.
  const idOf = ({ declaration: { at }, meaning }: Occurrence) =>
    `${at.file} ${at.start} ${isImported(meaning) ? meaning.name : ''}`;
  const ids = new Set(symbols.map(idOf));
  const isSameSymbol = (occurrence: Occurrence) => ids.has(idOf(occurrence));
  const byPosition = new Map<string, { model: Model; occurrence: Occurrence }>();
  for (const model of models) {
    for (const occurrence of occurrencesIn(model).filter(isSameSymbol))
      byPosition.set(`${scalarIdOf(occurrence)} ${occurrence.from}`, { model, occurrence });
  }
  return [...byPosition.values()];
}

export function isSamePlace({ at: a }: Leaf, { at: b }: Leaf): boolean {
  return a.file === b.file && a.start === b.start;
}

export function scalarIdOf({ written: { at } }: Occurrence): string {
  return `${at.file} ${at.start}`;
}

export function isDeclaration({ declaration, written }: Occurrence): boolean {
  return declaration === written;
}

function occurrencesIn(model: Model): Occurrence[] {
  let occurrences = occurrencesByModel.get(model);
  if (!occurrences) {
    const declared = model.instances.flatMap(({ tasks, services, links }) => [
      ...tasks.values(),
      ...services.values(),
      ...links.values(),
    ]);
    occurrences = [
      ...declared.flatMap((meaning) => (isImported(meaning) ? [] : occurrence(model, meaning, keyOf(meaning), 0))),
      ...importedNamesIn(model).flatMap(({ written, targets }) => [...targets].map((each) => whole(each, written))),
      ...model.mentions.flatMap((mention) => partsOf(model, mention)),
    ];
    occurrencesByModel.set(model, occurrences);
  }
  return occurrences;
}

function partsOf(model: Model, mention: Mention): Occurrence[] {
  const { written, via, target } = mention;
  const pieces = piecesOf(mention);
  let next = 0;
  return [...via, ...(target ? [target] : [])].flatMap((meaning) => {
    if (isImported(meaning)) return whole(meaning, written);
    const [start, end] = [next, next + keyOf(meaning).value.length];
    next = end + 1;
    const piece = pieces.find((each) => each.start <= start && end <= each.end);
    const from = piece ? piece.from + start - piece.start : 0;
    if (piece && !piece.variable) return occurrence(model, meaning, written, from);
    const use: Occurrence = {
      ...occurrence(model, meaning, written, start),
      at: written.at,
      isExact: false,
      indirection: piece?.variable ?? 'pieces',
    };
    return piece?.variable ? [use, occurrence(model, meaning, piece.variable.value, from)] : use;
  });
}

/** The stretches of a name once its variables are filled in. Each stands at `from`, in the mention or in a variable. */
function piecesOf({ written: { value }, from: { variables } }: Mention) {
  const pieces: { start: number; end: number; from: number; variable?: Variable }[] = [];
  const add = (length: number, from: number, variable?: Variable) => {
    const start = pieces.at(-1)?.end ?? 0;
    pieces.push({ start, end: start + length, from, variable });
  };
  let done = 0;
  for (const { name, start, end } of outermostIn(value)) {
    const filled = withLiterals(value.slice(start, end), variables);
    const variable = variables.get(declaredName(variables, name));
    if (filled === value.slice(start, end)) continue;
    add(start - done, done);
    // An empty variable gives way to its fallback, which stands in the mention.
    if (variable?.value.value) add(filled.length, 0, variable);
    else add(filled.length, end - 1 - filled.length);
    done = end;
  }
  add(value.length - done, done);
  return pieces;
}

function occurrence(model: Model, meaning: Definition | Link, written: Leaf, from: number): Occurrence {
  const declaration = keyOf(meaning);
  const source = model.files.get(written.at.file)?.text.slice(written.at.start, written.at.end) ?? '';
  const quote = /^["']/.test(source) ? 1 : 0;
  const isExact =
    source.slice(quote, source.length - quote) === written.value && written.value.startsWith(declaration.value, from);
  const start = written.at.start + quote + from;
  const at = isExact ? { ...written.at, start, end: start + declaration.value.length } : written.at;
  return { declaration, meaning, written, from, isExact, at };
}

function whole(meaning: Definition, written: Leaf): Occurrence {
  return { declaration: meaning.key, meaning, written, from: 0, isExact: false, isWhole: true, at: written.at };
}

function keyOf(meaning: Definition | Link): Leaf {
  return 'key' in meaning ? meaning.key : meaning.prefix;
}
