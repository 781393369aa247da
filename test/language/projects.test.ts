import path from 'node:path';
import { expect, it } from 'vitest';
import { lensesOf } from '../../daemon/language/lenses';
import { Projects } from '../../daemon/language/projects';
import { analysed } from '../rigs/analysis';
import { tempFolder, writeFiles } from '../rigs/files';

it.each([
  ['common/build.yaml', { includes: { c: '../common' } }, ['web']],
  ['common/build.yaml', { references: { c: '../common' } }, ['common', 'web']],
  ['swage.yaml', { includes: { c: '..' } }, ['', 'web']],
])('with %s and a web project of %j, takes %j for projects', (first, web, expected) => {
  const dir = tempFolder();
  const files = { [first]: { tasks: { install: { src: ['package.json'] } } }, 'web/swage.yaml': web };
  writeFiles(dir, files);
  const projects = new Projects(() => path.join(dir, 'state'));
  projects.setFound(Object.keys(files).map((file) => path.join(dir, file)));
  expect(projects.models.map(({ root }) => path.relative(dir, root.directory))).toEqual(expected);
});

it('makes no icon of a name in the lenses of a file that is included twice', () => {
  const link = (V: number) => ({ path: 'l.yaml', with: { V } });
  const { model, dir } = analysed(
    { includes: { a: link(1), b: link(2) } },
    { 'l.yaml': { envs: { V: 0 }, tasks: { '$(bug)': {} } } },
  );
  const [run] = lensesOf(model, path.join(dir, 'l.yaml'), { statusOf: () => ({}) }, { hasTerminals: true });
  expect(run.command).toMatchObject({ title: 'Run a:$\u200b(bug)', arguments: [{ task: 'a:$(bug)' }] });
});
