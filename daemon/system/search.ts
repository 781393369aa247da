import fs from 'node:fs';
import { raw } from './file-names';
import { SMALL_FILE_BYTES } from './hash';
import { isOverdue, yieldToEventLoop } from './pace';

/** Tests a file's bytes as Latin-1 text, in pieces that overlap by the length of the longest match. */
export async function fileHolds(file: string, test: (text: string) => boolean, overlap: number): Promise<boolean> {
  if (isOverdue()) await yieldToEventLoop();
  if (fs.statSync(raw(file)).size < SMALL_FILE_BYTES) return test(fs.readFileSync(raw(file), 'latin1'));
  let text = '';
  for await (const chunk of fs.createReadStream(raw(file), { encoding: 'latin1', highWaterMark: SMALL_FILE_BYTES })) {
    text = text.slice(-overlap) + chunk;
    if (test(text)) return true;
  }
  return false;
}

/** Looks for some texts in a file's bytes, which come in pieces. */
export class Search {
  isFound = false;
  #tail = Buffer.alloc(0);
  readonly #overlap: number;

  constructor(readonly needles: string[]) {
    this.#overlap = Math.max(0, ...needles.map((needle) => Buffer.byteLength(needle)));
  }

  readonly look = (piece: Buffer): void => {
    if (this.isFound || !this.#overlap) return;
    const seam = this.#tail.length ? Buffer.concat([this.#tail, piece.subarray(0, this.#overlap)]) : undefined;
    this.isFound = this.needles.some((needle) => piece.includes(needle) || seam?.includes(needle));
    this.#tail = Buffer.from((piece.length < this.#overlap && seam ? seam : piece).subarray(-this.#overlap));
  };
}
