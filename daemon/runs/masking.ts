// Texts here are latin1, one character a byte, so that output that is not UTF-8 passes unharmed.

const MASK = '***';
/** Shorter lines of a secret, and shorter encodings, would mask half of every log. */
const SHORTEST_PART = 6;
/** The widths that `base64` and PEM wrap at. */
const WRAPS = [76, 64];
/** A line break after this much base64 may have been put in the middle of a secret. */
const SHORTEST_WRAPPED = 60;
const WRAP = new RegExp(`[\\r\\n](?<=[A-Za-z0-9+/]{${SHORTEST_WRAPPED}}(?:\\r\\n|\\r|\\n))`, 'g');
const MOST_SECRETS = 1000;

type Match = [start: number, end: number];

interface View {
  view: string;
  /** Leads from the view's offsets back to the text's. */
  offsetOf(at: number): number;
}

/** Every secret that this process has fetched, in each form that it may be printed in. */
export class Masks {
  readonly #forms = new Map<string, string[]>();
  #patterns: string[] = [];

  get patterns(): readonly string[] {
    return this.#patterns;
  }

  add(secret: Buffer): void {
    const key = secret.toString('latin1');
    this.#forms.delete(key);
    this.#forms.set(key, formsOf(secret));
    for (const oldest of this.#forms.keys()) if (this.#forms.size > MOST_SECRETS) this.#forms.delete(oldest);
    this.#patterns = [...new Set([...this.#forms.values()].flat())];
  }

  /** For a whole text, such as an error message. */
  hide(text: string): string {
    return this.#patterns.length ? this.hideIn(Buffer.from(text)).toString() : text;
  }

  /** For a whole file, or a range of one. A secret that the range cuts is found if `margin` bytes lie around it. */
  hideIn(bytes: Buffer, from = 0, to = bytes.length): Buffer {
    if (!this.#patterns.length) return bytes.subarray(from, to);
    const text = bytes.toString('latin1');
    const found = matchesIn(viewsOf(text), this.#patterns).filter(([, end]) => end > from);
    const inRange = found.map(([start, end]): Match => [Math.max(start, from), end]);
    return Buffer.from(masked(text, inRange, from, to).result, 'latin1');
  }

  /** Enough for the longest secret, also as wrapped base64. */
  get margin(): number {
    return this.#patterns.reduce((most, { length }) => Math.max(most, 2 * length + SHORTEST_WRAPPED), 0);
  }
}

export function formsOf(secret: Buffer): string[] {
  const whole = trimmed(secret.toString('latin1'));
  if (!whole) return [];
  const lines = whole.split(/[\r\n]+/).map(trimmed);
  // A file's last line end is not part of the variable that is made from it.
  const parts = [...lines, ...encodingsOf(secret), ...encodingsOf(Buffer.from(whole, 'latin1'))];
  // A terminal turns each line feed into CRLF.
  return [
    ...new Set([whole, whole.replaceAll('\n', '\r\n'), ...parts.filter(({ length }) => length >= SHORTEST_PART)]),
  ];
}

/** Not `trim`, which takes the last byte of some UTF-8 characters for a space. */
function trimmed(text: string): string {
  return text.replace(/^[ \t\r\n]+|(?<![ \t\r\n])[ \t\r\n]+$/g, '');
}

function encodingsOf(secret: Buffer): string[] {
  // Inside a longer text, a secret's base64 depends on where it starts; the characters at its edges do too.
  const shifted = [0, 1, 2].map((shift) => {
    const encoded = Buffer.concat([Buffer.alloc(shift), secret]).toString('base64');
    return encoded.slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + secret.length) * 4) / 3));
  });
  const wrapped = WRAPS.flatMap((width) => shifted[0]?.match(new RegExp(`.{${width}}`, 'g')) ?? []);
  const escaped = escapesOf(secret.toString()).map((text) => Buffer.from(text).toString('latin1'));
  return [secret.toString('base64'), ...shifted, ...wrapped, ...escaped];
}

