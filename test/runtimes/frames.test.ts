import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { splitAtExits } from '../../daemon/runtimes/container/exit-marks';
import { frames } from '../../daemon/runtimes/docker/exec';

it("Docker's frames are split into clean streams wherever the chunks fall", async () => {
  const messages = fc.array(fc.tuple(fc.boolean(), fc.string({ unit: 'grapheme' })));
  const property = fc.asyncProperty(messages, fc.integer({ min: 1, max: 11 }), async (sent, chunkSize) => {
    const wire = Buffer.concat(
      sent.flatMap(([isError, text]) => {
        const header = Buffer.from([isError ? 2 : 1, 0, 0, 0, 0, 0, 0, 0]);
        header.writeUInt32BE(Buffer.byteLength(text), 4);
        return [header, Buffer.from(text)];
      }),
    );
    const chunks = Array.from({ length: Math.ceil(wire.length / chunkSize) }, (_, i) =>
      wire.subarray(i * chunkSize, (i + 1) * chunkSize),
    );
    const received = { true: [], false: [] };
    for await (const { isError, data } of frames(Readable.from(chunks))) received[isError].push(data);
    for (const stream of [true, false]) {
      expect(Buffer.concat(received[stream]).toString()).toBe(
        sent.flatMap(([isError, text]) => (isError === stream ? text : [])).join(''),
      );
    }
  });
  await fc.assert(property, { seed: 1 });
});

it('exit codes are told from output wherever the chunks fall', async () => {
  const wire = Buffer.from('a<en\n<<end>0\n<end>137\nb\n<e');
  for (let size = 1; size <= wire.length; size++) {
    const chunks = Array.from({ length: wire.length }, (_, i) => ({ data: wire.subarray(i * size, (i + 1) * size) }));
    let seen = '';
    for await (const part of splitAtExits(Readable.from(chunks), '<end>'))
      seen += typeof part === 'number' ? `[${part}]` : part;
    expect(seen).toBe('a<en\n<[0][137]b\n<e');
  }
});
