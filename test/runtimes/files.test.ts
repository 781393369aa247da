import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { describeContainers } from '../rigs/contract';
import { volumesOf } from '../rigs/docker';
import { project } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
async function succeed(p: ReturnType<typeof project>, name = 'a') {
  const { code, output } = await p.swage([name]);
  expect(code, output).toBe(0);
}

describeContainers('files of a task', ({ project, gate }) => {
  const task = (fields: object, files = {}) =>
    project({ 'swage.yaml': { tasks: { a: { image, ...fields } } }, ...files });

  it('are its sources and nothing else, as they are now', async () => {
    const p = task(
      {
        src: ['src', '!src/skip', 'lib/src'],
        generates: ['seen'],
        cmds: ['rm -f seen; s=$(find . -type f | sort | xargs grep -H .); echo "$s" > seen'],
      },
      { 'src/a': 'one', 'src/b': 'two', 'src/skip': 'x', 'lib/src/a': 'lib', other: 'x' },
    );
    await succeed(p);
    expect(p.read('seen')).toBe('./lib/src/a:lib\n./src/a:one\n./src/b:two\n');
    p.write('src/a', 'new');
    p.remove('src/b');
    await succeed(p);
    expect(p.read('seen')).toBe('./lib/src/a:lib\n./src/a:new\n');
  });

  it('come back as what they are, whatever their names, and only when declared', async () => {
    const cmds = [
      'mkdir -p bin out.d/empty',
      "printf '\\377\\0' > bin/app; chmod +x bin/app",
      'ln -s ../bin/app out.d/link',
      'touch "out.d/ü x" stray',
    ];
    const p = task({ generates: ['bin/app', 'out.d'], cmds });
    await succeed(p);
    const at = (file: string) => path.join(p.dir, file);
    expect([...fs.readFileSync(at('bin/app'))]).toEqual([255, 0]);
    expect(fs.statSync(at('bin/app')).mode & 0o100).toBe(0o100);
    expect(fs.readdirSync(at('out.d')).sort()).toEqual(['empty', 'link', 'ü x']);
    expect([fs.readlinkSync(at('out.d/link')), p.exists('stray')]).toEqual(['../bin/app', false]);
    expect(await p.leftovers()).toEqual([]);
  });

  it('can be removed as a folder and replaced by renaming', async () => {
    const cmds = ['rm -rf dist; mkdir dist; touch dist/$(cat name)', 'cat lock name > next; mv next lock'];
    const p = task({ src: ['name', 'lock'], generates: ['dist', 'lock'], cmds }, { name: 'a', lock: '' });
    await succeed(p);
    p.write('name', 'b');
    await succeed(p);
    expect([fs.readdirSync(path.join(p.dir, 'dist')), p.read('lock')]).toEqual([['b'], 'ab']);
  });

  it('pass between host and container tasks in both directions', async () => {
    const step = (name: string, from: string, more: object) => ({
      generates: [name],
      cmds: [`{ cat ${from}; echo ${name}; } > ${name}`],
      ...more,
    });
    const tasks = {
      a: step('a', 'in', { src: ['in'] }),
      b: step('b', 'a', { image, deps: ['a'] }),
      c: step('c', 'in b', { image, deps: ['b'] }),
      d: step('d', 'c', { deps: ['c'] }),
    };
    const p = project({ 'swage.yaml': { tasks }, in: 'in\n' });
    await succeed(p, 'd');
    expect(p.read('d')).toBe('in\nin\na\nb\nc\nd\n');
  });

  it('stay on the engine with `export: false`, where a dependent sees them', async () => {
    const a = { image, generates: [{ path: 'kept', export: false }], cmds: ['mkdir -p kept; echo x > kept/f'] };
    const b = { image, deps: ['a'], generates: ['out'], cmds: ['cp kept/f out'] };
    const p = project({ 'swage.yaml': { tasks: { a, b } } }, { claims: 1 });
    await succeed(p, 'b');
    expect([p.read('out'), p.exists('kept/f')]).toEqual(['x\n', false]);
    const { stdout } = await p.swage(['shell', 'a', '--', 'sh', '-c', 'rm kept/f 2>/dev/null; cat kept/f']);
    expect(stdout).toBe('x\n');
  });

  it('come back from a failed task only with `export: always`', async () => {
    const p = task({ generates: ['out', { path: 'report', export: 'always' }], cmds: ['touch out report; exit 1'] });
    expect((await p.swage(['a'])).code).toBe(1);
    expect([p.exists('out'), p.exists('report'), await p.leftovers()]).toEqual([false, true, []]);
  });

  it('are named as written when an edit is kept, or the image cannot be pulled', async () => {
    const held = gate();
    const files = { '.env': 'DOT=marker', marker: 'old' };
    const paths = { src: ['${DOT}'], generates: ['${DOT}'] };
    const p = task({ ...paths, ...held.fields, cmds: ['echo task | tee m*r', held.hold] }, files);
    const run = p.start(['a']);
    await held.reached();
    p.write('marker', 'edited');
    await held.release();
    const [kept, pulled] = [await run.done, await task({ image: 'absent:${DOT}', cmds: ['true'] }, files).swage(['a'])];
    const said = [kept, pulled].map(({ stdout, stderr }) => stdout + stderr).join('');
    expect(said).toMatch(/kept your \$\{DOT\}.*cannot pull the image absent:\$\{DOT\}/s);
    expect(said).not.toContain('marker');
  });

  it('never replace an edit that was made to a lock file meanwhile', async () => {
    const held = gate();
    const fields = { src: ['lock'], generates: ['lock'], ...held.fields, cmds: ['echo task > lock', held.hold] };
    const p = task(fields, { lock: 'old' });
    const run = p.start(['a']);
    await held.reached();
    p.write('lock', 'edited');
    await held.release();
    await run.done;
    expect(p.read('lock')).toBe('edited');
  });

  it.each(['uid1000', 'shell-only'])('are usable in the image %s, and end up owned by the user', async (name) => {
    const p = task(
      { image: name, src: ['src'], generates: ['out'], cmds: ['read x < src/in; echo $x > src/new; echo $x > out'] },
      { 'src/in': 'x\n' },
    );
    fs.chmodSync(path.join(p.dir, 'src/in'), 0o600);
    await succeed(p);
    expect([p.read('out'), fs.statSync(path.join(p.dir, 'out')).uid]).toEqual(['x\n', process.getuid()]);
  });
});

describeWith('docker', 'files of a Docker task', () => {
  const task = (fields: object, files = {}) =>
    project({ 'swage.yaml': { tasks: { a: { image, ...fields } } }, ...files });

  it('are written through a mount, unless it is read-only', async () => {
    const p = task(
      { mounts: ['made:/rw', 'fixed:/ro:ro'], cmds: ['cp /ro/f /rw/f', '! touch /ro/g'] },
      { 'fixed/f': 'x' },
    );
    await succeed(p);
    expect([p.read('made/f'), p.exists('fixed/g')]).toEqual(['x', false]);
  });

  it('leave the engine on clean', async () => {
    const p = task({ generates: ['out'], cmds: ['touch out'] });
    await succeed(p);
    expect(await volumesOf(p.dir)).not.toEqual([]);
    await p.swage(['clean']);
    expect([await volumesOf(p.dir), p.exists('out')]).toEqual([[], false]);
  });
});
