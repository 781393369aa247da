import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { example, gate, phasesOf, project, until } from '../rigs/project';

const tasks = (definitions: object) => project({ 'swage.yaml': { tasks: definitions } });

it.each([[[]], [['--no-daemon']]])('runs the hello example with %j', async (flags) => {
  const p = project(example('hello'));
  const { code, stdout, stderr } = await p.swage(['test', ...flags]);
  expect(code, stderr).toBe(0);
  expect(p.read('out/greeting.txt')).toBe('Hello, world!\n');
  expect(stdout).toMatch(/^build +\| Wrote out\/greeting.txt\ntest +\| Hello, world!\n$/);
  expect(stderr).toContain('succeeded');
  expect(stderr).not.toContain('\x1b');
});

it('keeps stdout to one document with --json', async () => {
  const { stdout, stderr } = await tasks({ a: { cmds: ['echo said'] } }).swage(['run', 'a', '--json']);
  expect(JSON.parse(stdout)).toMatchObject({
    id: expect.any(String),
    phase: 'succeeded',
    tasks: [{ name: 'a', phase: 'succeeded', durationMs: expect.any(Number), runtime: 'host' }],
  });
  expect(stderr).toMatch(/^a +\| said$/m);
});

it('runs each task of a diamond once, after its deps, equal definitions included', async () => {
  const step = (text: string, ...deps: string[]) => ({ deps, cmds: [`echo ${text} >> order`] });
  const p = tasks({
    top: step('top', 'group'),
    group: { deps: ['left', 'right'] },
    left: step('side', 'base'),
    right: step('side', 'base'),
    base: step('base'),
    unrelated: step('unrelated'),
  });
  expect((await p.swage(['top'])).code).toBe(0);
  expect(p.read('order')).toBe('base\nside\nside\ntop\n');
});

it.each([
  [[], 4],
  [['-c', '1'], 1],
  [['-c', '8'], 6],
  [['-c', '0'], 6],
])('with %j runs %i of six tasks at once', async (flags, limit) => {
  const gates = Array.from({ length: 6 }, () => gate());
  const p = tasks(Object.fromEntries(gates.map(({ hold }, index) => [`t${index}`, { cmds: [hold] }])));
  const run = p.start(['run', '--all', ...flags]);
  await until(() => gates.filter((held) => held.isReached()).length >= limit);
  const { runs } = await p.json(['runs']);
  expect(runs[0].tasks.filter(({ phase }) => phase === 'pending')).toHaveLength(6 - limit);
  for (const held of gates) held.release();
  expect((await run.done).code).toBe(0);
});

function failingBesideAnother() {
  const [failing, other] = [gate(), gate()];
  const p = tasks({
    fails: { cmds: [failing.hold, 'exit 3'] },
    dependent: { deps: ['fails'], cmds: ['touch ran'] },
    other: { cmds: [other.hold] },
  });
  return { p, failing, other };
}

it('stops the other tasks at a failure', async () => {
  const { p, failing, other } = failingBesideAnother();
  const run = p.start(['run', '--all', '--json']);
  await other.reached();
  failing.release();
  const { code, stdout } = await run.done;
  expect(phasesOf(JSON.parse(stdout))).toEqual({ fails: 'failed', dependent: 'canceled', other: 'aborted' });
  expect([code, p.exists('ran')]).toEqual([1, false]);
});

it('lets unrelated tasks finish with --keep-going', async () => {
  const { p, failing, other } = failingBesideAnother();
  const run = p.start(['run', '--all', '--keep-going', '--json']);
  await other.reached();
  failing.release();
  await until(async () => phasesOf((await p.json(['runs'])).runs[0]).fails === 'failed');
  other.release();
  const { code, stdout } = await run.done;
  expect(phasesOf(JSON.parse(stdout))).toEqual({ fails: 'failed', dependent: 'canceled', other: 'succeeded' });
  expect(code).toBe(1);
});

it('selects by label, with deps, and exits with 127 when nothing is selected', async () => {
  const p = tasks({
    base: { cmds: ['true'] },
    a: { deps: ['base'], labels: { app: 'a' }, cmds: ['true'] },
    slow: { labels: { app: 'a', slow: 'yes' }, cmds: ['true'] },
    b: { labels: { app: 'b' }, cmds: ['true'] },
  });
  const run = await p.json(['run', '-f', 'app=a', '-e', 'slow=yes']);
  expect(phasesOf(run)).toEqual({ base: 'succeeded', a: 'succeeded' });
  expect((await p.swage(['run', '-f', 'app=none'])).code).toBe(127);
});

it('runs nothing without a selection, on a dry run, or on up and down', async () => {
  const p = tasks({ deploy: { cmds: ['touch ran'] } });
  expect(await p.swage([])).toMatchObject({ code: 1, output: expect.stringContaining('deploy') });
  expect(await p.swage(['deploy', '--dry-run'])).toMatchObject({ code: 0, output: expect.stringContaining('deploy') });
  await p.swage(['up']);
  await p.swage(['down']);
  expect(p.exists('ran')).toBe(false);
});

