import path from 'node:path';
import { allDefinitions } from '../../daemon/analysis/analyse';
import { resolve } from '../../daemon/analysis/resolve';
import { findByName } from '../../daemon/analysis/select';
import { diagnosticsOf } from '../../daemon/analysis/text/positions';
import type { Outside } from '../../daemon/analysis/variables/variables';
import { Project } from '../../daemon/workspace/project/project';
import { formatDiagnostic } from '../../schema/reports';
import { type Content, type Files, tempFolder, writeFiles } from './files';

export const HOME = path.resolve('/home/user');

/** The analysis of a root file on disk, for a client that brings `given`. */
export function analysisOf(rootFile: string, given: Partial<Outside> = {}) {
  const model = new Project(rootFile, path.join(path.dirname(rootFile), 'state')).model();
  const outside = { set: {}, env: {}, home: HOME, ...given };
  const diagnostics = () =>
    diagnosticsOf(model, [
      ...model.problems,
      ...model.importProblems,
      ...allDefinitions(model).flatMap((definition) => resolve(model, definition, outside).problems),
    ]);
  const task = (name: string) => resolve(model, findByName(model, 'task', name), outside);
  return {
    dir: path.dirname(rootFile),
    model,
    outside,
    task,
    service: (name: string) => resolve(model, findByName(model, 'service', name), outside),
    scripts: (name: string) => task(name).commands.map(({ script }) => script),
    deps: (name: string) => task(name).definition.deps.map(({ target }) => target.name),
    names: () => [...model.tasks.keys()].sort(),
    diagnostics,
    /** Each as `severity code`. */
    codes: () => diagnostics().map(({ severity, code }) => `${severity} ${code}`),
    messages: () => diagnostics().map(formatDiagnostic),
  };
}

/** The analysis of a swage.yaml with `others` beside it. */
export function analysed(root: Content, others: Files = {}, given: Partial<Outside> = {}) {
  const dir = tempFolder();
  writeFiles(dir, { 'swage.yaml': root, ...others });
  return analysisOf(path.join(dir, 'swage.yaml'), given);
}
