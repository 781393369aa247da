// Edits that keep a file's own style: block or flow, its indentation and its line ends.
import type { ParsedFile } from '../analysis/parse';
import type { Span } from '../analysis/problem';
import { childOf, isNull, type YamlList, type YamlMap, type YamlNode, type YamlPair } from '../analysis/yaml-tree';

export interface Edit {
  at: Span;
  text: string;
}

/** Safe without quotes, as a key and inside brackets too. */
export function isPlain(value: string): boolean {
  return /^[\w./$~\u00a1-\u{10ffff}][\w./$:@+*=\u00a1-\u{10ffff}-]*$/u.test(value) && !/^(null|~)$|:$/i.test(value);
}

export function scalarText(value: string): string {
  return isPlain(value) ? value : JSON.stringify(value);
}

export function applyEdits(text: string, edits: Edit[]): string {
  return edits
    .toSorted((a, b) => b.at.start - a.at.start)
    .reduce((result, { at, text: put }) => result.slice(0, at.start) + put + result.slice(at.end), text);
}

/** Adds an entry under a root key, and that key if it is missing. `field` is a key with a value in flow style. */
export function addEntry(file: ParsedFile, section: string, name: string, field: string): Edit | undefined {
  const { tree } = file;
  const step = ' '.repeat(indentStepOf(file));
  const entry = { lines: [`${scalarText(name)}:`, step + field], flow: `${scalarText(name)}: { ${field} }` };
  const pair = childOf(tree, section);
  if (pair) return addBelow(file, pair, entry);
  const whole = {
    lines: [`${section}:`, ...entry.lines.map((line) => step + line)],
    flow: `${section}: { ${entry.flow} }`,
  };
  if (tree.kind === 'map') return addPair(file, tree, whole);
  const lead = /(^\uFEFF?|\n)$/.test(file.text) ? '' : lineEndOf(file);
  return isNull(tree)
    ? insertion(file, file.text.length, lead + whole.lines.join(lineEndOf(file)) + lineEndOf(file))
    : undefined;
}

/** Adds a value to the list under one key of an entry, and that list if it is missing. */
export function addToList(file: ParsedFile, entry: YamlPair, key: string, value: string): Edit | undefined {
  const pair = childOf(entry.value, key);
  const item = scalarText(value);
  const isInside = ({ at }: YamlNode) => at.start >= entry.key.at.start;
  // A list behind an alias belongs to others too.
  if (pair && !isInside(pair.value)) return undefined;
  if (!pair) return addBelow(file, entry, { lines: [`${key}: [${item}]`], flow: `${key}: [${item}]` });
  if (pair.value.kind !== 'list')
    return isNull(pair.value)
      ? { at: { ...pair.key.at, end: pair.value.at.end }, text: `${key}: [${item}]` }
      : undefined;
  const { flow, items, at } = pair.value;
  const last = items.at(-1);
  if (flow || !last) return last ? insertion(file, last.at.end, `, ${item}`) : insertion(file, at.start + 1, item);
  return insertLines(file, pair.value, [`- ${item}`]);
}

/** Removes a list item, or a key with its value, with its line or its comma. */
export function removal({ text }: ParsedFile, at: Span): Edit {
  const before = text.slice(0, at.start);
  const lineLead = /\r?\n[ \t]*(- +)?$/.exec(before);
  const end = at.start + text.slice(at.start, at.end).trimEnd().length;
  const comma = /,\s*$/.exec(before);
  if (comma || !lineLead) return { at: { ...at, start: comma?.index ?? at.start, end }, text: '' };
  return { at: { ...at, start: lineLead.index, end: end + text.slice(end).search(/[\r\n]|$/) }, text: '' };
}

interface Addition {
  lines: string[];
  flow: string;
}

function addBelow(file: ParsedFile, { key, value }: YamlPair, addition: Addition): Edit | undefined {
  if (value.kind === 'map') return value.at.start > key.at.start ? addPair(file, value, addition) : undefined;
  if (!isNull(value) || value.at.end > value.at.start) return undefined;
  const indent = ' '.repeat(columnOf(file, key.at.start) + indentStepOf(file));
  return insertion(
    file,
    endOfLine(file, key.at.end),
    addition.lines.map((line) => lineEndOf(file) + indent + line).join(''),
  );
}

function addPair(file: ParsedFile, map: YamlMap, { lines, flow }: Addition): Edit {
  if (!map.flow) return insertLines(file, map, lines);
  const inside = file.text.slice(0, map.at.end - 1).trimEnd();
  return insertion(file, inside.length, `${/[{,]$/.test(inside) ? '' : ','} ${flow}`);
}

function insertLines(file: ParsedFile, { at }: YamlMap | YamlList, lines: string[]): Edit {
  const indent = ' '.repeat(columnOf(file, at.start));
  const end = endOfLine(file, at.start + file.text.slice(at.start, at.end).trimEnd().length);
  return insertion(file, end, lines.map((line) => lineEndOf(file) + indent + line).join(''));
}

function insertion({ path }: ParsedFile, offset: number, text: string): Edit {
  return { at: { file: path, start: offset, end: offset }, text };
}

function endOfLine({ text }: ParsedFile, offset: number): number {
  return offset + text.slice(offset).search(/[\r\n]|$/);
}

function columnOf({ text }: ParsedFile, offset: number): number {
  return text.slice(text.lastIndexOf('\n', offset - 1) + 1, offset).replace('\uFEFF', '').length;
}

function lineEndOf({ text }: ParsedFile): string {
  return text.includes('\r\n') ? '\r\n' : '\n';
}

function indentStepOf({ text }: ParsedFile): number {
  return /^( +)[^\s#]/m.exec(text)?.[1]?.length ?? 2;
}
