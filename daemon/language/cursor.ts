// Where in the schema a cursor stands, in a text that may be half typed. It parses only the entry around the cursor,
// cut off there, with a mark in place of the word and all that is open closed again.
import { CST, Lexer } from 'yaml';
import type { Span } from '../analysis/problem';
import { parseYaml } from '../analysis/text/yaml-tree';
import { type ScalarContext, scalarsIn, touches } from './scalar-context';

const MARK = 'swage_cursor';
const WORD_BEFORE = /[^\s,[\]{}"'\uFEFF]*$/;
const WORD_AFTER = /^[^\s,[\]{}"']*/;
const REST_OF_SCALAR: Record<string, RegExp> = { '"': /^(\\.|[^"\\\r\n])*(?=")/, "'": /^(''|[^'\r\n])*(?=')/ };

export interface Cursor extends ScalarContext {
  /** The word that a completion replaces, as offsets in the file. */
  start: number;
  end: number;
  /** Whether a node of the analysed file is the word being typed. If the analysis is behind, any on its line counts. */
  isUnder(at: Span): boolean;
  /** The part of the word before the cursor. */
  typed: string;
  isFlow: boolean;
  isQuoted: boolean;
  /** Whether the word is the whole scalar so far, not a later word of it. */
  startsScalar: boolean;
  hasColon: boolean;
  /** The scalar that the word is part of, inside its quotes. Undefined if it began on an earlier line. */
  whole?: { start: number; end: number; typed: string; quote: string };
}

/** `analysed` is the text that the model was made from. */
export function cursorAt(text: string, offset: number, analysed: string): Cursor | undefined {
  const lineStart = text.lastIndexOf('\n', offset - 1) + 1;
  const before = text.slice(offset ? lineStart : 0, offset);
  const typed = WORD_BEFORE.exec(before.slice(-1000))?.[0] ?? '';
  const start = offset - typed.length;
  const lead = `${enclosingLines(text, offset ? lineStart : 0)}${before.slice(0, before.length - typed.length)}`;

  const { closers, quote } = openIn(lead + MARK);
  const isQuoted = quote !== '';
  const isFlow = /[\]}]/.test(closers);
  const isAlone = !before.slice(0, before.length - typed.length).trim() && !closers;
  const { tree } = parseYaml('', `${lead}${MARK}${isAlone ? ':' : closers}`);
  const context = [...scalarsIn(tree)].find(({ scalar }) => scalar.text.includes(MARK));
  if (!context) return undefined;

  const after = WORD_AFTER.exec(text.slice(offset, offset + 1000))?.[0] ?? '';
  const hasColon =
    after.endsWith(':') || /^["']?[ \t]*:(\s|$)/.test(text.slice(offset + after.length, offset + after.length + 20));
  const end = offset + after.length - (after.endsWith(':') ? 1 : 0);
  const analysedLineEnd = lineStart + analysed.slice(lineStart).search(/[\r\n]|$/);
  // Nodes of the parse above belong to no file.
  const isUnder = (at: Span) =>
    at.file !== '' && (text === analysed ? touches(at, start) : at.start >= lineStart && at.start <= analysedLineEnd);
  const startsScalar = context.scalar.text.startsWith(MARK);
  const wholeStart = start - (lead.length - context.scalar.at.start) + quote.length;
  const rest = (REST_OF_SCALAR[quote] ?? (isFlow ? WORD_AFTER : /^\S*/)).exec(text.slice(offset, offset + 1000));
  const whole = {
    start: wholeStart,
    end: rest ? offset + rest[0].length : end,
    typed: context.scalar.text.slice(0, context.scalar.text.indexOf(MARK)) + typed,
    quote,
  };
  const isOnLine = wholeStart >= lineStart && wholeStart <= offset;
  return {
    ...context,
    isUnder,
    start,
    end,
    typed,
    isFlow,
    isQuoted,
    hasColon,
    startsScalar,
    whole: isOnLine ? whole : undefined,
  };
}

/** The lines needed to parse the cursor's line: its root key, and its entry under that key up to the cursor. */
function enclosingLines(text: string, lineStart: number): string {
  const lines = text.slice(0, lineStart).split(/(?<=\n)/);
  const indentOf = (line: string) =>
    /^\s*(#|$)/.test(line) ? Number.POSITIVE_INFINITY : line.replace('\uFEFF', '').search(/\S/);
  const root = lines.findLastIndex((line) => indentOf(line) === 0);
  if (root < 0 || /[[\]{}]/.test(lines[root]?.replace(/#.*/, '') ?? '')) return lines.join('');
  const below = lines.slice(root + 1);
  const entryIndent = below.map(indentOf).find(Number.isFinite);
  const entry = below.findLastIndex((line) => indentOf(line) === entryIndent && !/^\s*[\]}]/.test(line));
  return [lines[root], ...below.slice(Math.max(entry, 0))].join('');
}

function openIn(text: string): { closers: string; quote: string } {
  let open: string[] = [];
  let quote = '';
  for (const token of new Lexer().lex(text)) {
    const type = CST.tokenType(token);
    if (type === 'flow-seq-start' || type === 'flow-map-start') open.unshift(token === '[' ? ']' : '}');
    if (type === 'flow-seq-end' || type === 'flow-map-end') open.shift();
    if (type === 'flow-error-end') open = [];
    if (token.endsWith(MARK) && (type === 'single-quoted-scalar' || type === 'double-quoted-scalar'))
      quote = token[0] ?? '';
  }
  return { closers: quote + open.join(''), quote };
}

/**
 * Whether all that was typed since `before` is on the cursor's line, inside an entry. Such an edit renames no task,
 * so completion need not wait for the file to be parsed again.
 */
export function differsOnlyOnLine(before: string, now: string, offset: number): boolean {
  const head = now.slice(0, now.lastIndexOf('\n', offset - 1) + 1);
  const tail = now.slice(offset + now.slice(offset).search(/[\r\n]|$/));
  if (before.length < head.length + tail.length || !before.startsWith(head) || !before.endsWith(tail)) return false;
  const lines = [before, now].map((text) => text.slice(head.length, text.length - tail.length));
  const entryIndent = /^ */.exec(enclosingLines(now, head.length).split('\n')[1] ?? '')?.[0].length ?? 0;
  return (
    entryIndent > 0 && lines.every((line) => !line.includes('\n') && (!line.trim() || line.search(/\S/) > entryIndent))
  );
}
