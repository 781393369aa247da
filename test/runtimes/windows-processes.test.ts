import { expect, it } from 'vitest';
import { descendantsOf } from '../../daemon/system/windows-processes';

it("finds a dead shell's descendants on Windows, and no children of another process with the same id", () => {
  const table = [
    { pid: 30, parent: 20, startedAt: 9000 },
    { pid: 20, parent: 10, startedAt: 1500 },
    // Of those that had the ids 10 and 20 before, and of the one that has 10 now.
    { pid: 41, parent: 10, startedAt: 500 },
    { pid: 42, parent: 20, startedAt: 1400 },
    { pid: 43, parent: 10, startedAt: 2500 },
    { pid: 10, parent: 1, startedAt: 2400 },
  ];
  const found = descendantsOf([{ pid: 10, startedAt: 1000, endedAt: 2000 }], table);
  expect(found.map(({ pid }) => pid)).toEqual([20, 30]);
});
