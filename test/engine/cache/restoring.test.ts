import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { COPY, engineRig, filesIn } from '../../rigs/engine';

it('restores modes, links and empty folders', async () => {
  const cmds = ['mkdir -p out/empty; cd out; cp ../in run; cp run own; chmod 755 run; chmod 600 own; ln -s gone link'];
  const p = engineRig({ a: { ...COPY, cmds } });
  const mode = (file: string) => fs.statSync(p.at(file)).mode & 0o777;
  await p.run(['a']);
  const swapKinds = () => {
    for (const name of ['empty', 'link', 'own']) p.remove(`out/${name}`);
    for (const name of ['empty', 'link/file', 'own/file']) p.write(`out/${name}`, '');
    fs.chmodSync(p.at('out/run'), 0o644);
  };
  for (const damage of [() => p.remove('out'), swapKinds]) {
    damage();
    expect(await p.ran(['a'])).toEqual([]);
    expect([mode('out/run'), mode('out/own'), p.read('out/own')]).toEqual([0o755, 0o600, 'one']);
    expect([fs.readlinkSync(p.at('out/link')), fs.readdirSync(p.at('out/empty'))]).toEqual(['gone', []]);
  }
});

it('moves an edited output to the trash, says where, and leaves what was added', async () => {
  const p = engineRig({ a: { ...COPY, cmds: ['mkdir -p out; cp in out/a; cp in out/b'] } });
  await p.run(['a']);
  p.write('out/a', 'edited');
  p.write('out/notes', 'added');
  p.remove('out/b');
  const { notes } = await p.last(['a']);
  expect(filesIn(p.at('out')).map(p.read)).toEqual(['one', 'one', 'added']);
  const trash = path.join(p.home, 'trash');
  expect(filesIn(trash).map(p.read)).toEqual(['edited']);
  expect(notes.join()).toContain(path.join(trash, fs.readdirSync(trash).join()));
});

it("never takes a user's file that sat through runs for its own", async () => {
  const p = engineRig({ a: { ...COPY, cmds: ['mkdir -p out; cp in out/a'] } });
  await p.run(['a']);
  p.write('out/notes', 'mine');
  for (const text of ['two', 'three', 'one']) {
    p.write('in', text);
    await p.run(['a']);
  }
  expect([p.read('out/a'), p.read('out/notes')]).toEqual(['one', 'mine']);
  await p.clean();
  expect([p.exists('out'), p.trashed()]).toEqual([false, ['mine']]);
});

it('caches a link that the task makes, and nothing behind one that it finds in place of its output', async () => {
  const makes = { src: ['in'], generates: ['link'], cmds: ['ln -sf in link'] };
  const p = engineRig({ makes, finds: { ...COPY, cmds: ['cp in out/a'] } }, { 'real/a': '' });
  fs.symlinkSync('real', p.at('out'));
  await p.run(['makes', 'finds']);
  p.remove('real/a');
  expect([await p.ran(['makes', 'finds']), p.read('real/a')]).toEqual([['finds'], 'one']);
  expect((await p.last(['finds'])).reason).toContain('out is a symbolic link');
});

it('returns to an earlier state without using the trash, and runs again after clean', async () => {
  const p = engineRig({ a: COPY });
  await p.run(['a']);
  p.write('in', 'two');
  await p.run(['a']);
  p.write('in', 'one');
  expect([await p.ran(['a']), p.read('out'), p.exists(path.join(p.home, 'trash'))]).toEqual([[], 'one', false]);
  await p.clean();
  expect(await p.ran(['a'])).toEqual(['a']);
});

it('keeps up with two tasks that write one path in turn', async () => {
  const b = { deps: ['a'], src: ['suffix'], generates: ['out'], cmds: ['cat suffix >> out'] };
  const c = { deps: ['b'], src: ['suffix'], generates: ['final'], cmds: ['cp out final'] };
  const p = engineRig({ a: COPY, b, c }, { suffix: '!' });
  await p.run(['c']);
  expect([await p.ran(['c']), p.read('out')]).toEqual([[], 'one!']);
  p.write('suffix', '?');
  expect([await p.ran(['c']), p.read('final')]).toEqual([['b', 'c'], 'one?']);
  p.write('in', 'two');
  expect([await p.ran(['c']), p.read('final')]).toEqual([['a', 'b', 'c'], 'two?']);
  expect([await p.ran(['a']), p.read('out')]).toEqual([[], 'two']);
});

it("does not bring back an unrelated task's old files from a folder that both write", async () => {
  const task = (name: string) => ({ src: [name], generates: ['out'], cmds: [`mkdir -p out; cp ${name} out`] });
  const p = engineRig({ a: task('a'), b: task('b') }, { a: 'old', b: 'b' });
  await p.run(['a']);
  await p.run(['b']);
  p.write('a', 'new');
  await p.run(['a']);
  p.remove('out/b');
  expect(await p.ran(['b'])).toEqual([]);
  expect([p.read('out/a'), p.read('out/b')]).toEqual(['new', 'b']);
});

it('restores a task that has its outputs from the one it extends', async () => {
  const p = engineRig({ base: COPY, a: { extend: 'base' } });
  await p.run(['a']);
  p.remove('out');
  expect([await p.ran(['a']), p.read('out')]).toEqual([[], 'one']);
});

it('touches nothing when a blob is damaged', async () => {
  const p = engineRig({
    a: { ...COPY, cmds: ['test ! -e stop && rm -rf out && mkdir -p out/$(cat in) && cp in out/$(cat in)'] },
  });
  await p.run(['a']);
  for (const blob of filesIn(path.join(p.home, 'cache/blobs'))) p.write(blob, 'bad');
  p.write('in', 'two');
  await p.run(['a']);
  p.write('in', 'one');
  p.write('stop', '');
  await p.start(['a']).ended;
  expect([fs.readdirSync(p.at('out')), p.read('out/two/in')]).toEqual([['two'], 'two']);
});

it("takes what a dead process had staged for nobody's, and removes it", async () => {
  const p = engineRig({
    a: { ...COPY, generates: ['out', '*.txt'], cmds: ['mkdir -p out; cp in out/a; cp in a.txt'] },
  });
  await p.run(['a']);
  const staged = ['out/.swage-1-0_1.tmp/half', '.swage-1-0_2.tmp'];
  for (const file of staged) p.write(file, '');
  p.remove('out/a');
  expect([await p.ran(['a']), staged.filter(p.exists), p.trashed()]).toEqual([[], [], []]);
});

it("finds the checkout's path across two pieces of a large file", async () => {
  const p = engineRig({ a: { ...COPY, cmds: [`head -c ${2 ** 20 - 3} /dev/zero > out; pwd >> out`] } });
  expect((await p.last(['a'])).notes.join()).toContain("out holds this checkout's path");
});
