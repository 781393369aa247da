// Texts and lists in pieces that a model can take. Each says when there is more.
import { StringDecoder } from 'node:string_decoder';

const MOST_LIST_BYTES = 24 * 1024;

/** Whole lines from the `first`. Only a line that is too long by itself is cut, and `cutLine` is its number. */
export function pageOf(whole: string, first: number, maxBytes: number) {
  const lines = whole.match(/[^\n]*\n|[^\n]+/g) ?? [];
  if (first > Math.max(lines.length, 1)) throw new Error(`there is no line ${first}: the last is ${lines.length}`);
  const rest = lines.slice(first - 1);
  const taken = fitting(rest, maxBytes, (line) => line);
  const tooLong = taken.length ? undefined : rest[0];
  const next = first + Math.max(taken.length, 1);
  return {
    text: tooLong ? new StringDecoder().write(Buffer.from(tooLong).subarray(0, maxBytes)) : taken.join(''),
    lines: lines.length,
    truncated: taken.length < rest.length,
    nextLine: next <= lines.length ? next : undefined,
    cutLine: tooLong ? first : undefined,
  };
}

/** The start of a list. `isWhole` is false if the daemon has cut it already. */
export function startOf<Item>(all: Item[], isWhole = true): { items: Item[]; truncated: boolean } {
  const items = fitting(all, MOST_LIST_BYTES, (item) => JSON.stringify(item));
  return { items, truncated: !isWhole || items.length < all.length };
}

function fitting<Item>(items: Item[], maxBytes: number, textOf: (item: Item) => string): Item[] {
  let bytes = 0;
  for (const [index, item] of items.entries()) {
    bytes += Buffer.byteLength(textOf(item));
    if (bytes > maxBytes) return items.slice(0, index);
  }
  return items;
}
