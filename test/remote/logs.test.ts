import { createCipheriv } from 'node:crypto';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { LogPiece } from '../../daemon/engine/runtime/remote';
import { FollowedRun } from '../../daemon/remote/follow/followed-run';
import { LogSender } from '../../daemon/remote/worker/log-sender';

const ID = 'r000000000abc';
const [KIB, MIB] = [2 ** 10, 2 ** 20];
// Seeded, and as hard to compress as a log can be.
const NOISE = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(8 * MIB));

/** A log that grows by these steps, sent to a cluster that fails where a step says so, and read back. */
async function carry(steps: { bytes: number; fails: boolean }[]) {
  const parts = new Map<string, Map<string, LogPiece>>();
  let [size, hasEnded, fails] = [0, false, false];
  const sink = {
    async addLogs(_id: string, part: string, pieces: LogPiece[]) {
      if (fails) throw new Error('no answer');
      parts.set(
        part,
        new Map([
          ...(parts.get(part) ?? []),
          ...pieces.map((each) => [`${each.offset}.${each.length}`, each] as const),
        ]),
      );
    },
    removeLogs: async (_id: string, part: string) => void parts.delete(part),
  };
  const sender = new LogSender(sink, ID, 'w');
  sender.add('log', async ({ offset, limit }) => {
    const data = NOISE.subarray(offset, Math.min(size, offset + limit));
    return { offset, size, data: data.toString('base64'), ended: hasEnded && !data.length };
  });
  for (const step of steps) {
    [size, fails] = [Math.min(NOISE.length, size + step.bytes), step.fails];
    await sender.send().catch(() => {});
  }
  [hasEnded, fails] = [true, false];
  await sender.send();

  const sighting = { run: { id: ID, phase: 'succeeded' }, endedLogs: sender.ended, expiresAt: Infinity };
  const follow = async (_id, tell) =>
    tell(
      sighting,
      [...parts.values()].flatMap((part) => [...part.values()]),
    );
  const run = await FollowedRun.open({ follow } as never, ID);
  const ranges: [number, number][] = [];
  for (let offset = 0; ; ) {
    const chunk = await run.readLog({ log: `${ID}/log`, offset, limit: 100 * KIB, wait: true });
    if (chunk.ended) break;
    const data = Buffer.from(chunk.data, 'base64');
    offset = chunk.offset + data.length;
    expect(data.equals(NOISE.subarray(chunk.offset, offset))).toBe(true);
    if (ranges.at(-1)?.[1] === chunk.offset) ranges.at(-1)[1] = offset;
    else ranges.push([chunk.offset, offset]);
  }
  const partBytes = [...parts.values()].map((part) =>
    [...part.values()].reduce((sum, { data }) => sum + data.length, 0),
  );
  return { size, ranges, partBytes };
}

it("keeps a log's start and end, in objects that the cluster takes, whatever its pace and however often sending fails", async () => {
  const step = fc.record({
    bytes: fc.oneof(fc.integer({ min: 1, max: 999 }), fc.integer({ min: 1, max: 900 * KIB })),
    fails: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 14, size: 'max' }), async (steps) => {
    const { size, ranges, partBytes } = await carry(steps);
    expect(ranges[0][0]).toBe(0);
    expect(ranges[0][1]).toBeGreaterThanOrEqual(Math.min(size, MIB));
    expect(ranges.at(-1)[0]).toBeLessThanOrEqual(Math.max(0, size - 256 * KIB));
    expect(ranges.at(-1)[1]).toBe(size);
    expect(Math.max(...partBytes)).toBeLessThan(MIB);
  });
  await fc.assert(property, { seed: 19, numRuns: 12 });
});

it('stores no more of a flood than its start, its end and the newest parts', async () => {
  const { partBytes } = await carry(Array(32).fill({ bytes: 256 * KIB, fails: false }));
  expect(partBytes).toHaveLength(4 + 1 + 8);
});
