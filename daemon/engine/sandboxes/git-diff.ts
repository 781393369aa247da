// Changes as a patch that `git apply` takes.

import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { deflate } from 'node:zlib';
import { structuredPatch } from 'diff';
import type { SandboxFileKind } from '../../../schema/sandboxes';
import { raw } from '../../system/file-names';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { Change } from './changes';
import type { FileState } from './folder';

const MODES: Record<SandboxFileKind, string> = { file: '100644', executable: '100755', link: '120000' };
const BASE85 = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~';
const BYTES_PER_LINE = 52;
/** Two long texts with little in common take too long to compare, and are written as a whole replacement. */
const MOST_EDITS = 2000;

interface Side {
  mode: string;
  bytes: Buffer;
}

export function isText(bytes: Buffer): boolean {
  return !bytes.includes(0) && isUtf8(bytes);
}

export async function gitDiff(changes: Change[], bytesOf: (state: FileState) => Buffer): Promise<string> {
  let diff = '';
  for (const { path, before, after } of changes) {
    if (isOverdue()) await yieldToEventLoop();
    const [old, now] = [before, after].map((state) => state && { mode: MODES[state.kind], bytes: bytesOf(state) });
    const isOfAnotherType = old && now && (old.mode === MODES.link) !== (now.mode === MODES.link);
    diff += isOfAnotherType
      ? (await fileDiff(path, old, undefined)) + (await fileDiff(path, undefined, now))
      : await fileDiff(path, old, now);
  }
  return diff;
}

async function fileDiff(path: string, old: Side | undefined, now: Side | undefined): Promise<string> {
  const [a, b] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const lines = [`diff --git ${a} ${b}`];
  if (!old) lines.push(`new file mode ${now?.mode}`);
  else if (!now) lines.push(`deleted file mode ${old.mode}`);
  else if (old.mode !== now.mode) lines.push(`old mode ${old.mode}`, `new mode ${now.mode}`);
  const [from = Buffer.alloc(0), to = Buffer.alloc(0)] = [old?.bytes, now?.bytes];
  if (!old || !now || !from.equals(to))
    lines.push(`index ${objectId(old)}..${objectId(now)}${old?.mode === now?.mode ? ` ${old?.mode}` : ''}`);
  if (from.equals(to)) return `${lines.join('\n')}\n`;
  // A tab ends a name that holds a space.
  const named = (side: Side | undefined, name: string) =>
    side ? name + (name.includes(' ') ? '\t' : '') : '/dev/null';
  const body =
    isText(from) && isText(to)
      ? [`--- ${named(old, a)}`, `+++ ${named(now, b)}`, ...hunksOf(from.toString(), to.toString())]
      : ['GIT binary patch', await literalOf(to)];
  return `${[...lines, ...body].join('\n')}\n`;
}

function hunksOf(from: string, to: string): string[] {
  const compared = (a: string, b: string) =>
    structuredPatch('', '', a, b, '', '', { context: 3, maxEditLength: MOST_EDITS });
  const [removed, added] = [wholeOf('-', from), wholeOf('+', to)];
  const hunks = (from && to && compared(from, to)?.hunks) || [
    {
      oldStart: 1,
      oldLines: removed.count,
      newStart: 1,
      newLines: added.count,
      lines: [...removed.lines, ...added.lines],
    },
  ];
  const range = (start: number, count: number) => `${count ? start : start - 1},${count}`;
  return hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`,
    ...lines,
  ]);
}

function wholeOf(sign: string, text: string): { count: number; lines: string[] } {
  const lines = text.split('\n');
  const isEnded = lines.at(-1) === '';
  const signed = lines.slice(0, isEnded ? -1 : undefined).map((line) => sign + line);
  return { count: signed.length, lines: isEnded ? signed : [...signed, '\\ No newline at end of file'] };
}

async function literalOf(bytes: Buffer): Promise<string> {
  const packed = await promisify(deflate)(bytes);
  const padded = Buffer.concat([packed], Math.ceil(packed.length / 4) * 4);
  const text = Buffer.alloc((padded.length / 4) * 5 + 2 * Math.ceil(packed.length / BYTES_PER_LINE));
  for (let start = 0, end = 0; start < packed.length; start += BYTES_PER_LINE) {
    if (isOverdue()) await yieldToEventLoop();
    const length = Math.min(BYTES_PER_LINE, packed.length - start);
    // The length is a letter, from A for 1 to z for 52.
    text[end++] = BASE85.charCodeAt(9 + length);
    for (let at = start; at < start + length; at += 4, end += 5)
      for (let digit = 4, rest = padded.readUInt32BE(at); digit >= 0; digit--, rest = Math.floor(rest / 85))
        text[end + digit] = BASE85.charCodeAt(rest % 85);
    text[end++] = 0x0a;
  }
  return `literal ${bytes.length}\n${text.toString('latin1')}`;
}

function objectId(side: Side | undefined): string {
  if (!side) return '0'.repeat(40);
  return createHash('sha1').update(`blob ${side.bytes.length}\0`).update(side.bytes).digest('hex');
}

function quoted(name: string): string {
  const bytes = Buffer.from(raw(name)).toString('latin1');
  const escaped = bytes.replace(/[^ -~]|["\\]/g, (each) => `\\${each.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return escaped === bytes ? name : `"${escaped}"`;
}
