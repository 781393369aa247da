import { expect, it } from 'vitest';
import { leftovers } from '../rigs/docker';
import { repository } from '../rigs/git';
import { agentOf, PLANTED } from '../rigs/mcp';
import { gate, isAlive, phasesOf, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const secrets = [{ from: 'env:PLANTED', env: 'TOKEN' }];

async function agent(tasks: object, args: string[] = []) {
  const p = project({ in: 'source\n', 'swage.yaml': { tasks } }, { env: { PLANTED } });
  return { p, ...(await agentOf(p, args)) };
}

it('narrows to what is affected', async () => {
  const { p, client, call } = await agent({ a: { src: ['in'], cmds: ['true'] }, b: { src: ['b'], cmds: ['true'] } });
  repository(p.dir).commit({ b: '' });
  expect(await call('run', { tasks: ['*'], affected: true })).toMatchObject({ phase: 'succeeded', tasks: [] });
  p.write('in', 'other');
  expect((await call('list', { affected: true, base: 'HEAD' })).tasks).toMatchObject([{ name: 'a' }]);
  expect(phasesOf(await call('run', { tasks: ['*'], affected: true }))).toEqual({ a: 'succeeded' });
  // A client may leave the arguments out.
  expect((await client.callTool({ name: 'list' })).isError).toBeFalsy();
});

it('lists, validates, explains and runs, on the daemon of the command line', async () => {
  const { p, client, call } = await agent({ a: { description: 'Greets', src: ['in'], cmds: ['echo hello'] } });
  expect((await client.listTools()).tools.map(({ name }) => name).join(' ')).toBe(
    [
      'list validate explain run status cancel fetch logs tests services up down ps exec',
      'sandbox_create sandbox_list sandbox_exec sandbox_run sandbox_diff sandbox_apply sandbox_remove',
      'sandbox_read sandbox_write sandbox_patch sandbox_files sandbox_search',
    ].join(' '),
  );
  expect(await call('list')).toMatchObject({ tasks: [{ name: 'a', description: 'Greets' }], errors: [] });
  expect((await call('explain', { tasks: ['a'] })).tasks).toMatchObject([{ name: 'a', willRun: true }]);
  const run = await call('run', { tasks: ['a'] });
  expect(phasesOf(run)).toEqual({ a: 'succeeded' });
  expect((await call('status')).runs).toMatchObject([{ id: run.id, phase: 'succeeded' }]);
  expect(phasesOf(await p.json(['a']))).toEqual({ a: 'cached' });
  expect((await call('logs', { task: 'a' })).text).toBe('hello\n');

  await p.swage(['daemon', 'stop']);
  expect(phasesOf(await call('run', { tasks: ['a'], force: true, args: ['you'] }))).toEqual({ a: 'succeeded' });
  expect((await call('logs', { task: 'a' })).text).toBe('hello you\n');
  expect((await call('logs', { task: 'a', run: run.id })).text).toBe('hello\n');

  expect((await call('run', { tasks: ['nothing'] })).refusal).toContain('nothing');
  expect((await call('status', { run: 'nothing' })).refusal).toContain('nothing');
  expect((await call('exec', { task: 'a', command: 'true' })).refusal).toContain('runs on the host');
  p.write('swage.yaml', { tasks: { a: { deps: ['absent'], cmds: ['true'] } } });
  expect((await call('validate')).diagnostics).toContainEqual(expect.objectContaining({ severity: 'error', line: 4 }));
});

it('masks logs and reads them in bounded pieces, also without a daemon', async () => {
  const { call } = await agent({ a: { secrets, cmds: ['seq 20000; echo "end $TOKEN"; exit 3'] } }, ['--no-daemon']);
  const [task] = (await call('run', { tasks: ['a'] })).tasks;
  expect(task).toMatchObject({ phase: 'failed', exitCode: 3, logTail: expect.stringMatching(/end \*\*\*\n$/) });
  expect(task.logTail).toHaveLength(2000);
  expect((await call('logs', { task: 'a' })).text).toHaveLength(8192);
  const { text, nextOffset } = await call('logs', { task: 'a', offset: 0, maxBytes: 4 });
  expect([text, (await call('logs', { task: 'a', offset: nextOffset, maxBytes: 4 })).text]).toEqual([
    '1\n2\n',
    '3\n4\n',
  ]);
  expect((await call('logs', { task: 'a', maxBytes: 1e9 })).refusal).toContain('maxBytes');
});

it('stops a run on cancel and when the request is withdrawn, and leaves it to the daemon when the client goes', async () => {
  const gates = { a: gate(), b: gate(), c: gate() };
  const { p, client, call } = await agent(
    Object.fromEntries(Object.entries(gates).map(([name, { hold }]) => [name, { cmds: [hold] }])),
  );
  const { id } = await call('run', { tasks: ['a'], waitSeconds: 0 });
  await gates.a.reached();
  expect(phasesOf(await call('status', { run: id }))).toEqual({ a: 'running' });
  await call('cancel', { run: id });
  expect(phasesOf(await call('status', { run: id, waitSeconds: 50 }))).toEqual({ a: 'aborted' });

  const controller = new AbortController();
  call('run', { tasks: ['b'] }, controller.signal).catch(() => {});
  const withdrawn = await gates.b.reached();
  controller.abort();
  await until(() => !isAlive(withdrawn));

  await call('run', { tasks: ['c'], waitSeconds: 0 });
  const left = await gates.c.reached();
  await client.close();
  expect(phasesOf((await p.json(['runs'])).runs[0])).toEqual({ c: 'running' });
  await p.swage(['cancel']);
  expect(isAlive(left)).toBe(false);
});

it('sends progress while it waits, and lets a run go on when the client times out', async () => {
  const held = gate();
  const { client, call } = await agent({ a: { cmds: [held.hold] } });
  const run = client.callTool({ name: 'run', arguments: { tasks: ['a'], waitSeconds: 600 } }, undefined, {
    timeout: 500,
  });
  await expect(run).rejects.toThrow('timed out');
  await held.reached();
  const [{ id }] = (await call('status')).runs;
  const status = { name: 'status', arguments: { run: id, waitSeconds: 600 } };
  const { content } = await client.callTool(status, undefined, { onprogress: held.release });
  expect(phasesOf(JSON.parse(content[0].text))).toEqual({ a: 'succeeded' });
});

it('refuses an input that a tool does not know, and does nothing', async () => {
  const { client, call } = await agent({ a: { cmds: ['true'] } }, ['--no-daemon']);
  for (const { name, inputSchema } of (await client.listTools()).tools) {
    expect(inputSchema.additionalProperties).toBe(false);
    expect((await call(name, { dryRun: true })).refusal).toContain('There is no input "dryRun". This tool takes');
  }
  expect((await call('run', { tasks: ['a'], keep_going: true, env: 'ci' })).refusal).toMatch(
    /"keep_going". Did you mean "keepGoing"\?.*"env". Did you mean "environment"\? This tool takes tasks, /,
  );
  expect((await call('status')).runs).toEqual([]);
  expect((await client.callTool({ name: 'validate' })).isError).toBeFalsy();
});

it('keeps going after a failure, and gives the tests in bounded pieces', async () => {
  const failing = Array.from({ length: 7 }, (_, n) => `<testcase name="f${n}"><failure message="KEY"/></testcase>`);
  const long = `<testcase name="long"><error message="${'x'.repeat(5000)}"/></testcase>`;
  const report = `<testsuite>${failing.join('')}${long}<testcase name="fine"/></testsuite>`;
  const { p, call } = await agent({
    a: { secrets, reports: ['junit.xml'], cmds: ['sed "s/KEY/$TOKEN/g" report > junit.xml; exit 1'] },
    b: { cmds: ['until [ -e go ]; do sleep 0.05; done'] },
  });
  p.write('report', report);
  expect((await call('tests', { task: 'a' })).refusal).toContain('has not run');
  const { id } = await call('run', { tasks: ['a', 'b'], keepGoing: true, waitSeconds: 0 });
  await until(async () => phasesOf(await call('status', { run: id })).a === 'failed');
  p.write('go', '');
  const run = await call('status', { run: id, waitSeconds: 50 });
  expect(phasesOf(run)).toEqual({ a: 'failed', b: 'succeeded' });
  expect(run.tasks[0].failedTests).toHaveLength(5);
  expect(run.tasks[0].failedTests[0]).toMatchObject({ name: 'f0', failures: [{ message: '***' }] });

  const first = await call('tests', { task: 'a', limit: 7 });
  expect(first).toMatchObject({ run: id, counts: { failed: 8, passed: 1 }, nextOffset: 7 });
  const rest = await call('tests', { task: 'a', run: id, offset: 7 });
  expect([rest.nextOffset, rest.tests.length, rest.tests[0].failures[0].message.length]).toEqual([undefined, 1, 1001]);
  expect((await call('tests', { task: 'a', outcome: 'passed' })).tests).toMatchObject([{ name: 'fine' }]);
  expect((await call('tests', { task: 'b' })).refusal).toContain('"reports"');
});

describeWith('docker', 'swage mcp on Docker', () => {
  it('brings services up, lists them and takes them down', async () => {
    const { p, call } = await agent({});
    const broken = { cmd: 'echo "no config"; exit 3', healthcheck: { cmd: 'false' } };
    p.write('swage.yaml', { services: { db: { image: 'redis:7' }, broken } });
    expect(await call('up', { services: ['db'] })).toMatchObject({ phase: 'succeeded' });
    expect(await call('ps')).toMatchObject({ workloads: [{ name: 'db' }], services: [{ name: 'db' }] });
    expect((await call('down', { services: ['dp'] })).refusal).toContain('dp');
    expect((await call('down')).stopped).toEqual(['db']);
    expect(await call('ps')).toMatchObject({ workloads: [], services: [] });
    expect(await call('up', { services: ['broken'] })).toMatchObject({
      phase: 'failed',
      services: [{ phase: 'failed', error: expect.stringContaining('no config') }],
    });
  });

  it("keeps to the user's policy", async () => {
    const { call } = await agent({ a: { image: 'busybox', privileged: true, cmds: ['true'] } });
    expect((await call('run', { tasks: ['a'] })).tasks).toMatchObject([
      { phase: 'scheduling-failed', error: expect.stringContaining('allowPrivileged') },
    ]);
    expect((await call('exec', { task: 'a', command: 'true' })).refusal).toContain('allowPrivileged');
  });

  it('runs a command in a sandbox, masked and bounded, and leaves nothing', async () => {
    const { p, call } = await agent({ a: { image: 'busybox', src: ['in'], secrets, cmds: ['true'] } });
    const exec = (command: string, more = {}) => call('exec', { task: 'a', command, ...more });
    expect(await exec('cat - in; echo "$TOKEN"; echo changed > in; exit 4')).toEqual({
      exitCode: 4,
      output: 'source\n***\n',
      truncated: false,
    });
    expect(await exec('seq 1000', { maxBytes: 5 })).toEqual({ exitCode: 0, output: '1000\n', truncated: true });
    expect(await exec('sleep 600', { timeoutSeconds: 1 })).toMatchObject({ timedOut: true });
    expect(p.read('in')).toBe('source\n');
    await until(async () => !(await leftovers(p.dir)).length, 'the sandboxes to go');
  });
});