it('appends arguments, quoted, to the last command of the named task only', async () => {
  const p = tasks({ dep: { cmds: ['echo dep'] }, a: { deps: ['dep'], cmds: ['echo first', "printf '[%s]\\n'"] } });
  const { stdout } = await p.swage(['a', '--', 'two words', "it's", '$HOME', '--json']);
  expect(stdout.replace(/^.*?\| /gm, '')).toBe("dep\nfirst\n[two words]\n[it's]\n[$HOME]\n[--json]\n");
});

it('takes variables from the client that asks, not from the one that started the daemon', async () => {
  const p = tasks({ a: { envs: { X: '$X' }, cmds: ['echo $X >> seen'] } });
  await p.swage(['a'], { env: { X: '1' } });
  await p.swage(['a'], { env: { X: '2' } });
  await p.swage(['a', '--set', 'X=a=b'], { env: { X: '3' } });
  expect((await p.swage(['a'])).code).toBe(1);
  expect(p.read('seen')).toBe('1\n2\na=b\n');
});

it('gives a host task HOME and its shell', async () => {
  const p = tasks({ a: { shell: 'bash', cmds: ['[[ -n $BASH_VERSION ]] && echo $HOME > seen'] } });
  await p.swage(['a'], { env: { HOME: p.home } });
  expect(p.read('seen')).toBe(`${p.home}\n`);
});

it("gives a host task's shell variables of any name, and names a shell that is missing", async () => {
  const p = tasks({
    a: { shell: 'bash', envs: { 'a.b': 'dotted' }, cmds: ['env'] },
    b: { shell: 'no-such', cmds: ['x'] },
  });
  expect((await p.swage(['a'])).stdout).toContain('a.b=dotted');
  expect((await p.swage(['b'])).stderr).toContain('127: a program, or the shell no-such, was not found');
});

it('keeps the order of both streams, also through /dev/stderr, for more commands than one batch of pipes', async () => {
  const p = tasks({ a: { cmds: Array(20).fill('echo 1; echo 2 >&2; echo 3 > /dev/stderr; echo 4 > /dev/stdout') } });
  expect((await p.swage(['a'])).stdout).toBe('a | 1\na | 2\na | 3\na | 4\n'.repeat(20));
});

it('finds the build file from a subfolder, or takes --file', async () => {
  const file = (name: string) => ({ tasks: { a: { cmds: [`touch ${name}`] } } });
  const p = project({ '.hammerkit.yaml': file('found'), 'other.yaml': file('named') });
  fs.mkdirSync(path.join(p.dir, 'a/b'), { recursive: true });
  await p.swage(['a'], { cwd: 'a/b' });
  await p.swage(['a', '--file', '../other.yaml', '--no-daemon'], { cwd: 'a' });
  expect([p.exists('found'), p.exists('named')]).toEqual([true, true]);
});

it('runs a task only on the platform that it names', async () => {
  const p = tasks({ a: { platform: { os: 'win' }, cmds: ['touch ran'] } });
  expect((await p.swage(['a'])).stderr).toMatch(/win/i);
  expect(p.exists('ran')).toBe(false);
});

it('keeps the lines of each task together with --log grouped', async () => {
  const held = gate();
  const p = tasks({
    a: { cmds: ['echo a-1', held.hold, 'echo a-2'] },
    b: { cmds: [`until [ -e ${held.mount}/arrived ]; do sleep 0.05; done; echo b-1`] },
  });
  const run = p.start(['a', 'b', '--log', 'grouped']);
  await run.waitFor('b-1');
  held.release();
  expect((await run.done).stdout.match(/[ab]-\d/g)).toEqual(['b-1', 'a-1', 'a-2']);
});

it('needs no engine for up, down and ps in a project without containers', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['true'] } } } });
  const env = { DOCKER_HOST: `unix://${p.dir}/none.sock` };
  for (const command of ['up', 'down', 'ps']) expect(await p.swage([command], { env })).toMatchObject({ code: 0 });
});

it('still runs tasks that have the names of later commands', async () => {
  const p = project({
    'swage.yaml': { tasks: { fetch: { cmds: ['echo fetched'] }, sandbox: { cmds: ['echo played'] } } },
  });
  expect(phasesOf(await p.json(['fetch', 'sandbox', '--force']))).toEqual({ fetch: 'succeeded', sandbox: 'succeeded' });
  expect((await p.swage(['--file', 'swage.yaml', 'sandbox'])).stdout).toBe('sandbox | played\n');
  expect(await p.json(['sandbox', 'ls'])).toEqual({ sandboxes: [] });
  expect((await p.swage(['fetch', 'r000000000abc'])).stderr).toContain('remote runs are on a cluster');
});
