import { expect, it, onTestFinished, vi } from 'vitest';
import type { Cluster } from '../../daemon/runtimes/kubernetes/client/cluster';
import { LeasedJob } from '../../daemon/runtimes/kubernetes/pods/leased-job';

it("a Job's deadline stays ahead of a task that runs for hours, and passes once it is not renewed", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let deadline = 0;
  const note = async ({ spec }) => {
    deadline = spec.activeDeadlineSeconds;
    return {};
  };
  const api = { apply: (_, job) => note(job), merge: (_, body) => note(body) };
  const job = new LeasedJob({ api, path: () => '', inNamespace: (write) => write() } as unknown as Cluster, {});
  await job.create({}, 1);
  for (let minutes = 1; minutes <= 180; minutes++) {
    await vi.advanceTimersByTimeAsync(60_000);
    expect(deadline).toBeGreaterThan(minutes * 60);
  }
  job.stopRenewing();
  await vi.advanceTimersByTimeAsync(600_000);
  expect(deadline).toBeLessThanOrEqual(190 * 60);
});
