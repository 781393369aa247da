import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { readLog, storedSize } from '../../daemon/runs/log-files';
import { describeContainers } from '../rigs/contract';
import { until } from '../rigs/project';

const MB = 2 ** 20;

describeContainers('one endless line that is not UTF-8', ({ where, project }) => {
  it("goes to the log whole, and does not stay in the daemon's memory", async () => {
    const cmds = [`head -c ${MB} /dev/zero | tr '\\0' '\\377' >part; for i in $(seq 128); do cat part; done`];
    const p = project({ 'swage.yaml': { tasks: { a: { ...where, cmds } } } });
    await p.swage(['a', '--detach']);
    const files = () => fs.readdirSync(p.home, { recursive: true, encoding: 'utf8' });
    const last = await until(() => files().find((file) => file.endsWith('.7.log')));
    await until(async () => (await p.json(['runs'])).runs[0].phase === 'succeeded');

    const log = path.join(p.home, last.replace('.7.log', ''));
    expect(storedSize(log)).toBeGreaterThanOrEqual(128 * MB);
    expect(readLog(log, 64 * MB, 4).data).toEqual(Buffer.alloc(4, 0xff));
    const status = fs.readFileSync(`/proc/${(await p.json(['daemon', 'status'])).pid}/status`, 'utf8');
    // It needs some 90 MB at rest, and 50 more for garbage.
    expect(Number(/VmHWM:\s+(\d+)/.exec(status)[1]) / 1024).toBeLessThan(210);
  });
});
