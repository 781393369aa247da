import { isMap } from '../../pods/overlay';
import type { AnyObject } from '../objects';

const HIDDEN = '(hidden)';
/** Shorter ones are in too many words, so they count only as a whole text. */
const LEAST_WITHIN_TEXT = 6;
/** A template may indent the lines of a key, which then stand apart. */
const LEAST_OF_A_LINE = 16;

/** What a chart has read from Secrets, and may have put into any object or message. */
export class SecretValues {
  readonly #values = new Set<string>();

  add({ data }: AnyObject): void {
    for (const encoded of Object.values(isMap(data) ? data : {})) {
      if (typeof encoded !== 'string') continue;
      const text = Buffer.from(encoded, 'base64').toString();
      const lines = text.split(/\r?\n/).filter((line) => line.length >= LEAST_OF_A_LINE);
      for (const form of [encoded, text, text.trim(), JSON.stringify(text).slice(1, -1), ...lines])
        if (form) this.#values.add(form);
    }
  }

  hide(text: string): string {
    if (this.#values.has(text)) return HIDDEN;
    return [...this.#values]
      .filter((value) => value.length >= LEAST_WITHIN_TEXT && text.includes(value))
      .sort((a, b) => b.length - a.length)
      .reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
  }

  areIn(value: unknown): boolean {
    if (typeof value === 'string') return this.hide(value) !== value;
    return typeof value === 'object' && value !== null && Object.values(value).some((inner) => this.areIn(inner));
  }

  /** A text that `next` replaces with a secret is hidden as a whole, since it probably holds the secret's last value. */
  hiddenIn(value: unknown, next?: unknown): unknown {
    if (typeof value === 'string')
      return value !== next && this.areIn(next) && !this.areIn(value) ? '(hidden, outdated)' : this.hide(value);
    if (Array.isArray(value)) return value.map((item, index) => this.hiddenIn(item, counterpartOf(item, index, next)));
    if (!isMap(value)) return value;
    const others = isMap(next) ? next : {};
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, this.hiddenIn(inner, others[key])]));
  }
}

function counterpartOf(item: unknown, index: number, list: unknown): unknown {
  if (!Array.isArray(list)) return undefined;
  return isMap(item) && item.name ? list.find((each) => each?.name === item.name) : list[index];
}
