import { execSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { containersOf, docker, ENGINE, idleContainersOf, remoteEngine, volumesOf } from '../rigs/docker';
import { gate, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

/** Prints all that a task can tell of the tree, but for times. */
const LOOK = `find deps | sort | while read -r p; do stat -c '%n %F %a %u' "$p"; [ ! -f "$p" ] || cat "$p"; done`;
const FILES = Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`deps/m${i % 5}/f${i}`, `file ${i}\n`]));

/** `deps` is the output of a task that leaves it as it is. A task runs `script`, and `look` shows what it saw before. */
function sharing({ fields = {}, options = {}, settings = {} } = {}) {
  const task = (name: string) => ({
    image: 'busybox',
    deps: ['install'],
    src: [`${name}.sh`],
    generates: [`${name}.out`],
    cmds: [`(${LOOK}) > ${name}.out`, `. ./${name}.sh`],
    ...fields,
  });
  const install = { src: ['lock'], generates: ['deps'], cmds: ['true'] };
  const p = project(
    { 'swage.yaml': { tasks: { install, a: task('a'), b: task('b') } }, lock: '1', 'a.sh': '', 'b.sh': '', ...FILES },
    options,
  );
  p.write(path.join(p.home, 'settings.yaml'), { shareFromFiles: 10, ...settings });
  let serial = 0;
  function start(name: string, script = 'true', ...flags: string[]) {
    p.write(`${name}.sh`, `${script}\n# ${serial++}`);
    return p.start([name, '--verbose', ...flags]);
  }
  async function run(name: string, script?: string, ...flags: string[]) {
    const { code, output } = await start(name, script, ...flags).done;
    expect(code, output).toBe(0);
    return { output, seen: p.read(`${name}.out`) };
  }
  function onHost(): string {
    const names = ['', ...fs.readdirSync(path.join(p.dir, 'deps'), { recursive: true })];
    const lines = names.map((name) => path.join('deps', name)).sort();
    return lines
      .map((name) => {
        const stats = fs.lstatSync(path.join(p.dir, name));
        const kind = stats.isDirectory() ? 'directory' : 'regular file';
        return `${name} ${kind} ${(stats.mode & 0o777).toString(8)} ${stats.uid}\n${stats.isFile() ? p.read(name) : ''}`;
      })
      .join('');
  }
  const filters = ['swage.dev/kind=shared', `swage.dev/workspace-path=${p.dir}`].map(
    (each) => `--filter=label=${each}`,
  );
  const layers = async () => (await docker('volume', 'ls', '-q', ...filters)).sort();
  const records = () => {
    const [id] = fs.readdirSync(path.join(p.home, 'workspaces'));
    return path.join(p.home, 'workspaces', id, 'volumes');
  };
  /** After a run that printed its `hostname`, whose own container is idle too until it is gone. */
  function warm({ output }: { output: string }): Promise<string> {
    const find = async () => (await idleContainersOf(p.dir, 'running')).find((id) => !output.includes(id));
    return until(find, 'a warm container');
  }
  return { ...p, start, run, onHost, layers, records, warm };
}

