// JSON that lists every file of an install. Its text is never in memory as one string: a long list or map is written as
// lines of a bounded size, and parsed a line at a time.

const MOST_IN_A_LINE = 1000;
export const LINE_END = '\n';
/** Holds a long list's place while the rest is parsed. No file can have this name. */
const GAP = '\0';

type Members = Record<string, unknown>;

/** The text of `JSON.stringify`, for plain data, but with `LINE_END` as pieces of its own. */
export function* jsonPieces(value: unknown): Generator<string> {
  if (!holdsLongList(value)) return yield JSON.stringify(value);
  if (Array.isArray(value)) return yield* inLines('[]', value, (part) => JSON.stringify(part).slice(1, -1));
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const memberOf = (key: string) => `${JSON.stringify(key)}:${JSON.stringify(value[key])}`;
  if (keys.length > MOST_IN_A_LINE) return yield* inLines('{}', keys, (part) => part.map(memberOf).join());
  for (const [index, key] of keys.entries()) {
    yield `${index ? ',' : '{'}${JSON.stringify(key)}:`;
    yield* jsonPieces(value[key]);
  }
  yield keys.length ? '}' : '{}';
}

function holdsLongList(value: unknown): value is Members | unknown[] {
  if (typeof value !== 'object' || !value) return false;
  if (Array.isArray(value)) return value.length > MOST_IN_A_LINE;
  const members = Object.values(value);
  return members.length > MOST_IN_A_LINE || members.some(holdsLongList);
}

function* inLines<T>([open, close]: string, items: T[], textOf: (part: T[]) => string): Generator<string> {
  yield* [open as string, LINE_END];
  for (let at = 0; at < items.length; at += MOST_IN_A_LINE)
    yield* [(at ? ',' : '') + textOf(items.slice(at, at + MOST_IN_A_LINE)), LINE_END];
  yield close as string;
}

/** Reads what `jsonPieces` wrote. Throws if that is damaged. */
export function parsePieces(data: Buffer): unknown {
  const lists: (Members | unknown[])[] = [];
  let list: Members | unknown[] | undefined;
  let rest = '';
  for (const bytes of linesOf(data)) {
    const line = bytes.toString();
    if (list && !/^[\]}]/.test(line)) {
      const members = line.replace(/^,/, '');
      if (Array.isArray(list)) list.push(...JSON.parse(`[${members}]`));
      else Object.assign(list, JSON.parse(`{${members}}`));
      continue;
    }
    if (list) rest = `${rest.slice(0, -1)}${JSON.stringify({ [GAP]: lists.push(list) - 1 })}${line.slice(1)}`;
    else rest += line;
    list = line.endsWith('[') ? [] : line.endsWith('{') ? Object.create(null) : undefined;
  }
  return lists.length ? JSON.parse(rest, (_, value) => lists[value?.[GAP]] ?? value) : JSON.parse(rest);
}

export function* linesOf(data: Buffer): Generator<Buffer> {
  for (let start = 0, end = 0; start < data.length; start = end + 1) {
    end = data.indexOf(LINE_END, start);
    if (end < 0) end = data.length;
    yield data.subarray(start, end);
  }
}
