import { expect, it } from 'vitest';
import { project, STACK_TRACE } from '../rigs/project';

const FILE = `tasks:
  build: {cmds: [touch ran]}
  unset: {deps: [build], envs: {X: $NOT_SET}, cmds: [touch ran]}
  typo: {deps: [biuld]}
  ping: {deps: [pong]}
  pong: {deps: [ping]}
`;

it.each([
  ['an unknown task', ['biuld'], 127, /no task "biuld". Did you mean "build"\?/g],
  ['an unknown dep', ['typo'], 1, /swage.yaml:4:17: no task "biuld". Did you mean "build"\?/g],
  ['an unset variable', ['unset'], 1, /swage.yaml:3:36: variable NOT_SET is not set/g],
  ['a cycle', ['ping'], 1, /pong → ping → pong/g],
  ['a mistyped environment', ['build', '--env', 'typo'], 1, /no environment "typo"/g],
  ['a filter without a value', ['run', '-f', 'p'], 1, /key=value/g],
  ['an unknown flag', ['build', '--bogus'], 1, /--bogus/g],
  ['a bad limit', ['build', '-c', 'many'], 1, /many/g],
  ['a bad timeout', ['build', '--timeout', 'soon'], 1, /soon/g],
  ['a missing --file', ['build', '--file', 'gone.yaml'], 1, /gone.yaml/g],
])('gives one message for %s, and runs nothing', async (_, args, code, message) => {
  const p = project({ 'swage.yaml': FILE });
  const result = await p.swage(args);
  expect(result.stderr.match(message), result.output).toHaveLength(1);
  expect(result.output).not.toMatch(STACK_TRACE);
  expect([result.code, p.exists('ran')]).toEqual([code, false]);
});

it('runs a sound task although others in the file are broken', async () => {
  const p = project({ 'swage.yaml': FILE });
  expect([(await p.swage(['build'])).code, p.exists('ran')]).toEqual([0, true]);
});

it('reports broken YAML, not an unknown task', async () => {
  const { code, stderr } = await project({ 'swage.yaml': 'tasks: [a\n' }).swage(['a']);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/swage.yaml:\d+:\d+: /)]);
});

it('points to init when there is no build file', async () => {
  const { code, stderr } = await project().swage(['build']);
  expect([code, stderr]).toEqual([1, expect.stringContaining('swage init')]);
});

it('says that Docker is not running, and still runs host tasks', async () => {
  const p = project({
    'swage.yaml': { tasks: { boxed: { image: 'busybox', cmds: ['true'] }, host: { cmds: ['true'] } } },
  });
  const env = { DOCKER_HOST: `unix://${p.dir}/absent.sock` };
  const { code, stderr } = await p.swage(['boxed'], { env });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/Docker.*absent.sock/)]);
  expect(stderr).not.toMatch(STACK_TRACE);
  expect((await p.swage(['host'], { env })).code).toBe(0);
  expect((await p.swage(['doctor'], { env })).stdout).toMatch(/docker.*absent.sock/i);
});

it.each([
  ['shell', { shell: 'no-such-shell', cmds: ['true'] }, 'no-such-shell'],
  ['folder', { cmds: [{ cmd: 'true', path: 'no-such-folder' }] }, 'no-such-folder'],
])('names the missing %s of a command', async (_, a, name) => {
  const { code, stderr } = await project({ 'swage.yaml': { tasks: { a } } }).swage(['a']);
  expect([code, stderr]).toEqual([1, expect.stringContaining(name)]);
  expect(stderr).not.toMatch(STACK_TRACE);
});
