import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { apiProxy } from '../rigs/api-proxy';
import { clusterProject, podGate, REDIS, succeed } from '../rigs/cluster';
import { until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
const INSTALL = `rm -rf mods; mkdir -p mods/a/deep mods/b mods/c mods/empty
for f in a/one a/deep/two b/three c/four 'odd name*'; do echo "$f" > "mods/$f"; done
cp lock mods/version; ln -s a/one mods/link; chmod +x mods/b/three`;
const install = { src: ['lock'], generates: ['mods'], cmds: [INSTALL] };
/** Everything about the files that a task can see, but their times. */
const LOOK = `echo $(find . /tmp/x* /dev/shm/* 2>/dev/null | sort | while read -r f; do stat -c '%A %N' "$f"; [ ! -f "$f" ] || cat "$f"; done)`;
const STAMP = 'stat -c "%i %z" mods/c/four';

function sharing(tasks: object, files = {}) {
  const p = clusterProject({ 'swage.yaml': { tasks: { install, ...tasks } }, lock: 'v1', ...files });
  const settle = (more = {}) => p.write(path.join(p.home, 'settings.yaml'), { shareFromFiles: 3, ...more });
  settle();
  return { ...p, settle };
}

const user = (cmds: string[], more = {}) => ({ image, deps: ['install'], cache: 'none', cmds, ...more });

describeWith('cluster', "tasks that take turns with a dep's large output", () => {
  it('see what a fresh pod shows, whatever the last one did, and are sent only what it spoilt', async () => {
    const spoil = [
      'cp -p mods/a/one /tmp/x; echo A/ONE > mods/a/one; touch -r /tmp/x mods/a/one; chmod -x mods/b/three',
      'mv mods/a/deep mods/moved; ln -s ../c mods/a/deep; rm mods/link; mkdir mods/link; rmdir mods/empty',
      'mkdir -p mods/.cache/x; touch mods/.cache/x/y stray /dev/shm/x; chmod 500 mods/.cache/x mods/b',
      'setsid tail -f /dev/null >/dev/null 2>&1 &',
    ];
    const variables = `echo $(env | grep -v ^HOSTNAME= | sort) $(cat /proc/1/environ /.swage/exports | grep -c hidde[n]) $(pidof tail)`;
    const p = sharing(
      {
        a: user(['hostname', STAMP, ...spoil], { src: ['a.txt'], envs: { MINE: 'hidden', PATH: '/bin:/a' } }),
        b: user(['hostname', STAMP, LOOK, variables], { src: ['b.txt'], envs: { B: "it's $$(x)" } }),
      },
      { 'a.txt': 'a', 'b.txt': 'b' },
    );
    const fresh = (await succeed(p, 'b', '--no-daemon')).slice(2);
    expect(fresh[0]).toContain('./mods/a/deep/two a/deep/two');
    const ofA = await succeed(p, 'a');
    expect(await succeed(p, 'b')).toEqual([...ofA, ...fresh]);
    expect(await succeed(p, 'b')).toEqual([...ofA, ...fresh]);
    expect(p.read('mods/a/one')).toBe('a/one\n');
  });

  it('follow changes to it on the host, and get it from the pod that made it', async () => {
    const p = sharing({
      install: { ...install, image, cmds: [`[ -e mods ] || { ${INSTALL}; }; cp lock mods/version`, 'hostname', STAMP] },
      a: user(['hostname', STAMP, 'echo $(cat mods/version) $(ls mods/b) $(stat -c %a mods/a/one)']),
    });
    const [pod, stamp, ...first] = await succeed(p, 'a');
    expect(first).toEqual([pod, stamp, 'v1 three 644']);
    p.write('lock', 'v2');
    expect(await succeed(p, 'a')).toEqual([pod, stamp, pod, stamp, 'v2 three 644']);

    p.define({ tasks: { install: { ...install, cmds: ['true'] }, a: user(['hostname', STAMP, LOOK]) } });
    p.remove('mods/a');
    p.write('mods/a', 'a file now');
    p.write('mods/b/new', 'new');
    fs.chmodSync(path.join(p.dir, 'mods/version'), 0o755);
    expect(await succeed(p, 'a')).toEqual([pod, stamp, (await succeed(p, 'a', '--no-daemon'))[2]]);
  });

  it('have a pod each when they run at once, and are listed and entered as themselves', async () => {
    const p = sharing({}, { 'sub/swage.yaml': {} });
    const held = podGate(p.ns);
    p.write('sub/swage.yaml', {
      references: { root: '..' },
      tasks: { b: user(['echo b > ../mods/version', held.hold], { deps: ['root:install'], envs: { WHO: 'b' } }) },
    });
    p.define({ references: { sub: 'sub' }, tasks: { install, a: user(['hostname', 'cat mods/version']) } });
    const [first] = await succeed(p, 'a');
    const run = p.start(['sub:b']);
    expect(await held.reached()).toBe(first);
    expect((await p.json(['ps'])).workloads).toMatchObject([{ name: 'sub:b', lifetime: 'run' }]);
    const { stdout } = await p.swage(['shell', 'sub:b', '--', 'sh', '-c', 'echo $WHO $PWD']);
    expect(stdout).toBe(`b ${p.dir}/sub\n`);
    const [second, version] = await succeed(p, 'a');
    expect([second === first, version]).toEqual([false, 'v1']);
    await held.release();
    expect((await run.done).code).toBe(0);
  });

  it('each know the addresses of their own needs, and of no others', async () => {
    const p = sharing({});
    const look = ['hostname', 'echo $(grep -c "my_db\\|forged" /etc/hosts)'];
    const needs = [{ service: 'db', name: 'my_db' }];
    const b = user([...look, 'echo PING | nc my_db 6379 | head -c 5', 'echo 127.0.0.1 forged >> /etc/hosts'], {
      needs,
    });
    p.define({ services: { db: REDIS }, tasks: { install, a: user(look), b } });
    const [pod] = await succeed(p, 'a');
    const ofB = async () => (await p.swage(['b'])).stdout.match(/(?<=^b +\| ).*/gm);
    expect(await ofB()).toEqual([pod, '1', '+PONG']);
    expect(await ofB()).toEqual([pod, '1', '+PONG']);
    expect(await succeed(p, 'a')).toEqual([pod, '0']);
  });

  it('do not if one has a secret or a network limit, or has left what cannot be undone', async () => {
    const p = sharing({
      a: user(['hostname', 'cat mods/version']),
      secret: user(['hostname'], { secrets: [{ from: 'env:PATH', env: 'S' }] }),
      limited: user(['hostname'], { network: 'none' }),
      locks: user(['hostname', 'chmod 0 mods/a']),
    });
    const [first] = await succeed(p, 'a');
    expect(await succeed(p, 'secret')).not.toEqual([first]);
    const limited = p.start(['limited']);
    await until(async () => (await p.ns.get('networkpolicies')).length);
    await succeed(p, 'cancel', (await p.json(['runs'])).runs[0].id);
    await limited.done;
    expect(await succeed(p, 'locks')).toEqual([first]);
    const [second, version] = await succeed(p, 'a');
    expect([second === first, version]).toEqual([false, 'v1']);
  });

  it('never get one that has half arrived', async () => {
    const p = sharing({
      install: { ...install, cmds: [INSTALL, 'head -c 300000 /dev/urandom > mods/b/large'] },
      a: user([`echo $(find mods -type f | sort | xargs -I{} cat {} | wc -c)`]),
    });
    const { faults } = await apiProxy(p.ns);
    let seen = 0;
    faults.message = (command, [channel]) =>
      command.includes('seal-') && channel === 0 && ++seen === 3 ? 'cut' : undefined;
    expect([await succeed(p, 'a'), seen > 3]).toEqual([['300044'], true]);
  });

  it('lose it with `clean` of the dep, and after the idle time', async () => {
    const p = sharing({ a: user(['true']) });
    await succeed(p, 'a');
    expect(await p.ns.get('pods')).toHaveLength(1);
    await succeed(p, 'clean', 'install');
    expect(await p.ns.objects()).toEqual([]);
    p.settle({ warmPodIdle: '100ms' });
    await succeed(p, 'a');
    await until(async () => !(await p.ns.objects()).length);
  });

  it('each have a pod of their own if the Role does not let a pod be renamed', async () => {
    const p = sharing({ a: user(['hostname']), b: user(['hostname']) });
    const [{ rules }] = await p.ns.get('roles');
    const fewer = rules.filter(({ resources, verbs }) => !(resources.includes('pods') && verbs.includes('patch')));
    await p.ns.kubectl('patch', 'role', 'swage', '--type=merge', '-p', JSON.stringify({ rules: fewer }));
    const [a, b] = [await succeed(p, 'a'), await succeed(p, 'b')];
    expect(b).not.toEqual(a);
    expect(await succeed(p, 'a')).not.toEqual(b);
    expect(await succeed(p, 'b')).toEqual(b);
  });
});