describeWith('docker', "a dep's large output on Docker", () => {
  it('is sent once for all tasks and sandboxes, and goes with clean', async () => {
    const p = sharing();
    const stamp = 'stat -c "stamp %i %z" deps/m0/f0';
    const [a, b] = [await p.run('a', stamp), await p.run('b', stamp)];
    expect([a.seen, b.seen]).toEqual([p.onHost(), p.onHost()]);
    const [ofA, ofB] = [a, b].map(({ output }) => /stamp \d+ .*/.exec(output)[0]);
    expect(ofB).toBe(ofA);
    const volumes = await volumesOf(p.dir);
    const sandbox = await p.swage(['shell', 'a', '--sandbox', '--', 'sh', '-c', `${LOOK}; rm -r deps`]);
    expect([sandbox.stdout, await volumesOf(p.dir)]).toEqual([p.onHost(), volumes]);
    expect(await p.layers()).toHaveLength(1);

    await p.swage(['clean', 'a']);
    expect(await p.layers()).toHaveLength(1);
    await p.swage(['clean', 'install']);
    expect(await p.layers()).toEqual([]);
    await p.swage(['clean', 'b']);
    expect([await volumesOf(p.dir), await idleContainersOf(p.dir)]).toEqual([[], []]);
  });

  it('shows two tasks that write to it nothing of each other', async () => {
    const held = gate();
    const p = sharing({ fields: { mounts: [held.mount] } });
    const before = p.onHost();
    const writing = p.start(
      'a',
      `echo a > deps/m0/f0; echo a > deps/new; rm -r deps/m1; ${held.hold}; grep -x a deps/m0/f0`,
    );
    await held.reached();
    expect((await p.run('b', 'echo b > deps/m0/f0')).seen).toBe(before);
    held.release();
    expect([(await writing.done).code, p.onHost()]).toEqual([0, before]);
  });

  it('is whole again in the next run, whatever a task did to it', async () => {
    const p = sharing();
    const deeds = [
      'mkdir -p deps/.cache/x; echo 1 > deps/.cache/x/y; ln -s nowhere "deps/a b"',
      'echo x >> deps/m0/f0',
      'rm -r deps; mkdir deps',
      'mv deps/m0 t; mv deps/m1 deps/m0; mv t deps/m1',
      'mv deps moved; ln -s moved deps',
      'chmod 700 deps',
      'true',
    ];
    for (const deed of deeds) expect((await p.run('a', deed)).seen, `before ${deed}`).toBe(p.onHost());
    expect(await volumesOf(p.dir)).toHaveLength(4);
  });

  it('is whole again after a run that was stopped', async () => {
    const held = gate();
    const p = sharing({ fields: { mounts: [held.mount] } });
    const stopped = p.start('a', `rm deps/m0/f0; ${held.hold}`, '--no-daemon');
    await held.reached();
    stopped.child.kill('SIGKILL');
    await stopped.done;
    expect((await p.run('a')).seen).toBe(p.onHost());
  });

  it('follows the host by its differences, and keeps few contents', async () => {
    const p = sharing();
    const stamp = 'stat -c "stamp %i %z" deps/m3/f3';
    const first = await p.run('a', stamp);
    p.write('deps/m0/f0', 'edited\n');
    p.remove('deps/m1');
    p.remove('deps/m2/f2');
    p.write('deps/m2/f2/inner', 'was a file\n');
    const { seen, output } = await p.run('a', stamp);
    expect(seen).toBe(p.onHost());
    expect(output).toContain(/stamp \d.*/.exec(first.output)[0]);
    for (const text of ['two\n', 'three\n', 'four\n']) {
      for (const name of Object.keys(FILES).filter((each) => !each.endsWith('/f2'))) p.write(name, text);
      expect((await p.run('a')).seen).toBe(p.onHost());
    }
    expect([(await p.layers()).length, (await volumesOf(p.dir)).length]).toEqual([2, 5]);
  });

  it('is never taken from a copy that is half made, or that was removed', async () => {
    const p = sharing();
    await p.run('a', 'true', '--no-daemon');
    const [half] = await p.layers();
    await docker('run', '--rm', '-v', `${half}:/v`, 'busybox', 'rm', '-r', `/v${p.dir}/deps/m0`);
    fs.rmSync(path.join(p.records(), `${half}.json`));
    expect((await p.run('a', 'true', '--no-daemon')).seen).toBe(p.onHost());
    const [whole, ...others] = await p.layers();
    expect([whole === half, others]).toEqual([false, []]);
    await docker('volume', 'rm', whole);
    expect((await p.run('a', 'true', '--no-daemon')).seen).toBe(p.onHost());
  });

  it('expires, and takes the place of the copy that a task had', async () => {
    const p = sharing({ settings: { shareFromFiles: 1000 } });
    await p.run('a', 'true', '--no-daemon');
    const [copy] = await volumesOf(p.dir);
    p.write(path.join(p.home, 'settings.yaml'), { shareFromFiles: 10 });
    await p.run('a', 'true', '--no-daemon');
    expect(await volumesOf(p.dir)).not.toContain(copy);
    p.write(path.join(p.home, 'settings.yaml'), { volumeIdle: '1ms' });
    await p.swage(['down', '--no-daemon']);
    expect([await volumesOf(p.dir), fs.readdirSync(p.records())]).toEqual([[], []]);
  });

  it('gives a rerun a container that was started ahead and never used', async () => {
    const p = sharing();
    const litter = 'hostname; echo 1 > /tmp/left; echo 1 > /dev/shm/left; echo 1 > left; sleep 1000 &';
    const id = await p.warm(await p.run('a', litter));
    expect(JSON.stringify(await p.json(['ps']))).not.toContain('swage-a-');
    const isFresh = `[ $(hostname) = ${id} ] && [ -z "$(ls /tmp/left /dev/shm/left left)" ] && ! pidof sleep`;
    const second = await p.run('a', `hostname; ${isFresh}`);
    expect(await containersOf(p.dir)).toEqual([]);

    await docker('stop', await p.warm(second));
    const third = await p.run('a', 'hostname');
    expect(third.seen).toBe(p.onHost());
    await p.warm(third);
    await p.swage(['daemon', 'stop']);
    await until(async () => !(await idleContainersOf(p.dir)).length, 'the warm container to go');
  });

  it('is shared on a remote engine, and under any path', async () => {
    const folder = `a, b${ENGINE.isPodman ? '' : ':'} "c" \\ $d`;
    const p = sharing({ options: { folder, env: { DOCKER_HOST: await remoteEngine() } } });
    await p.run('a', 'mkdir deps/.cache');
    expect([(await p.run('a')).seen, (await volumesOf(p.dir)).length]).toEqual([p.onHost(), 4]);
  });

  it('arrives with its links, modes and odd names, also in several streams', async () => {
    const p = sharing({ fields: { cmds: ['. ./a.sh > a.out'] } });
    const deep = `deps/${'d'.repeat(200)}/${'é'.repeat(100)}`;
    for (let index = 0; index < 4100; index++) p.write(`deps/many/${index % 7}/${index}`, `${index}`);
    p.write(`${deep}/large`, randomBytes(700_000).toString('hex'));
    p.write('deps/empty', '');
    fs.writeFileSync(Buffer.concat([Buffer.from(`${p.dir}/deps/`), Buffer.from([0xff])]), 'raw');
    fs.symlinkSync(`../${deep}/large`, `${p.dir}/deps/link`);
    fs.chmodSync(`${p.dir}/deps/m0/f0`, 0o751);
    const script = `export LC_ALL=C; { find deps -type f -exec md5sum {} +; find deps -exec stat -c '%n %f' {} +; readlink deps/link; } | sort | md5sum`;
    const { seen } = await p.run('a', script);
    expect([seen, (await p.layers()).length]).toEqual([execSync(script, { cwd: p.dir, encoding: 'utf8' }), 1]);
  });

  it('is shared with an image that has nothing but a shell', async () => {
    const cmds = ['read -r line < deps/m0/f0; echo $line > a.out; echo x > deps/m0/f0'];
    const p = sharing({ fields: { image: 'shell-only', cmds } });
    expect([(await p.run('a')).seen, (await p.run('a')).seen]).toEqual(['file 0\n', 'file 0\n']);
    expect(await p.layers()).toHaveLength(1);
  });

  it('is copied where the engine mounts no overlay', async () => {
    const host = await remoteEngine((request) => request.replace('"type":"overlay"', '"type":"missing"'));
    const p = sharing({ options: { env: { DOCKER_HOST: host } } });
    const { seen, output } = await p.run('a');
    expect([seen, (await volumesOf(p.dir)).length]).toEqual([p.onHost(), 1]);
    expect(output).not.toContain('of deps');
  });
});
