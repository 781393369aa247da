import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';
import { until } from '../rigs/project';

const TASK = 'tasks:\n  bu‸ild: {}\n';
const SERVICE = 'services:\n  ca‸che: {image: i}\ntasks:\n  a:\n    needs: [cache]\n';
const KEPT = '    needs: [{ service: new, name: cache }]\n';

it('changes each use where it is spelled, keeps host names in use, and refuses what it cannot see through', async () => {
  const { ask, applied } = await languageServer({ 'swage.yaml': '', 'lib.yaml': 'tasks:\n  t: {}\n' });
  const cases: [text: string, expected: string | RegExp, newName?: string][] = [
    [`${TASK}  a: {deps: [build]}\n`, 'tasks:\n  new: {}\n  a: {deps: [new]}\n', ' new '],
    [`${TASK}  a: {deps: ['build']}\n`, `a: {deps: ['it''s']}`, "it's"],
    [`${TASK}  a: {deps: [$T]}\nenvs: {T: build}\n`, 'a: {deps: [$T]}\nenvs: {T: new}\n'],
    [`${TASK}  a: {deps: ["$P:build"]}\nenvs: {P: self}\nreferences: {self: .}\n`, '["$P:new"]'],
    [`${TASK}  a: {deps: [$T], cmds: [make $T]}\nenvs: {T: build}\n`, /swage.yaml:3 uses too/],
    [`${TASK}  a: {deps: [bu$T]}\nenvs: {T: ild}\n`, /from parts/],
    [`${TASK}  a:\n    cm\n    deps: [build]\n`, /Mend the error at swage.yaml:4/],
    [`${TASK}  a: {deps: build}\n`, /Mend the error at swage.yaml:3/],
    [`${SERVICE}    envs: {URL: "redis://cache:6379"}\n`, KEPT],
    [`${SERVICE}    cmds: [nc localhost $HAMMERKIT_CACHE_PORT]\n`, KEPT],
    [`${SERVICE}    cmds: [npm ci --no-cache]\n`, 'needs: [new]'],
  ];
  for (const [text, expected, newName = 'new'] of cases) {
    for (const dress of [String, (each: string) => `\uFEFF${each.replaceAll('\n', '\r\n')}`]) {
      const result = await ask('rename', dress(text), { newName }).then(
        (edit) => applied(edit)['swage.yaml'].replaceAll('\r', ''),
        ({ message }) => message,
      );
      expect.soft(result, text).toMatch(expected);
    }
  }
});

it('tells of a host name that changes', async () => {
  const { ask, connection } = await languageServer({ 'swage.yaml': '' });
  const told: string[] = [];
  connection.onNotification('window/showMessage', ({ message }) => void told.push(message));
  await ask('rename', 'services:\n  d‸b:\n    image: i\n    init: {cmds: [psql -h db]}\n', { newName: 'pg' });
  expect(await until(() => told[0])).toMatch(/"db" is now "pg". Check swage.yaml:4/);
});

it('follows a task and a prefix into tasks.json and launch.json', async () => {
  const tasks = (name: string, own = 'build') =>
    `{ // "lib:build"\r\n"tasks": [{"type": "swage", "task": "${name}"}, {"type": "gulp", "task": "lib:build", "dependsOn": ["swage: ${name}"]},\r\n{"type": "swage", "file": "lib/swage.yaml", "task": "${own}"},]}`;
  const launch = (name: string) => `{"configurations": [{"name": "lib:build", "preLaunchTask": "swage: ${name}"}]}`;
  const { ask, applied } = await languageServer({
    'swage.yaml': 'references: {lib: lib}\n',
    'lib/swage.yaml': TASK.replace('‸', ''),
    '.vscode/tasks.json': tasks('lib:build'),
    '.vscode/launch.json': launch('lib:build'),
  });
  expect(applied(await ask('rename', TASK, { newName: 'make' }, 'lib/swage.yaml'))).toMatchObject({
    '.vscode/tasks.json': tasks('lib:make', 'make'),
    '.vscode/launch.json': launch('lib:make'),
  });
  const edit = await ask('rename', 'references: {l‸ib: lib}\n', { newName: 'core' });
  expect(applied(edit)['.vscode/tasks.json']).toBe(tasks('core:build'));
});
