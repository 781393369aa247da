import os from 'node:os';
import { expect, it, onTestFinished, vi } from 'vitest';
import { isAlive } from '../../daemon/system/owner';

it('does not take a process for the one that had its pid before a restart, on a system without /proc', () => {
  const platform = vi.spyOn(process, 'platform', 'get').mockReturnValue('darwin');
  onTestFinished(() => platform.mockRestore());
  const now = Math.floor(Date.now() / 1000);
  const starts = [now, 0, Math.floor(now - os.uptime() - 3600)];
  expect(starts.map((start) => isAlive(`${process.ppid}-${start}`))).toEqual([true, true, false]);
});
