// Tasks, services and prefixes: where each is declared, and where it is named.
import type { Leaf } from '../analysis/located';
import type { Definition, Link, Mention, Model } from '../analysis/model';
import type { Span } from '../analysis/problem';
import type { AnalysedDocument } from './document';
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
}

const occurrencesByModel = new WeakMap<Model, Occurrence[]>();

export function occurrenceAt({ model, file }: AnalysedDocument, offset: number): Occurrence | undefined {
  return occurrencesIn(model).find(({ at }) => at.file === file.path && touches(at, offset));
}

/** In all projects, each place once. */
export function occurrencesOf({ at: declared }: Leaf, models: Model[]): { model: Model; occurrence: Occurrence }[] {
  const isSameSymbol = ({ declaration: { at } }: Occurrence) =>
    at.file === declared.file && at.start === declared.start;
  const byPosition = new Map<string, { model: Model; occurrence: Occurrence }>();
  for (const model of models) {
    for (const occurrence of occurrencesIn(model).filter(isSameSymbol))
      byPosition.set(`${scalarIdOf(occurrence)} ${occurrence.from}`, { model, occurrence });
  }
  return [...byPosition.values()];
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
      ...declared.map((meaning) => occurrence(model, meaning, keyOf(meaning), 0)),
      ...model.mentions.flatMap((mention) => partsOf(model, mention)),
    ];
    occurrencesByModel.set(model, occurrences);
  }
  return occurrences;
}

function partsOf(model: Model, { written, via, target }: Mention): Occurrence[] {
  let from = 0;
  return [...via, ...(target ? [target] : [])].map((meaning) => {
    const part = occurrence(model, meaning, written, from);
    from += part.declaration.value.length + 1;
    return part;
  });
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

function keyOf(meaning: Definition | Link): Leaf {
  return 'key' in meaning ? meaning.key : meaning.prefix;
}
