import { stripVTControlCharacters } from 'node:util';
import { deferred } from '../../system/async';

/** Enough for the colours that a text may be strewn with. */
const SLACK = 4096;

/** Looks for a text in a service's output, however that is coloured or cut into chunks. */
export class LogCheck {
  readonly #seen = deferred();
  readonly #decoder = new TextDecoder();
  /** Undefined once the text was seen. */
  #recent: string | undefined = '';

  constructor(readonly text: string) {}

  get passed(): Promise<void> {
    return this.#seen.promise;
  }

  take(data: Uint8Array): void {
    if (this.#recent === undefined) return;
    const recent = this.#recent + this.#decoder.decode(data, { stream: true });
    const isSeen = stripVTControlCharacters(recent).includes(this.text);
    this.#recent = isSeen ? undefined : recent.slice(-(this.text.length + SLACK));
    if (isSeen) this.#seen.resolve();
  }
}
