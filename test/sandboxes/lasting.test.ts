import fs from 'node:fs';
import { expect, test } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { SandboxFolder } from '../../daemon/engine/sandboxes/folder';
import { leaseMs } from '../../daemon/engine/sandboxes/sandbox';
import { describeContainers } from '../rigs/contract';
import { docker, volumesOf } from '../rigs/docker';
import { enforceOnWaitingPod, WAITING_POD } from '../rigs/network-policy';
import { project, until } from '../rigs/project';
import { sandboxClient } from '../rigs/sandboxes';

const image = 'busybox';
const web = {
  image,
  cmd: [
    'sh',
    '-c',
    'trap exit TERM; echo service >/site/index.html; echo service >/data/note; httpd -p 8080 -h /site; sleep 9999 & wait',
  ],
  ports: ['8080'],
  mounts: ['site:/site'],
  volumes: ['data:/data'],
  healthcheck: { cmd: 'wget -qO- http://127.0.0.1:8080' },
};

const runningOf = (dir: string, kind: string) =>
  docker('ps', '-q', '-f', `label=swage.dev/workspace-path=${dir}`, '-f', `label=swage.dev/kind=${kind}`);

describeContainers('a lasting sandbox', (on) => {
  test('keeps its files, services and network limit through kill -9, and gives back only what is applied', async () => {
    const p = on.project(
      {
        'swage.yaml': {
          services: { web },
          tasks: {
            build: { generates: ['dist'], cmds: ['mkdir -p dist; echo built >dist/out'] },
            work: {
              image,
              src: ['src'],
              deps: ['build'],
              needs: ['web'],
              mounts: ['notes'],
              network: 'none',
              podSpec: on.kind === 'cluster' ? WAITING_POD : undefined,
              envs: { GREETING: 'hello' },
              secrets: [{ from: 'env:TOKEN', env: 'TOKEN' }],
              cmds: ['true'],
            },
          },
        },
        '.gitignore': 'dist\n',
        'src/a.txt': 'a\n',
        'src/b.txt': 'b\n',
        'notes/n.txt': 'n\n',
        'site/index.html': 'mine\n',
      },
      { claims: 2 },
    );
    const creating = p.json(['sandbox', 'create', 'work', '--name', 'one'], { env: { TOKEN: 'planted-secret' } });
    if (on.kind === 'cluster') await enforceOnWaitingPod(p.ns, 'its pod');
    expect(await creating).toMatchObject({ state: 'running', services: [{ name: 'web', state: 'running' }] });
    const exec = (script: string, input?: string) =>
      p.swage(['sandbox', 'exec', 'one', '--', 'sh', '-c', script], { input });
    expect(
      await exec(
        'cat >src/a.txt; echo new >notes/n.txt; cat dist/out; echo x >dist/out; echo oh >&2; exit 3',
        'edited\n',
      ),
    ).toMatchObject({ code: 3, stdout: 'built\n', stderr: 'oh\n' });

    const killed = await sandboxClient(p, 'one');
    process.kill(killed.pid, 'SIGKILL');
    await killed.closed;
    expect(await p.swage(['down'])).toMatchObject({ code: 0 });
    expect((await exec('echo $GREETING $TOKEN; wget -qO- http://web:8080; cat src/a.txt')).output).toBe(
      'hello ***\nservice\nedited\n',
    );
    await exec('printf "%495s$TOKEN" >token');
    const { call, run } = await sandboxClient(p, 'one');
    expect(await call('read', { path: 'token', offset: 497, maxBytes: 5 })).toMatchObject({ content: '***', end: 502 });
    expect((await call('search', { pattern: 'p', path: 'token' })).matches[0].text.trim()).toBe('***');
    await run('rm token');
    expect([p.read('src/a.txt'), p.read('notes/n.txt'), p.read('site/index.html')]).toEqual(['a\n', 'n\n', 'mine\n']);
    if (on.kind === 'docker') {
      const names = '{{range $name, $_ := .NetworkSettings.Networks}}{{println $name}}{{end}}';
      const networks = await docker('inspect', '-f', names, ...(await runningOf(p.dir, 'sandbox')));
      expect(await docker('network', 'inspect', '-f', '{{.Internal}}', ...networks)).toEqual(['true']);
    } else expect(await p.ns.get('networkpolicies')).toHaveLength(1);

    expect((await p.swage(['sandbox', 'rm', 'one'])).stderr).toContain('has 2 unapplied changes');
    p.write('notes/n.txt', 'meanwhile\n');
    expect((await p.swage(['sandbox', 'apply', 'one'])).stderr).toContain(
      'notes/n.txt: it was changed in the workspace',
    );
    expect(p.read('src/a.txt')).toBe('a\n');
    expect((await p.json(['sandbox', 'apply', 'one', 'a.txt'], { cwd: 'src' })).applied).toEqual([
      { path: 'src/a.txt', before: 'file', after: 'file' },
    ]);
    expect([p.read('src/a.txt'), p.read('dist/out')]).toEqual(['edited\n', 'built\n']);
    expect((await p.swage(['sandbox', 'diff', 'one'])).stdout).toMatch(/^diff --git a\/notes\/n.txt .*\n-n\n\+new\n$/s);

    const { saved } = await p.json(['sandbox', 'rm', 'one', '--force']);
    expect(fs.readFileSync(saved, 'utf8')).toContain('+new');
    expect(await p.json(['sandbox', 'ls'])).toEqual({ sandboxes: [] });
    expect(await p.leftovers()).toEqual([]);
    // The shared copy of the dep's output is the checkout's.
    if (on.kind === 'docker') expect(await volumesOf(p.dir)).toEqual([expect.stringMatching(/^swage-dist-/)]);
    else await until(async () => !(await p.ns.get('pvc')).length, 'its claims to go');
  });

  test("serves an agent's calls, apart from another sandbox of the same host task", async () => {
    const p = on.project({
      'swage.yaml': {
        tasks: {
          work: { cmds: ['true'] },
          check: { envs: { WHO: "it's" }, cmds: ['echo $WHO', 'echo'] },
        },
      },
      'src/a.txt': 'one\ntwo\n',
      'src/b.txt': 'three\n',
    });
    expect((await p.swage(['sandbox', 'create', 'work', '--name', 'a'])).stderr).toContain('Name one with --image');
    const { call, run, watch } = await sandboxClient(p, 'a');
    const listed = await watch();
    await Promise.all(['a', 'b'].map((name) => call('create', { name, task: 'work', image })));
    await expect(call('create', { task: 'work', image })).rejects.toThrow('there is a sandbox "a" already');
    await until(() => listed().filter(({ state }) => state === 'running').length === 2, 'both to be listed');

    expect(await call('run', { script: 'cat; seq 10000 >&2; exit 4', input: 'in\n', maxBytes: 12 })).toMatchObject({
      exitCode: 4,
      output: expect.stringMatching(/^in\n1\n2\n\[.* left out\]\n10000\n$/),
    });

    // What is left in the background holds the output, and a file of its grows while that is saved.
    const logging =
      '(while :; do echo; usleep 1000; done >log) & echo $! >/tmp/logger; until [ -s log ]; do usleep 1000; done';
    expect(await call('run', { script: `${logging}; echo left; exit 5` })).toMatchObject({
      exitCode: 5,
      output: 'left\n',
    });
    await run('echo x >locked; chmod 0 locked');
    expect((await call('changes')).changes.map(({ path }) => path)).toEqual(['locked', 'log']);

    // Ending a command kills all of it, an orphan and a child without its variables too, and nothing else.
    expect(await call('run', { script: 'sleep 9999', timeout: '100ms' })).toMatchObject({ timedOut: true });
    const other = await sandboxClient(p, 'a');
    other.run('trap "" HUP TERM; (sleep 777 &); env -i sleep 777; :').catch(() => {});
    const deafOnes = async () => Number(await run('ps -o args | grep -c "^sleep 777"'));
    await until(async () => (await deafOnes()) === 2, 'those that ignore a hang-up to start');
    other.close();
    await until(async () => (await deafOnes()) === 0, 'them to be killed');
    expect(
      await run(
        'grep -q usleep /proc/$(cat /tmp/logger)/cmdline && kill $(cat /tmp/logger) && rm -f log locked; echo $?',
      ),
    ).toBe('0\n');

    expect(await call('runTask', { task: 'check', args: ['$x'] })).toMatchObject({
      exitCode: 0,
      output: "it's\n$x\n",
    });

    await call('write', { path: 'new/run me', content: 'echo ran', executable: true });
    expect(await run('"./run me"; touch other && rm other', { directory: 'new' })).toBe('ran\n');
    expect(await call('read', { path: 'src/a.txt', offset: 4 })).toMatchObject({ content: 'two\n', size: 8 });
    expect((await call('files', { depth: 2 })).entries).toContainEqual({
      path: 'new/run me',
      kind: 'executable',
      bytes: 8,
    });
    expect((await call('search', { pattern: '^T(w|h)', ignoreCase: true, fileName: 'a.*' })).matches).toEqual([
      { path: 'src/a.txt', line: 2, text: 'two' },
    ]);
    await expect(call('search', { pattern: '(' })).rejects.toThrow('not an extended regular expression');

    const edit = '--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n';
    const creation = (file: string) => `--- /dev/null\n+++ b/${file}\n@@ -0,0 +1 @@\n+x\n`;
    await run('ln -s /tmp out; ln -s .. up; ln -s src in');
    for (const path of ['../x', '/etc/hostname', 'out/x', 'up/x']) {
      await expect(call('read', { path })).rejects.toThrow('leads out');
      await expect(call('write', { path, content: '' })).rejects.toThrow('leads out');
    }
    await expect(call('files', { path: 'up' })).rejects.toThrow('leads out');
    await expect(call('search', { pattern: 'x', path: 'out' })).rejects.toThrow('leads out');
    await expect(call('patch', { patch: edit + creation('src/b.txt/x') })).rejects.toThrow('a file is in the way');
    await expect(call('patch', { patch: edit + creation('c') + creation('c/d') })).rejects.toThrow();
    expect(await run('cat src/a.txt; rm out up; ls -A')).toBe('one\ntwo\nin\nnew\nsrc\nswage.yaml\n');
    expect(await call('patch', { patch: edit + creation('in/c.txt') })).toEqual({ paths: ['src/a.txt', 'in/c.txt'] });

    expect((await call('changes')).changes.map(({ path }) => path)).toEqual([
      'in',
      'new/run me',
      'src/a.txt',
      'src/c.txt',
    ]);
    expect(await call('sides', { path: 'src/a.txt' })).toMatchObject({
      before: { content: 'one\ntwo\n' },
      after: { content: 'one\n2\n' },
    });
    expect(await call('changes', { name: 'b' })).toEqual({ changes: [] });

    await call('remove', { name: 'b' });
    if (on.kind === 'cluster') await p.ns.kubectl('delete', 'pods', '--all', '--grace-period=1');
    else await docker('kill', ...(await runningOf(p.dir, 'sandbox')));
    await until(() => listed().length === 1 && listed()[0].state === 'stopped', 'its end to be listed');
    await until(async () => (await run('true').catch(String)).includes('from outside'), 'commands to be refused');
    await call('apply');
    expect(p.read('in/c.txt')).toBe('x\n');
  });

  test('ends with its service when its time is over and no daemon runs, and its changes stay', async () => {
    const p = on.project({
      'swage.yaml': {
        services: { idle: { image, cmd: ['sh', '-c', 'trap exit TERM; sleep 9999 & wait'] } },
        tasks: { work: { image, needs: ['idle'], cmds: ['true'] } },
      },
    });
    await p.json(['--no-daemon', 'sandbox', 'create', 'work', '--name', 'brief']);
    const exec = (script: string) => p.swage(['--no-daemon', 'sandbox', 'exec', 'brief', '--', 'sh', '-c', script]);
    expect(await exec('echo kept >work.txt')).toMatchObject({ code: 0 });
    // A cluster would keep its ended Jobs for a while.
    for (const { metadata, spec } of on.kind === 'cluster' ? await p.ns.get('jobs') : []) {
      expect(spec.ttlSecondsAfterFinished).toBeGreaterThan(0);
      await p.ns.kubectl('patch', 'job', metadata.name, '-p', '{"spec":{"ttlSecondsAfterFinished":0}}');
    }
    // Its work is saved. The next use leases it for a second, and it does not matter whether that use gets to its end.
    const folder = SandboxFolder.of(addressOf(p.dir, p.env).stateFolder, 'brief');
    folder.save({ ...folder.record, idleMs: 1000 - leaseMs({ idleMs: 0 }) });
    fs.utimesSync(`${folder.path}/used`, new Date(), new Date(Date.now() + 3600_000));
    await exec('true');

    const running = async () =>
      on.kind === 'cluster'
        ? p.ns.objects()
        : [...(await runningOf(p.dir, 'sandbox')), ...(await runningOf(p.dir, 'service'))];
    await until(async () => !(await running()).length, 'the engine to end it');
    const listed = async () => (await p.json(['sandbox', 'ls'])).sandboxes;
    await until(async () => (await listed())[0].state === 'expired', 'it to be listed as expired');
    expect(await p.leftovers()).toEqual([]);
    await p.swage(['sandbox', 'apply', 'brief']);
    expect(p.read('work.txt')).toBe('kept\n');
    expect(await p.swage(['sandbox', 'rm', 'brief'])).toMatchObject({ code: 0 });
  });
});

test('a sandbox whose engine does not answer is unknown, and is not taken for gone', async () => {
  const p = project({ 'swage.yaml': { tasks: {} } });
  const host = `unix://${p.dir}/no-engine.sock`;
  SandboxFolder.of(addressOf(p.dir, p.env).stateFolder, 'far').claim({
    version: 1,
    id: 'sandbox-far',
    name: 'far',
    environment: { kind: 'docker', host },
    runtime: host,
    env: {},
    directory: p.dir,
    services: ['db'],
    idleMs: 1000,
    createdAt: 0,
  });
  expect((await p.json(['sandbox', 'ls'])).sandboxes).toMatchObject([
    { state: 'unknown', problem: expect.stringContaining('Docker'), services: [{ state: 'unknown' }] },
  ]);
  expect((await p.swage(['sandbox', 'rm', 'far'])).stderr).toContain('--force');
  expect((await p.json(['sandbox', 'rm', 'far', '--force'])).notes.join()).toContain('was not removed');
  expect(await p.json(['sandbox', 'ls'])).toEqual({ sandboxes: [] });
});
