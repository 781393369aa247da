import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { describeContainers, describeEverywhere } from '../rigs/contract';
import { filesIn } from '../rigs/engine';

describeEverywhere('a result', (on) => {
  it('holds the files that the task wrote, whatever the bytes of their names, and nothing else', async () => {
    const cmds = ['mkdir -p out; cp -R src/* out; cat src/*/* > out/all; echo made > made.js'];
    const p = on.project({
      'swage.yaml': { tasks: { a: { ...on.where, src: ['src'], generates: ['out', '*.js'], cmds } } },
      'out/notes': 'mine',
    });
    const latin1 = (name: string) => Buffer.from(path.join(p.dir, name), 'latin1');
    const run = async () => (await p.json(['a'])).tasks[0];
    fs.mkdirSync(latin1('src/d\xe9'), { recursive: true });
    for (const text of ['one', 'two']) {
      fs.writeFileSync(latin1('src/d\xe9/caf\xe9'), text);
      expect([(await run()).phase, p.read('out/all')]).toEqual(['succeeded', text]);
    }
    fs.rmSync(latin1('out/d\xe9/caf\xe9'));
    p.remove('made.js');
    expect([(await run()).phase, fs.readFileSync(latin1('out/d\xe9/caf\xe9'), 'utf8'), p.read('made.js')]).toEqual([
      'cached',
      'two',
      'made\n',
    ]);
    await p.swage(['clean']);
    expect([p.exists('out'), filesIn(path.join(p.home, 'trash')).map(p.read)]).toEqual([false, ['mine']]);
  });
});

describeContainers('the outputs of a container', (on) => {
  it('leave alone what the user adds or edits meanwhile, and count a file that was only written again', async () => {
    const held = on.gate();
    const a = {
      ...on.where,
      ...held.fields,
      src: ['in'],
      generates: ['out'],
      cmds: ['echo same > out/same', `grep -q 1 in || { ${held.hold}; }`],
    };
    const p = on.project({ 'swage.yaml': { tasks: { a } }, in: '1', 'out/edited': 'old' });
    await p.swage(['a']);
    // Some images tell times in whole seconds.
    fs.utimesSync(path.join(p.dir, 'out/same'), 1e9, 1e9);
    p.write('in', '2');
    const run = p.start(['a']);
    await held.reached();
    for (const name of ['added', 'edited']) p.write(`out/${name}`, 'mine');
    await held.release();
    expect([(await run.done).output, p.read('out/added'), p.read('out/edited')]).toEqual([
      expect.not.stringContaining('note:'),
      'mine',
      'mine',
    ]);
  });
});

describeContainers('a report', (on) => {
  it('comes back from a task that failed, and is never that of an earlier run', async () => {
    const report = "<testsuite><testcase name='adds'><failure>at $PWD/in:2</failure></testcase></testsuite>";
    const cmds = [`[ ! -s in ] || echo "${report}" > reports/unit.xml; exit 1`];
    const p = on.project({
      'swage.yaml': { tasks: { a: { ...on.where, src: ['in'], reports: ['reports/*.xml'], cmds } } },
      in: 'report',
    });
    const run = async () => JSON.parse((await p.swage(['a', '--json'])).stdout);
    expect((await run()).tasks[0]).toMatchObject({ phase: 'failed', exitCode: 1, tests: { failed: 1 } });
    expect(p.read('reports/unit.xml')).toContain(`${p.dir}/in:2`);
    p.write('in', '');
    expect(await run()).toMatchObject({
      tasks: [{ tests: { failed: 0 } }],
      warnings: ['a: it did not write its report reports/*.xml'],
    });
  });
});
