import path from 'node:path';
import { withDependents } from '../../analysis/graph';
import { isWithin } from '../../analysis/paths';
import { isSource, mayHoldSources, patternCovers } from '../../analysis/patterns/sources';
import type { Task, Work } from '../../analysis/resolved';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { isLocked } from '../../workspace/packages/installed';
import { type ScannedEntry, Snapshot, signatureOf } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { staysOnEngine } from '../plan/task-paths';
import type { CacheLookup } from './cache-lookup';
import { filesOf } from './entries';
import { NO_FILES, type PlanFiles } from './plan-files';
import { type Fingerprint, resultOf, type TaskResult } from './task-result';

export const NOT_NEEDED = 'no task that runs needs it';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  cache: CacheLookup;
  store: Store;
  states: StateFiles<TaskState>;
  shared: SharedCaches;
  /** Ask no shared cache. */
  isOffline?: boolean;
}

/** Outputs that are known by their digest alone. */
class Unseen extends Snapshot {
  constructor(readonly known: string) {
    super('', []);
  }

  override get digest(): string {
    return this.known;
  }
}

/** Whether a plan may leave a task's lazy outputs alone until something needs them, or the task is asked for. */
export function isLazyIn(plan: Plan, task: Task): boolean {
  const lazy = task.outputs.filter(({ isLazy }) => isLazy);
  if (!lazy.length || staysOnEngine(task) || isInLastingUse(plan, task)) return false;
  // Another key would have to look at them.
  const isRead = (root: string) => (work: Work) =>
    work !== task &&
    (mayHoldSources(work.sources, path.join(root, 'inside')) ||
      work.sources.includes.some(({ base }) => isWithin(root, base)));
  const roots = task.definition.imported?.install ? lazy.slice(0, 1) : lazy;
  return !plan.projectPaths.sharersOf(task).length && !roots.some((output) => plan.order.some(isRead(output.path)));
}

/** What runs on from one round of a watch to the next never asks for its deps again. */
function isInLastingUse(plan: Plan, { definition }: Task): boolean {
  if (!plan.request.watch) return false;
  const planned = plan.order.map((work) => work.definition);
  return [...withDependents([definition], planned)].some(
    (each) => each.kind === 'service' || plan.work(each).continuous,
  );
}

/** What a lazy task would hand to its dependents, from what is recorded of it. Undefined if nothing is. */
export async function deferredResultOf(
  uses: Uses,
  task: Task,
  fingerprint: Fingerprint,
): Promise<TaskResult | undefined> {
  if (uses.cache.mustRunReason(task, fingerprint)) return undefined;
  const { install } = task.definition.imported ?? {};
  // An install counts by its lock file, which it would change only if that is behind the manifests.
  const outputs = install
    ? (await isLocked(install, fingerprint.sources)) && NO_FILES
    : await recordedOutputsOf(uses, task, fingerprint);
  return outputs ? { ...resultOf(fingerprint, outputs), isDeferred: true } : undefined;
}

async function recordedOutputsOf(
  { files, store, states, shared, isOffline }: Uses,
  task: Task,
  { key }: Fingerprint,
): Promise<Snapshot | undefined> {
  const state = states.get(task.name);
  if (state?.failed?.includes(key) || state?.holdsSecret) return undefined;
  const eager = task.outputs.filter(({ isLazy }) => !isLazy).map(({ pattern }) => pattern);
  const isEager = (target: string) => eager.some((pattern) => patternCovers(pattern, target));
  const seen = eager.length ? (await files.eagerOutputs(task)).items : [];
  const [ownSources, made] = [true, false].map((is) => seen.filter((item) => isSource(task.sources, item.path) === is));
  /** The other outputs get their look, and if they need a restore, it is of the whole result. */
  const isInPlace = (recorded: () => [path: string, signature: string][] | undefined) => {
    const signatures = eager.length ? recorded() : [];
    if (!signatures) return false;
    const wanted = new Map(signatures.filter(([target]) => isEager(target)));
    return wanted.size === made?.length && made.every((item) => wanted.get(item.path) === signatureOf(item));
  };
  if (state?.key === key && state.lineage) {
    const recorded = () =>
      state.outputs &&
      Object.entries(state.outputs).map(([name, signature]): [string, string] => [
        path.resolve(task.directory, name),
        signature,
      ]);
    return isInPlace(recorded) ? new Unseen(state.outputsDigest) : undefined;
  }
  const entry = store.entry(key) ?? (isOffline ? undefined : await shared.peek(task.cache.name, key));
  if (!entry || entry.isLegacy || entry.local || entry.found?.length) return undefined;
  const items = filesOf(task, entry) as ScannedEntry[];
  if (!isInPlace(() => items.map((item) => [item.path, signatureOf(item)]))) return undefined;
  return new Unseen(new Snapshot(task.directory, [...items, ...(ownSources ?? [])]).digest);
}
