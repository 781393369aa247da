import type { Duplex } from 'node:stream';
import split from 'split2';
import { MOST_REQUEST_BYTES } from '../../schema/wire';
import { untilLineEnd } from '../system/lines';

/** Hands over a client's lines one at a time, and none while answers are waiting for it to read them. */
export function readRequests(stream: Duplex, handlers: { onLine(line: string): void; onTooLong(): void }): void {
  const lines = stream.pipe(untilLineEnd(MOST_REQUEST_BYTES)).pipe(split({ maxLength: MOST_REQUEST_BYTES }));
  const resume = () => void lines.resume();
  lines.on('error', handlers.onTooLong).on('data', (line: string) => {
    lines.pause();
    handlers.onLine(line);
    setImmediate(() => (stream.writableNeedDrain ? stream.once('drain', resume) : resume()));
  });
}
