import { type Duplex, Transform } from 'node:stream';
import split from 'split2';
import { MOST_REQUEST_BYTES } from '../../schema/wire';

/** Hands over a client's lines one at a time, and none while answers are waiting for it to read them. */
export function readRequests(stream: Duplex, handlers: { onLine(line: string): void; onTooLong(): void }): void {
  const lines = stream.pipe(untilLineEnd()).pipe(split({ maxLength: MOST_REQUEST_BYTES }));
  const resume = () => void lines.resume();
  lines.on('error', handlers.onTooLong).on('data', (line: string) => {
    lines.pause();
    handlers.onLine(line);
    setImmediate(() => (stream.writableNeedDrain ? stream.once('drain', resume) : resume()));
  });
}

/** split2 copies and searches all of an unfinished line for each chunk, which takes seconds for a long one. */
function untilLineEnd(): Transform {
  const held: Buffer[] = [];
  let bytes = 0;
  return new Transform({
    transform(chunk: Buffer, _, done) {
      held.push(chunk);
      bytes += chunk.length;
      if (!chunk.includes('\n') && bytes <= MOST_REQUEST_BYTES) return done();
      bytes = 0;
      done(null, Buffer.concat(held.splice(0)));
    },
  });
}
