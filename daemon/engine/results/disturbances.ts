// Whether all that a task could read stayed as it was while the task ran.

import nodePath from 'node:path';
import { outputHolding } from '../../analysis/keys/outputs';
import { isWithin } from '../../analysis/paths';
import { hasExclusions, isSource, mayHoldSources } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { ignore } from '../../system/async';
import { isTemporary, lstatIfPresent } from '../../system/files';
import type { Snapshot } from '../../workspace/scan/snapshot';
import { foldersWithTransients, isEditorScratch, watchNames } from '../../workspace/scan/transients';
import type { Plan } from '../plan/plan';
import { outside } from './large-trees';
import { NO_TREES, type PlanFiles } from './plan-files';
import type { Fingerprint, TaskResults } from './task-result';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  results: TaskResults;
}

/** Starts following a task's sources. The function that it returns ends that, and names a file that came and went. */
export function followSources(
  { plan }: Uses,
  task: Task,
  before: Snapshot,
): (after?: Snapshot) => Promise<string | undefined> {
  const { sources } = task;
  // Where other files are expected to come and go, only names tell. Elsewhere the folder's stamp does.
  const isMixed = (folder: string) => hasExclusions(sources) || isBusyFolder(plan, folder);
  const folders = before.items.filter(
    ({ kind, path }) => kind === 'folder' && isMixed(path) && !outputHolding(task, path),
  );
  const isWanted = (target: string) =>
    !before.get(target) &&
    !isEditorScratch(target) &&
    !isTemporary(target) &&
    (isSource(sources, target) || (mayHoldSources(sources, target) && !!lstatIfPresent(target)?.isDirectory())) &&
    !isBusyFolder(plan, target);
  const stop = watchNames([...before.gaps.searched, ...folders.map(({ path }) => path)], isWanted);
  return async (after) => {
    const { names, watched } = await stop();
    if (!after) return undefined;
    const name = names.find((target) => !lstatIfPresent(target));
    const folder = foldersWithTransients(before, after).find((each) => !watched.has(each) && !isBusyFolder(plan, each));
    return name ? shownPath(task, name) : folder && `a file in ${shownPath(task, folder) || '.'}`;
  };
}

/** Scans the files of deps, each once, for any number of tasks that have ended. */
export class DepCheck {
  readonly #sources = new Map<Task, Promise<Snapshot>>();
  readonly #outputs = new Map<Task, Promise<Snapshot>>();

  constructor(readonly uses: Uses) {}

  /** Names a file of a dep, however indirect, that is no longer as the task's key has it. */
  async disturbanceOf(task: Task, { depOutputs }: Fingerprint, shared = NO_TREES): Promise<string | undefined> {
    const { plan, results } = this.uses;
    const deps = plan.keyedInheritedBy(task).filter(({ definition }) => !definition.imported?.install);
    const checks = deps.flatMap((dep) => {
      const result = results.get(dep);
      if (!result) return [];
      const before = depOutputs.get(dep) ?? result.outputs;
      // Nothing on the host reaches a shared tree.
      const isSafe = shared.scans.get(dep) === before && before.hasFiles && !outside(shared.trees, before).length;
      const scans = Promise.all([this.#scanSources(dep), isSafe ? before : this.#scanOutputs(dep)]);
      scans.catch(ignore);
      return { dep, result, before, scans };
    });
    for (const { dep, result, before, scans } of checks) {
      if (result.wasMisjudged && !depOutputs.has(dep))
        return `the lazy outputs of dep ${dep.name} were not as recorded`;
      const [sources, outputs] = await scans;
      if (sources === result.sources && outputs === before) continue;

      const isOwn = (path: string) =>
        outputHolding(task, path) || task.outputs.some((output) => isWithin(path, output.path));
      // A task between the dep and this one may have rewritten the dep's sources.
      const isFromDep = (path: string) =>
        plan.paths.writersOf(path).some((writer) => writer !== dep && deps.includes(writer));
      const isExpected = (path: string) =>
        isOwn(path) ||
        isFromDep(path) ||
        this.uses.files.isFolderForOutput(path, sources) ||
        (plan.paths.writersOf(path).length > 0 && sources.agreesWith(result.sources, path));
      const changed =
        sources.writtenSince(result.sources).find((path) => !isExpected(path)) ??
        (hasExclusions(dep.sources) ? [] : foldersWithTransients(result.sources, sources)).find(
          (path) => !isBusyFolder(plan, path),
        );
      const output = [
        ...outputs.rewrittenSince(before),
        ...(hasExclusions(dep.outputSet) ? [] : foldersWithTransients(before, outputs)),
      ].find((path) => !isOwn(path));
      const path = changed ?? output;
      if (!path) continue;
      const remedy = changed
        ? ''
        : `. If that is a tool's scratch file, add '!${shownPath(dep, path)}' to the "generates" of ${dep.name}`;
      return `${shownPath(dep, path, plan.workspace)} of dep ${dep.name} changed while it ran${remedy}`;
    }
    return undefined;
  }

  #scanSources(dep: Task): Promise<Snapshot> {
    const scan = this.#sources.get(dep) ?? this.uses.files.sources(dep);
    this.#sources.set(dep, scan);
    return scan;
  }

  #scanOutputs(dep: Task): Promise<Snapshot> {
    const scan = this.#outputs.get(dep) ?? this.uses.files.outputs(dep);
    this.#outputs.set(dep, scan);
    return scan;
  }
}

/** Whether the run's tasks, or their secret files, make things come and go at or below a path. */
function isBusyFolder({ paths, tasks }: Plan, target: string): boolean {
  const holdsSecret = ({ secrets, directory }: Task) =>
    secrets.some((use) => use.path && isWithin(target, nodePath.resolve(directory, use.path)));
  return paths.isAboveOutput(target) || paths.writersOf(target).length > 0 || tasks.some(holdsSecret);
}
