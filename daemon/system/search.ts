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
