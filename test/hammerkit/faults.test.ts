// Faults of hammerkit 1.5 and 1.6 that no test of a single feature would notice.
import { expect, it } from 'vitest';
import { analysed } from '../rigs/analysis';
import { project } from '../rigs/project';

it('keeps two services with one image apart', () => {
  const a = analysed('services: {x: {image: postgres}, y: {image: postgres}}\ntasks: {t: {needs: [x, y]}}');
  expect(a.task('t').definition.needs.map(({ hostName, target }) => [hostName, target.name])).toEqual([
    ['x', 'x'],
    ['y', 'y'],
  ]);
});

it('leaves longer names, other cases and quotes in a command to the shell', async () => {
  const cmds = [`echo "[$AB][$a][$A]" '$A' > out`, 'echo "$PATH" >> out'];
  const p = project({ 'swage.yaml': { envs: { A: 'root', P: 'p' }, tasks: { t: { cmds } } } });
  await p.swage(['t', '--no-daemon']);
  expect(p.read('out')).toBe(`[][][root] $A\n${process.env.PATH}\n`);
});

it('fails validate on a circle of needs, with no kubeconfig', async () => {
  const p = project(
    {
      'swage.yaml': {
        environments: { default: { kubernetes: { context: 'c' } } },
        services: { a: { image: 'x', needs: ['b'] }, b: { image: 'x', needs: ['a'] } },
      },
    },
    { env: { KUBECONFIG: 'none' }, usesDocker: false },
  );
  const { code, output } = await p.swage(['validate', '--no-daemon']);
  expect([code, output]).toEqual([1, expect.stringContaining('cycle: b → a → b')]);
});
