import { expect, it } from 'vitest';
import { gate, isAlive, phasesOf, project, until } from '../rigs/project';

it('keeps records and logs when the daemon restarts', async () => {
  const p = project({
    'swage.yaml': { tasks: { a: { cmds: ['echo from-a'] }, b: { cmds: ['echo from-b; exit 3'] } } },
  });
  const [first, second] = [await p.json(['a']), await p.json(['b'])];
  await p.swage(['daemon', 'stop']);
  expect((await p.json(['runs'])).runs).toMatchObject([
    { id: second.id, phase: 'failed', tasks: [{ name: 'b', exitCode: 3 }] },
    { id: first.id, phase: 'succeeded' },
  ]);
  expect((await p.swage(['runs'])).stdout).toContain(first.id);
  const logs = async (...args: string[]) => (await p.swage(['logs', ...args])).stdout.match(/from-./g);
  expect([await logs(first.id), await logs('a'), await logs()]).toEqual([['from-a'], ['from-a'], ['from-b']]);
});

it("prints a run's critical path, savings and trace", async () => {
  const tasks = { a: { src: ['in'], generates: ['out'], cmds: ['cp in out'] }, b: { deps: ['a'], cmds: ['true'] } };
  const p = project({ 'swage.yaml': { tasks }, in: 'one' });
  expect((await p.swage(['runs', '--trace'])).stderr).toContain('no run to trace');
  const [first, second] = [await p.json(['a']), await p.json(['b'])];
  expect((await p.swage(['runs', second.id])).stdout).toMatch(
    /Critical path: a \(.+\) → b \(.+\)\nThe cache saved .+ of work in 1 task\n/,
  );
  const traced = async (...args: string[]) =>
    JSON.parse((await p.swage(['runs', ...args, '--trace'])).stdout).traceEvents.flatMap(({ cat, name }) =>
      cat === 'task' ? name : [],
    );
  expect([await traced(first.id), await traced()]).toEqual([['a'], ['a', 'b']]);
});

it('follows a detached run from its start, and leaves it running when the follower is interrupted', async () => {
  const held = gate();
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['echo before', held.hold, 'echo after'] } } } });
  const id = (await p.swage(['run', 'a', '--detach'])).stdout.trim();
  await held.reached();
  const [leaves, stays] = [p.start(['logs', '-f', id]), p.start(['logs', '-f', id])];
  await Promise.all([leaves.waitFor('before'), stays.waitFor('before')]);
  leaves.child.kill('SIGINT');
  await leaves.done;
  held.release();
  expect((await stays.done).stdout.match(/before|after/g)).toEqual(['before', 'after']);
});

it("cancels another client's run", async () => {
  const held = gate();
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: [held.hold] }, b: { deps: ['a'], cmds: ['true'] } } } });
  const run = p.start(['b', '--json']);
  const pid = await held.reached();
  const [{ id, phase }] = (await p.json(['runs'])).runs;
  expect(phase).toBe('running');
  expect((await p.swage(['cancel', id])).code).toBe(0);
  const { code, stdout } = await run.done;
  expect(phasesOf(JSON.parse(stdout))).toEqual({ a: 'aborted', b: 'canceled' });
  expect(code).not.toBe(0);
  await until(() => !isAlive(pid));
});

it.each(['logs', 'cancel'])('%s names a run that does not exist', async (command) => {
  const { code, stderr } = await project({ 'swage.yaml': '' }).swage([command, 'no-such-run']);
  expect(stderr).toContain('no-such-run');
  expect(code).not.toBe(0);
});
