import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';

const TASKS = 'tasks:\n  base: {template: true}\n  test:\n    matrix: {NODE: [20, 22]}\n    cmds: [x]\n';
const labelsOf = (answer) => (answer.items ?? answer).map(({ label }) => label);

it('gives a matrix one row of lenses and a template none, and completes their names and variables', async () => {
  const { ask } = await languageServer({ 'swage.yaml': '' });
  const lenses = await ask('codeLens', TASKS);
  expect(
    lenses.filter(({ command }) => command.title === 'Run').map(({ command }) => command.arguments[0].task),
  ).toEqual(['test']);
  expect(labelsOf(await ask('completion', `${TASKS}    image: node:$‸\n`))).toContain('NODE');
  expect(labelsOf(await ask('completion', `${TASKS}  a:\n    deps: [‸]\n`)).sort()).toEqual([
    'test',
    'test:20',
    'test:22',
  ]);
  expect(labelsOf(await ask('completion', `${TASKS}  a:\n    extend: ‸\n`))).toContain('base');
  expect(labelsOf(await ask('completion', `${TASKS}    deps: [‸]\n`))).toEqual([]);
});
