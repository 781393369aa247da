import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { namespace, podGate, REDIS } from '../rigs/cluster';
import { phasesOf, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { team, textOf, workerOf } from './rig';

const git = (cwd: string, ...args: string[]) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], {
    cwd,
    encoding: 'utf8',
  }).trim();

const filesIn = (folder: string) =>
  fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .flatMap((entry) => (entry.isFile() ? path.join(entry.parentPath, entry.name) : []));

describeWith('cluster', 'a remote run', () => {
  it('outlives its starter, and a viewer follows it and can do no more', async () => {
    const { ns, member, emptied } = await team();
    const held = podGate(ns);
    const files = {
      'swage.yaml': {
        services: { db: REDIS },
        tasks: {
          test: {
            image: 'redis:7',
            needs: ['db'],
            generates: ['out'],
            cmds: ['redis-cli -h db ping', held.hold, 'echo done | tee out'],
          },
        },
      },
    };
    const [starter, viewer] = [await member(files), await member(files, { name: 'viewer', role: 'swage-viewer' })];
    git(starter.dir, 'init', '-q');
    git(starter.dir, 'add', '.');
    git(starter.dir, 'commit', '-qm', 'first');
    const started = starter.start(['test', '--remote', '--env', 'team', '--no-daemon']);
    await started.waitFor('PONG');
    started.child.kill('SIGKILL');

    const { runs } = JSON.parse((await viewer.ask('runs', '--remote', '--json')).stdout);
    const remote = {
      user: `system:serviceaccount:${ns.name}:user`,
      commit: git(starter.dir, 'rev-parse', 'HEAD'),
      isDirty: false,
    };
    expect(runs).toMatchObject([{ phase: 'running', title: 'test', remote }]);
    const [{ id }] = runs;
    const following = viewer.start(['logs', '-f', id, '--env', 'team']);
    await following.waitFor('test | PONG');
    for (const [args, what] of [
      [['cancel', id], 'cancel runs'],
      [['shell', id], 'open shells'],
      [['test', '--remote'], 'start runs'],
    ] as const)
      expect(await viewer.ask(...args)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`you may not ${what}`),
      });

    await held.reached();
    const look = 'ls /var/run/secrets /swage/account 2>/dev/null; echo in the pod';
    expect((await starter.swage(['shell', id, '--env', 'team', '--', 'sh', '-c', look])).stdout).toBe('in the pod\n');
    const { spec } = await workerOf(ns, id);
    expect(
      spec.volumes.find(({ name }) => name === 'account').projected.sources[0].serviceAccountToken.expirationSeconds,
    ).toBe(600);

    await held.release();
    expect((await following.done).stdout).toBe('test | PONG\ntest | done\n');
    expect(starter.exists('out')).toBe(false);
    expect((await starter.ask('fetch', id)).stderr).toContain('Fetched test.');
    expect(starter.read('out')).toBe('done\n');
    expect(await viewer.show(id)).toMatchObject({ phase: 'succeeded' });
    await emptied();
  });

  it("shares results and sources, brings outputs back by the rules for the user's files, and keeps a secret", async () => {
    const { ns, store, member, emptied } = await team();
    const secret = `planted-${randomBytes(8).toString('hex')}`;
    const files = {
      'swage.yaml': {
        tasks: {
          build: {
            image: 'busybox',
            src: ['src'],
            generates: ['dist'],
            cmds: ['mkdir -p dist', 'cat src/a > dist/a', 'pwd > dist/path'],
          },
          // It declares nothing, as a task on the host need not.
          check: {
            deps: ['build'],
            envs: { WHO: '$WHO' },
            cmds: ['cat notes dist/a; echo $WHO ${UNUSED-none}; ls ignored .env other.txt || true'],
          },
          deploy: {
            image: 'busybox',
            deps: ['copy'],
            src: ['token.txt'],
            generates: ['leak'],
            secrets: [{ from: 'env:TOKEN', env: 'TOKEN' }],
            cmds: ['echo "is $TOKEN" | tee leak; cat token.txt'],
          },
          unused: { cmds: ['true'], secrets: [{ from: 'file:other.txt', env: 'OTHER' }] },
          copy: { image: 'busybox', src: ['token.txt'], generates: ['copied'], cmds: ['cat token.txt | tee copied'] },
          format: { image: 'busybox', src: ['ugly'], cmds: ['echo fair > ugly'] },
        },
      },
      'src/a': 'one\n',
      'src/large': randomBytes(2_500_000),
      notes: 'noted\n',
      ignored: '',
      ugly: '',
      '.gitignore': 'ignored\n',
      '.env': `TOKEN=${secret}\n`,
      'token.txt': secret,
      'other.txt': `${secret} of another task`,
    };
    const options = { environment: { hostImage: 'busybox' }, env: { WHO: 'someone', UNUSED: 'set' } };
    const first = await member(files, options);
    first.write('dist/a', 'my own work');
    first.write('.gitignore', 'ignored\ndist\n');
    const ran = await first.ask('check', 'deploy', 'format', '--remote');
    expect(ran.code, ran.output).toBe(0);
    expect(ran.stdout.match(/(?<=^check +\| ).*/gm)).toEqual([
      'noted',
      'one',
      'someone none',
      ...Array(3).fill(expect.stringContaining('No such file')),
    ]);
    expect(ran.stdout).toMatch(/deploy \| is \*+/);
    expect(ran.stderr).toMatch(/deploy: its outputs cannot be fetched: leak holds a secret/);
    expect(ran.stderr).toMatch(/build: its outputs hold the worker's path/);
    expect(ran.stderr).toContain('warning: the run changed ugly in its own copy');
    expect(first.read('dist/a')).toBe('one\n');
    expect(filesIn(path.join(first.home, 'trash')).map((file) => fs.readFileSync(file, 'utf8'))).toContain(
      'my own work',
    );

    const second = await member(files, { ...options, name: 'second' });
    await emptied();
    // With no room for its pod, the run's parcel stays to be looked at.
    await ns.kubectl('create', 'quota', 'full', '--hard=pods=0');
    await until(async () => JSON.parse(await ns.kubectl('get', 'quota', 'full', '-o', 'json')).status.used);
    const id = await second.detach('build');
    const parts = (await ns.get('secrets')).flatMap(({ data }) => Object.values<string>(data));
    expect(Buffer.byteLength(parts.join(''), 'base64')).toBeLessThan(files['src/large'].length);
    await until(async () => /exceeded quota/.test((await second.show(id)).tasks[0].activity));
    expect(await second.show(id)).toMatchObject({ phase: 'pending' });
    await second.swage(['daemon', 'stop']);
    await ns.kubectl('delete', 'quota', 'full');
    expect(phasesOf(await second.ended(id))).toEqual({ build: 'cached' });
    await emptied();
    expect(await second.ask('fetch', id, 'build')).toMatchObject({ code: 0 });
    expect(second.read('dist/a')).toBe('one\n');

    const texts = [
      ...(await ns.get('configmaps,events,pvc')).map(textOf),
      ...filesIn(store).map((file) => fs.readFileSync(file, 'latin1')),
      ran.output,
    ];
    expect(texts.filter((text) => text.includes('someone none'))).toHaveLength(2);
    expect(texts.filter((text) => text.includes(secret))).toEqual([]);
  });

  it('runs a task without outputs again when the team has run it with other inputs since', async () => {
    const { member } = await team();
    const p = await member({
      'swage.yaml': { tasks: { deploy: { image: 'busybox', src: ['version'], cmds: ['true'] } } },
    });
    const phases = [];
    for (const version of ['1', '2', '1', '1']) {
      p.write('version', version);
      phases.push(phasesOf(await p.run('deploy')).deploy);
    }
    expect(phases).toEqual(['succeeded', 'succeeded', 'succeeded', 'cached']);
  });

  it('takes a revision, and sources too large for its parcel, to a store that only root could write', async () => {
    const { member } = await team({ ns: namespace({ level: 'baseline' }), storeMode: 0o755 });
    const p = await member({
      'swage.yaml': {
        runner: 'team',
        tasks: { count: { image: 'busybox', src: ['large', 'name'], cmds: ['cat name; wc -c < large'] } },
      },
      large: randomBytes(17 * 2 ** 20),
      name: 'committed\n',
    });
    git(p.dir, 'init', '-q');
    git(p.dir, '-c', 'core.compression=0', 'add', '.');
    git(p.dir, 'commit', '-qm', 'first');
    p.write('name', 'edited\n');
    const { code, stdout, output } = await p.swage(['count', '--ref', 'HEAD']);
    expect({ code, stdout }, output).toEqual({ code: 0, stdout: `count | committed\ncount | ${17 * 2 ** 20}\n` });
    expect((await p.json(['runs', '--remote'])).runs).toMatchObject([
      { remote: { project: 'project', isDirty: false } },
    ]);
    expect((await p.swage(['logs', 'count', '--remote'])).stdout).toContain('committed');
  });
});
