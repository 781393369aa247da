// Edits that keep a file's own style: block or flow, its indentation and its line ends.
import type { Model } from '../analysis/model';
import type { Problem, Span } from '../analysis/problem';
import type { ParsedFile } from '../analysis/text/parse';
import { childOf, isNull, parseYaml, type YamlList, type YamlMap, type YamlPair } from '../analysis/text/yaml-tree';

export interface Edit {
  at: Span;
  text: string;
}

/** Safe without quotes, as a key and inside brackets too. */
export function isPlain(value: string): boolean {
  return /^[\w./$~\u00a1-\u{10ffff}][\w./$:@+*=\u00a1-\u{10ffff}-]*$/u.test(value) && !/^(null|~)$|:$/i.test(value);
}

/** In the quotes of the scalar that it replaces, if that has any. */
export function scalarText(value: string, replaced = ''): string {
  if (replaced.startsWith("'") && !/\p{Cc}/u.test(value)) return `'${value.replaceAll("'", "''")}'`;
  return isPlain(value) && !replaced.startsWith('"') ? value : JSON.stringify(value);
}

export function sourceOf({ files }: Model, at: Span): string {
  return files.get(at.file)?.text.slice(at.start, at.end) ?? '';
}

export function applyEdits(text: string, edits: Edit[]): string {
  return edits
    .toSorted((a, b) => b.at.start - a.at.start)
    .reduce((result, { at, text: put }) => result.slice(0, at.start) + put + result.slice(at.end), text);
}

/** YAML has more layouts than the edits here know. */
export function breaksSyntax({ path, text, problems }: ParsedFile, edit: Edit): boolean {
  const count = (all: Problem[]) => all.filter(({ code }) => code === 'syntax').length;
  return count(parseYaml(path, applyEdits(text, [edit])).problems) > count(problems);
}

/** Adds an entry under a root key, and that key if it is missing. `field` is a key with a value in flow style. */
export function addEntry(file: ParsedFile, section: string, name: string, field: string): Edit | undefined {
  const lines = [`${scalarText(name)}:`, ' '.repeat(indentStepOf(file)) + field];
  return addLines(file, section, lines, `${scalarText(name)}: { ${field} }`);
}

/** The text of a stretch, as it would be written in the first column. */
export function linesOf(file: ParsedFile, { start, end }: Span): string[] {
  const indent = new RegExp(`^ {0,${columnOf(file, start)}}`);
  return file.text
    .slice(start, end)
    .trimEnd()
    .split(/\r?\n/)
    .map((line) => line.replace(indent, ''));
}

/** As `addEntry`, for an entry that is written out. */
export function addLines(
  file: ParsedFile,
  section: string,
  lines: string[],
  flow = lines.join('\n'),
): Edit | undefined {
  const { tree } = file;
  const step = ' '.repeat(indentStepOf(file));
  const entry = { lines, flow };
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
  if (!pair) return addBelow(file, entry, { lines: [`${key}: [${item}]`], flow: `${key}: [${item}]` });
  const list = pair.value;
  // What a merge key or an alias brings belongs to others too.
  const isOwn = pair.key.at.start > entry.key.at.start && list.at.start >= pair.key.at.end;
  if (!isOwn) return undefined;
  if (isNull(list)) {
    // An empty value has its place after the blanks, which a comment needs in front of it.
    const end = pair.key.at.end + file.text.slice(pair.key.at.end, list.at.end).trimEnd().length;
    return { at: { ...pair.key.at, start: pair.key.at.end, end }, text: `: [${item}]` };
  }
  if (list.kind !== 'list' || list.isShared) return undefined;
  return list.flow ? addInFlow(file, list, item) : insertLines(file, list, [`- ${item}`]);
}

/** Removes a list item, or a key with its value, with its line or its comma. */
export function removal({ text }: ParsedFile, at: Span): Edit | undefined {
  const end = at.start + text.slice(at.start, at.end).trimEnd().length;
  const lineStart = text.slice(0, at.start).search(/\r?\n.*$/);
  const [before, after] = [text.slice(Math.max(lineStart, 0), at.start), text.slice(end)];
  const without = (from: number, to: number) => ({ at: { ...at, start: from, end: to }, text: '' });
  // Aliases would lose their value.
  if (/[\s,[]&\S+\s+$/.test(before)) return undefined;

  const isInFlow = /^(\s|#.*[\r\n])*[,\]}]/.test(after);
  const commaBefore = /,\s*$/.exec(before)?.[0];
  if (isInFlow && commaBefore) return without(at.start - commaBefore.length, end);
  const commaAfter = /^[ \t]*,[ \t]*/.exec(after)?.[0] ?? '';
  const restOfLine = /^[ \t]*(#.*)?(?=[\r\n]|$)/.exec(after.slice(commaAfter.length))?.[0];
  return restOfLine !== undefined && /^\r?\n[ \t]*(- +)?$/.test(before)
    ? without(lineStart, end + commaAfter.length + restOfLine.length)
    : without(at.start, end + commaAfter.length);
}

/** Puts a command, which needs no quoting, at the start of a script. */
export function prependCommand(file: ParsedFile, at: Span, command: string): Edit {
  const written = file.text.slice(at.start, at.end);
  const [head, style, indent = ''] = /^([|>]).*(?:\r?\n *(?=\r?\n))*\r?\n( *)/.exec(written) ?? [];
  if (!head) return insertion(file, at.start + Number(/^["']/.test(written)), `${command}; `);
  // Folding makes a line break out of an empty line.
  return insertion(file, at.start + head.length, command + lineEndOf(file).repeat(style === '>' ? 2 : 1) + indent);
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
  return map.flow ? addInFlow(file, map, flow) : insertLines(file, map, lines);
}

/** Right after the last entry, since a comma or a comment may follow that. */
function addInFlow(file: ParsedFile, { at, lastEnd }: YamlMap | YamlList, text: string): Edit {
  return lastEnd === undefined ? insertion(file, at.start + 1, text) : insertion(file, lastEnd, `, ${text}`);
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

export function indentStepOf({ text }: ParsedFile): number {
  return /^( +)[^\s#]/m.exec(text)?.[1]?.length ?? 2;
}
