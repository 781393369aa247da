// Public monorepos, beside what Turborepo makes of them.
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { inOrder } from '../../daemon/analysis/graph';
import { analysisOf } from '../rigs/analysis';
import { describeWith, REAL_PROJECTS } from '../rigs/suites';

describeWith('projects', 'a real monorepo', () => {
  const folder = path.join(REAL_PROJECTS, 'monorepos');
  it.each(fs.existsSync(folder) ? fs.readdirSync(folder) : [])(
    '%s has the tasks and the order of Turborepo',
    (name) => {
      const { model, dir, messages } = analysisOf(path.join(fs.realpathSync(folder), name, 'package.json'));
      const scriptsOf = (tasks) => tasks.filter(({ fields, imported }) => fields.cmds && !imported.install);
      const idOf = ({ instance, key }) => `${path.relative(dir, instance.directory)}#${key.value}`;
      const order = scriptsOf(inOrder([model.tasks.get('build')])).map((task) => [
        idOf(task),
        scriptsOf(inOrder([task]))
          .slice(0, -1)
          .map(idOf)
          .sort(),
      ]);
      expect(messages()).toEqual([]);
      expect(Object.fromEntries(order)).toEqual(
        JSON.parse(fs.readFileSync(path.join(dir, 'expected.json'), 'utf8')).build,
      );
    },
  );
});
