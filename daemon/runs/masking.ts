// Texts here are latin1, one character a byte, so that output that is not UTF-8 passes unharmed.

const MASK = '***';
/** Shorter lines of a secret, and shorter encodings, would mask half of every log. */
const SHORTEST_PART = 6;
/** The widths that `base64` and PEM wrap at. */
const WRAPS = [76, 64];
const MOST_SECRETS = 1000;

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
    if (!this.#patterns.length) return text;
    const filter = new MaskFilter(this);
    return Buffer.concat([filter.push(Buffer.from(text)), filter.flush()]).toString();
  }
}

export function formsOf(secret: Buffer): string[] {
  const whole = secret.toString('latin1').trim();
  const lines = whole.split(/[\r\n]+/).map((line) => line.trim());
  // Inside a longer text, a secret's base64 depends on where it starts; the characters at its edges do too.
  const encodings = [0, 1, 2].map((shift) => {
    const encoded = Buffer.concat([Buffer.alloc(shift), secret]).toString('base64');
    return encoded.slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + secret.length) * 4) / 3));
  });
  const wrapped = WRAPS.flatMap((width) => encodings[0]?.match(new RegExp(`.{1,${width}}`, 'g')) ?? []);
  const escaped = [JSON.stringify(secret.toString()).slice(1, -1), encodeURIComponent(secret.toString())].map((text) =>
    Buffer.from(text).toString('latin1'),
  );
  const parts = [...lines, secret.toString('base64'), ...encodings, ...wrapped, ...escaped].filter(
    ({ length }) => length >= SHORTEST_PART,
  );
  return [...new Set([whole, ...parts])].filter(Boolean);
}

/** Masks a stream. It holds back an end that may be the start of a secret, until the next write tells. */
export class MaskFilter {
  #held = '';
  /** How much of the held text a mask has been written for already. */
  #masked = 0;

  constructor(readonly masks: Pick<Masks, 'patterns'>) {}

  push(data: Uint8Array): Uint8Array {
    if (!this.masks.patterns.length) return data;
    const text = this.#held + Buffer.from(data.buffer, data.byteOffset, data.length).toString('latin1');
    const open = this.masks.patterns.reduce(
      (earliest, pattern) => Math.min(earliest, startOfPrefix(text, pattern)),
      text.length,
    );
    return this.#release(text, open);
  }

  flush(): Uint8Array {
    return this.#release(this.#held, this.#held.length);
  }

  #release(text: string, open: number): Buffer {
    const found: [start: number, end: number][] = [];
    for (const pattern of this.masks.patterns) {
      for (let at = text.indexOf(pattern); at >= 0; at = text.indexOf(pattern, at + 1))
        found.push([at, at + pattern.length]);
    }
    found.sort(([a], [b]) => a - b);
    let [result, done] = ['', this.#masked];
    for (const [start, end] of found) {
      if (start >= open) break;
      if (start >= done) result += text.slice(done, start) + MASK;
      done = Math.max(done, end);
    }
    // What is masked already is kept from `open` on, so that a second secret which overlaps it is still found.
    this.#held = text.slice(open);
    result += text.slice(done, open);
    this.#masked = Math.max(0, done - open);
    return Buffer.from(result, 'latin1');
  }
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
