import fs from 'node:fs';
import { expect, it } from 'vitest';
import { team } from '../remote/rig';
import { agentOf } from '../rigs/mcp';
import { phasesOf } from '../rigs/project';
import { describeWith } from '../rigs/suites';

describeWith('cluster', 'a task with a runner, over MCP', () => {
  it('brings its outputs back, and has its logs and tests read, also by a later session', async () => {
    const report = '<testsuite><testcase name="sum"><failure message="is 3"/></testcase></testsuite>';
    const where = { image: 'busybox', runner: 'team' };
    const tasks = {
      build: { ...where, src: ['report'], generates: ['out'], cmds: ['mkdir -p out; echo built >out/a'] },
      test: {
        ...where,
        src: ['report'],
        deps: ['build'],
        reports: ['junit.xml'],
        cmds: ['cp report junit.xml; seq 3', 'false'],
      },
      here: { cmds: ['true'] },
    };
    const p = await (await team()).member({ 'swage.yaml': { tasks }, report });
    const first = await agentOf(p);
    expect((await first.call('explain', { tasks: ['test'] })).note).toContain('runner "team"');
    expect((await first.call('run', { tasks: ['test', 'here'] })).refusal).toContain('Set "remote"');
    const { id } = await first.call('run', { tasks: ['test'], waitSeconds: 0 });
    const run = await first.call('status', { run: id, waitSeconds: 600 });
    expect(phasesOf(run)).toEqual({ build: 'succeeded', test: 'failed' });
    expect(p.read('out/a')).toBe('built\n');
    expect(run.tasks[1]).toMatchObject({ logTail: '1\n2\n3\n', failedTests: [{ name: 'sum' }] });
    expect(await first.call('logs', { task: 'test' })).toMatchObject({ run: id, text: '1\n2\n3\n' });
    expect((await first.call('status')).runs).toMatchObject([{ id, phase: 'failed' }]);

    await p.swage(['daemon', 'stop']);
    expect(await first.call('tests', { task: 'test' })).toMatchObject({ run: id, counts: { failed: 1 } });
    fs.rmSync(`${p.dir}/out`, { recursive: true });
    const later = await agentOf(p, ['--no-daemon']);
    expect((await later.call('status', { run: id })).warnings).toContainEqual(expect.stringContaining('`fetch`'));
    expect(await later.call('fetch', { run: id })).toMatchObject({ failed: [] });
    expect(p.read('out/a')).toBe('built\n');
    expect((await later.call('status', { remote: true })).runs).toMatchObject([{ id }]);
  });
});