/** Encoders disagree on which characters to leave alone. These are the ways of JavaScript, Python and Go. */
function escapesOf(text: string): string[] {
  const hex = (character: string, width: number) => character.charCodeAt(0).toString(16).padStart(width, '0');
  const json = JSON.stringify(text).slice(1, -1);
  const inJson = [/[\u0080-\uffff]/g, /[<>&]/g].map((unsafe) => json.replace(unsafe, (each) => `\\u${hex(each, 4)}`));
  const component = encodeURIComponent(text);
  const strict = component.replace(/[!'()*]/g, (each) => `%${hex(each, 2).toUpperCase()}`);
  const form = new URLSearchParams({ '': text }).toString().slice(1);
  const { password } = Object.assign(new URL('http://host'), { password: text });
  const inUrl = [component, strict, strict.replaceAll('%2F', '/'), strict.replaceAll('%20', '+'), form, password];
  return [json, ...inJson, ...inUrl, encodeURI(text)];
}

/** Masks a stream. It holds back an end that may be the start of a secret, until the next write tells. */
export class MaskFilter {
  #held = '';
  /** How much of the held text has been written already, as it is or as a mask. */
  #written = 0;

  constructor(readonly masks: Pick<Masks, 'patterns'>) {}

  push(data: Uint8Array): Uint8Array {
    if (!this.masks.patterns.length) return data;
    return this.#release(this.#held + Buffer.from(data.buffer, data.byteOffset, data.length).toString('latin1'), false);
  }

  flush(): Uint8Array {
    return this.#release(this.#held, true);
  }

  #release(text: string, isLast: boolean): Buffer {
    const { patterns } = this.masks;
    const views = [...viewsOf(text)];
    let open = text.length;
    for (const { view, offsetOf } of isLast ? [] : views)
      for (const pattern of patterns) open = Math.min(open, offsetOf(startOfPrefix(view, pattern)));
    const { result, done } = masked(text, matchesIn(views, patterns), this.#written, open);
    // Some of what is written stays, so that an overlapping secret is still found and a wrapped line is known as one.
    const kept = isLast ? open : Math.max(0, open - SHORTEST_WRAPPED);
    this.#held = text.slice(kept);
    this.#written = Math.max(done, open) - kept;
    return Buffer.from(result, 'latin1');
  }
}

/** In the order of their starts. */
function matchesIn(views: Iterable<View>, patterns: readonly string[]): Match[] {
  const found: Match[] = [];
  for (const { view, offsetOf } of views)
    for (const pattern of patterns)
      for (let at = view.indexOf(pattern); at >= 0; at = view.indexOf(pattern, at + 1))
        found.push([offsetOf(at), offsetOf(at + pattern.length - 1) + 1]);
  return found.sort(([a], [b]) => a - b);
}

/** A range of the text, with one mask for matches that overlap. `done` is where the last of them ends. */
function masked(text: string, found: Match[], from: number, to: number): { result: string; done: number } {
  let [result, done] = ['', from];
  for (const [start, end] of found) {
    if (start >= to) break;
    if (start >= done) result += text.slice(done, start) + MASK;
    done = Math.max(done, end);
  }
  return { result: result + text.slice(done, to), done };
}

/** The text as it is, and with wrapped base64 joined. */
function* viewsOf(text: string): Generator<View> {
  yield { view: text, offsetOf: (at) => at };
  const joints: number[] = [];
  const view = text.replace(WRAP, (_, at: number) => {
    joints.push(at - joints.length);
    return '';
  });
  if (!joints.length) return;
  yield { view, offsetOf: (at) => at + joints.findLastIndex((joint) => joint <= at) + 1 };
}

/** Where the longest end of `text` begins that is a start of `pattern` and not all of it. */
function startOfPrefix(text: string, pattern: string): number {
  const first = pattern.charAt(0);
  for (
    let at = text.indexOf(first, Math.max(0, text.length - pattern.length + 1));
    at >= 0;
    at = text.indexOf(first, at + 1)
  ) {
    if (pattern.startsWith(text.slice(at))) return at;
  }
  return text.length;
}
