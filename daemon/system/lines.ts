import { Transform } from 'node:stream';

/** split2 copies and searches all of an unfinished line for each chunk, which takes seconds for a long one. */
export function untilLineEnd(mostBytes = Infinity): Transform {
  const held: Buffer[] = [];
  let bytes = 0;
  return new Transform({
    transform(chunk: Buffer, _, done) {
      held.push(chunk);
      bytes += chunk.length;
      if (!chunk.includes('\n') && bytes <= mostBytes) return done();
      bytes = 0;
      done(null, Buffer.concat(held.splice(0)));
    },
    flush: (done) => done(null, Buffer.concat(held)),
  });
}
