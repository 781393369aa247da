import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { allDefinitions } from '../../daemon/analysis/analyse';
import { referencesOf } from '../../daemon/analysis/variables/references';
import { analysisOf } from '../rigs/analysis';
import { CORPUS, describeWith } from '../rigs/suites';

describeWith('corpus', "hammerkit's own build files", () => {
  const { projects, libraries } = JSON.parse(fs.readFileSync(path.join(CORPUS, 'expected.json'), 'utf8'));
  const cases = [
    ...Object.keys(projects).map((folder) => [`${folder}/${projects[folder].file}`, projects[folder]]),
    ...Object.entries(libraries),
  ];

  it.each(cases)('%s', (file, { valid, loads, tasks, services, hostVariables }) => {
    const { model, diagnostics } = analysisOf(fs.realpathSync(path.join(CORPUS, file)));
    const errors = diagnostics().filter(({ severity, code }) => severity === 'error' && code !== 'unset-variable');
    const verdict = { valid: !errors.length, loads: errors.every(({ code }) => code === 'cycle') };
    expect(verdict, JSON.stringify(errors)).toEqual({ valid, loads });
    // What is left of a broken file serves the editor, and is not compared.
    if (!loads) return;

    const referenced = allDefinitions(model)
      .flatMap(({ variables }) => [...variables.values()])
      .flatMap(referencesOf)
      .map(({ name }) => name);
    expect({
      tasks: [...model.tasks.keys()].sort(),
      services: [...model.services.keys()].sort(),
      hostVariables: [...new Set(referenced)].sort(),
    }).toEqual({ tasks, services, hostVariables });
  });
});
