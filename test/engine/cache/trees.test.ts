// What the engine lets a runtime share, and how often it looks at that.
import path from 'node:path';
import { expect, it, vi } from 'vitest';
import { Scanner } from '../../../daemon/workspace/scan/scanner';
import { engineRig } from '../../rigs/engine';

function rig(tasks: object, install = {}) {
  const p = engineRig({
    install: {
      src: ['lock'],
      generates: ['deps'],
      cmds: ['mkdir -p deps; echo 1 > deps/a; echo 1 > deps/b'],
      ...install,
    },
    ...tasks,
  });
  p.write('lock', '1');
  p.write(path.join(p.home, 'settings.yaml'), { shareFromFiles: 2 });
  return p;
}
const reader = (fields = {}) => ({
  image: 'sharing',
  deps: ['install'],
  src: ['in'],
  generates: ['out'],
  cmds: ['cat deps/* > out'],
  ...fields,
});

it('scans a shared tree once in a rerun', async () => {
  const p = rig({ a: reader() });
  await p.run(['a']);
  p.write('in', 'two');
  const outputs = vi.spyOn(Scanner.prototype, 'outputs');
  // However slow the machine, the scan counts as recent.
  const now = vi.spyOn(Date, 'now').mockReturnValue(Date.now());
  try {
    expect(await p.ran(['a'])).toEqual(['a']);
    expect(outputs.mock.calls.filter(([id]) => id.endsWith('install'))).toHaveLength(1);
  } finally {
    for (const spy of [outputs, now]) spy.mockRestore();
  }
  expect(p.sharing.counts).toEqual({ sent: 1, shared: 1 });
});

it('keeps a result although the tree changed on the host meanwhile, since the task cannot have seen that', async () => {
  const p = rig({ a: reader({ cmds: ['hold a', 'cat deps/* > out'] }) });
  const started = p.start(['a']);
  const puppet = await p.held('a');
  p.write('deps/a', 'edited\n');
  puppet.exit();
  await started.ended;
  p.write('deps/a', '1\n');
  expect([await p.ran(['a']), p.read('out')]).toEqual([[], '1\n1\n']);
});

it('shows what a task in between wrote to the tree without declaring it', async () => {
  const p = rig({
    patch: { deps: ['install'], cmds: ['echo 2 > deps/c'] },
    a: reader({ deps: ['patch'] }),
  });
  await p.run(['install']);
  await p.run(['a']);
  expect(p.read('out')).toBe('1\n1\n2\n');
});

it.each([
  ['is small', {}, { cmds: ['mkdir -p deps; echo 1 > deps/a'] }],
  ["holds the task's sources", { src: ['deps/a'] }, {}],
  ["holds the task's outputs", { generates: ['out', 'deps/c'], cmds: ['cat deps/a > out; touch deps/c'] }, {}],
])('copies a tree that %s', async (_, fields, install) => {
  const p = rig({ a: reader(fields) }, install);
  await p.run(['a']);
  expect([p.sharing.counts.sent, p.read('out')]).toEqual([0, expect.stringMatching(/^1\n/)]);
});

it('copies a tree whose scan leaves out the output of another dep', async () => {
  const p = rig(
    {
      extra: { deps: ['install'], generates: ['deps/c'], cmds: ['echo 2 > deps/c'] },
      a: reader({ deps: ['extra'] }),
    },
    { generates: ['deps', '!deps/c'] },
  );
  await p.run(['a']);
  expect(p.read('out')).toBe('1\n1\n2\n');
});
