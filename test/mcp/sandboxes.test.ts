import fs from 'node:fs';
import { expect, it } from 'vitest';
import { leftovers } from '../rigs/docker';
import { agentOf } from '../rigs/mcp';
import { gate, isAlive, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
/** Miscounted, as a model's often is. */
const edit = (path: string, from: string, to: string) =>
  `--- a/${path}\n+++ b/${path}\n@@ -1,2 +1 @@\n-${from}\n+${to}\n`;

async function agent(tasks: object, files = {}) {
  const p = project({ 'swage.yaml': { tasks }, ...files });
  const { call } = await agentOf(p, ['--no-daemon']);
  const box = (tool: string, input = {}, signal?: AbortSignal) =>
    call(`sandbox_${tool}`, { sandbox: 'fix', ...input }, signal);
  return { p, call, box };
}

describeWith('docker', 'sandboxes over MCP', () => {
  it('lets an agent mend a task in private, and brings back only what it applies', async () => {
    const secrets = [{ from: 'env:PLANTED', env: 'TOKEN' }];
    const { p, call, box } = await agent(
      { check: { image, src: ['src'], secrets, cmds: ['grep right src/a'] }, host: { cmds: ['true'] } },
      { 'src/a': 'wrong\n', 'src/b': 'b\n' },
    );
    expect((await box('create', { task: 'host' })).refusal).toContain('Name one with "image"');
    expect((await box('read', { path: 'src/a' })).refusal).toContain('`sandbox_list`');
    expect(await box('create', { task: 'check', waitSeconds: 600 })).toMatchObject({ name: 'fix', state: 'running' });
    expect((await box('create', { task: 'check' })).refusal).toContain('`sandbox_remove`');
    expect(await box('run')).toMatchObject({ exitCode: 1 });
    expect(await box('search', { pattern: 'wr.ng' })).toEqual({
      matches: [{ path: 'src/a', line: 1, text: 'wrong' }],
      truncated: false,
    });

    expect((await box('search', { pattern: '\\d' })).refusal).toContain('[0-9]');

    const fix = edit('src/a', 'wrong', 'right');
    expect((await box('patch', { patch: fix + edit('src/b', 'other', 'c') })).refusal).toContain('hunk 1 of src/b');
    expect((await box('read', { path: 'src/a' })).text).toBe('wrong\n');
    expect((await box('patch', { patch: fix + edit('src/b', 'b', 'c') })).paths).toEqual(['src/a', 'src/b']);
    expect(await box('run')).toEqual({ exitCode: 0, output: 'right\n', truncated: false, notes: [] });

    const command = 'cat; echo "$TOKEN" >token; seq 1000 | tee long; ln -s /tmp out; printf "\\377" >bytes';
    expect(await box('exec', { command, stdin: 'in\n', directory: 'src', maxBytes: 10 })).toMatchObject({
      output: expect.stringMatching(/^in\n1\n.*left out.*1000\n$/s),
      truncated: true,
    });
    expect(await box('read', { path: 'src/long', line: 10, maxBytes: 7 })).toEqual({
      text: '10\n11\n',
      lines: 1000,
      truncated: true,
      nextLine: 12,
    });
    expect((await box('read', { path: 'src/bytes' })).refusal).toContain('`sandbox_exec`');
    expect((await box('diff', { paths: ['src/token'] })).diff).toContain('+***');
    for (const path of ['../x', 'src/out/x'])
      expect((await box('write', { path, content: '' })).refusal).toContain('leads out');
    await box('write', { path: 'src/new/c', content: 'c\n' });
    expect((await box('files', { path: 'src/new' })).entries).toEqual([{ path: 'src/new/c', kind: 'file', bytes: 2 }]);

    p.write('src/b', 'mine\n');
    expect((await box('diff')).changes[0]).toMatchObject({ path: 'src/b', conflict: expect.any(String) });
    expect((await box('apply')).refusal).toMatch(/src\/b.*`sandbox_diff`/s);
    expect(p.read('src/a')).toBe('wrong\n');
    expect((await box('apply', { paths: ['src/a'] })).changes).toEqual([{ path: 'src/a', change: 'changed' }]);
    expect([p.read('src/a'), p.read('src/b')]).toEqual(['right\n', 'mine\n']);

    const controller = new AbortController();
    const isSleeping = async () =>
      (await box('exec', { command: 'grep -q 987 /proc/$(cat /tmp/pid)/cmdline' })).exitCode === 0;
    box('exec', { command: 'echo $$ >/tmp/pid; exec sleep 987', timeoutSeconds: 900 }, controller.signal).catch(
      () => {},
    );
    await until(isSleeping, 'the command to start');
    controller.abort();
    await until(async () => !(await isSleeping()), 'the withdrawn command to end');
    expect(await box('exec', { command: 'sleep 600', timeoutSeconds: 0.1 })).toMatchObject({ timedOut: true });

    expect((await box('remove')).refusal).toMatch(/`sandbox_apply`, or pass "force"/);
    expect(fs.readFileSync((await box('remove', { force: true })).saved, 'utf8')).toContain('+++ b/src/new/c');
    expect(await call('sandbox_list')).toEqual({ sandboxes: [] });
  });

  it('goes on creating between calls, tells of a failure later, and stops when it is removed', async () => {
    const [failing, endless] = [gate(), gate()];
    const { p, call, box } = await agent({
      failing: { cmds: [failing.hold, 'exit 3'] },
      endless: { cmds: [endless.hold] },
      a: { image, deps: ['failing'], cmds: ['true'] },
      b: { image, deps: ['endless'], cmds: ['true'] },
    });
    expect(await box('create', { task: 'a', waitSeconds: 0 })).toMatchObject({ state: 'starting' });
    await failing.reached();
    expect((await box('create', { task: 'b' })).refusal).toContain('other inputs');
    failing.release();
    expect((await box('create', { task: 'a', waitSeconds: 600 })).refusal).toMatch(/failing failed.*`logs`/s);

    await box('create', { task: 'b', waitSeconds: 0 });
    const pid = await endless.reached();
    expect((await box('remove')).notes).toEqual([expect.stringContaining('stopped')]);
    await until(async () => !isAlive(pid) && !(await call('sandbox_list')).sandboxes.length, 'the creation to stop');
    expect(await leftovers(p.dir)).toEqual([]);
  });
});
