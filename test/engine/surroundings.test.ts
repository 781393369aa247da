import { expect, it } from 'vitest';
import { COPY, engineRig } from '../rigs/engine';

it('keeps inherited, passed and extended values out of the key, and others in it', async () => {
  const envs = { PATH: 'tools:${PATH}', FLAGS: '$FLAGS -g' };
  const p = engineRig({ a: { ...COPY, envs, passEnv: ['AWS_*'] } });
  await p.run(['a'], { env: { PATH: `${process.env.PATH}:one`, CI: '1', AWS_PROFILE: 'one', FLAGS: 'one' } });
  expect(await p.ran(['a'], { env: { PATH: `${process.env.PATH}:two`, AWS_PROFILE: 'two', FLAGS: 'one' } })).toEqual(
    [],
  );
  expect(await p.ran(['a'], { env: { FLAGS: 'two' } })).toEqual(['a']);
});

it.each(['CI', 'AWS_PROFILE', 'KUBECONFIG'])(
  'does not share an execution between runs that differ in %s',
  async (name) => {
    const p = engineRig({ a: { passEnv: ['AWS_*'], cmds: ['hold a'] } });
    const runs = ['one', 'two'].map((value) => p.start(['a'], { env: { [name]: value } }));
    for (const _ of runs) (await p.held('a')).exit();
    await Promise.all(runs.map(({ ended }) => ended));
    expect(p.trace(/open/)).toBe('open a, open a');
  },
);

it("warns of the src entries of a run's tasks that match nothing, also when they are cached", async () => {
  const p = engineRig({
    dep: { src: ['in'], generates: [{ path: 'made', optional: true }], cmds: ['true'] },
    a: { ...COPY, deps: ['dep'], src: ['in', 'typo', '*.none', 'made/*.js', '!absent'] },
    other: { src: ['unrelated'], cmds: ['true'] },
  });
  const expected = [
    expect.stringMatching(/^swage.yaml:\d+:\d+: .*"typo" does not/),
    expect.stringMatching(/"\*.none" matches no/),
  ];
  for (let round = 0; round < 2; round++) expect((await p.run(['a'])).warnings).toEqual(expected);
  p.write('typo', '');
  p.write('a.none', '');
  expect((await p.run(['a'])).warnings).toEqual([]);
});
