import { isSource } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import { shownError, shownPath } from '../../analysis/shown';
import type { Entry } from '../../cache/entry';
import { describeChange, summarise } from '../../cache/reasons';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { unexportedStateName } from '../../cache/task-states';
import { sha256 } from '../../system/hash';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { Semaphore } from '../../system/semaphore';
import { isInstalled } from '../../workspace/packages/installed';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import type { Changes } from '../../workspace/write/rewrite';
import type { Plan } from '../plan/plan';
import {
  mayHaveEffects,
  missingOutputOf,
  objectionToOutputs,
  staysOnEngine,
  unexportedPaths,
} from '../plan/task-paths';
import type { Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import { builderFor } from '../runtime/runtime';
import { isOvertaken } from './effects';
import { filesOf, foundAmong, localKeyOf } from './entries';
import type { Fingerprinter } from './fingerprinter';
import { isLegacyEntryPortable, isLegacyResultSound } from './legacy';
import type { Outputs, OutputsOf } from './outputs';
import type { PlanFiles } from './plan-files';
import { NO_FILES } from './plan-files';
import type { Fingerprint, TaskResult } from './task-result';
import { damageTo, inputsOf, resultOf, stateOf } from './task-result';

/** Each lock is checked against all that are held, so thousands of restores must not all begin at once. */
const MOST_RESTORES = 16;
const RESTORE_TRIES = 3;

/** An entry with its files at their places in the workspace. Its own list of them is let go, since it may be large. */
type Found = { entry: Omit<Entry, 'outputs'>; wanted: FileEntry[] };
type Restore = Found & { action: 'restore'; reason: string; changes: Changes };

export type CacheDecision =
  { action: 'run'; reason: string } | { action: 'skip'; reason: string; result: TaskResult } | Restore;

export type CacheAnswer = { reason: string; notes: string[]; result?: TaskResult };

interface Uses {
  plan: Plan;
  files: PlanFiles;
  fingerprinter: Fingerprinter;
  outputsOf: OutputsOf;
  store: Store;
  states: StateFiles<TaskState>;
  shared: SharedCaches;
  runtimes: Runtimes;
  /** Takes it on trust that the engine still has the images and the volumes that were made. */
  isOffline?: boolean;
}

/** Decides whether an earlier result will do, and puts it in place. */
export class CacheLookup {
  /** Why a restore failed, so that it is not tried again in this run. */
  readonly #setbacks = new Map<Task, string>();
  readonly #restores = new Semaphore(MOST_RESTORES);

  constructor(readonly uses: Uses) {}

  /** Puts an earlier result in place, if one will do. Without a `result`, the answer says why the task must run. */
  async use(
    task: Task,
    fingerprint: Fingerprint,
    progress: Progress,
    { isLocked, onRestore }: { isLocked: boolean; onRestore?: () => void },
  ): Promise<CacheAnswer> {
    const { store, shared, outputsOf, fingerprinter } = this.uses;
    let decision = await this.decide(task, fingerprint);
    let origin = 'the cache';
    if (
      decision.action === 'run' &&
      this.mayFetch(task, fingerprint) &&
      (await shared.fetch(task.cache.name, fingerprint.key, progress))
    ) {
      decision = await this.decide(task, fingerprint);
      origin = `the shared cache "${task.cache.name}"`;
    }
    if (decision.action === 'run') return { reason: decision.reason, notes: [] };
    store.markUsed(decision.action === 'restore' ? decision.entry.key : fingerprint.key);
    if (decision.action === 'skip') return { reason: decision.reason, notes: [], result: decision.result };

    onRestore?.();
    const outputs = outputsOf(task);
    if (isLocked) return this.#restore(outputs, fingerprint, decision, origin, progress);
    const endTurn = await this.#restores.take(progress.signal);
    let hasWaited = false;
    const activity = (text: string) => {
      if (!hasWaited) endTurn();
      hasWaited = true;
      progress.activity(text);
    };
    let unlock: (() => void) | undefined;
    try {
      unlock = await outputs.lock({ signal: progress.signal, activity });
      if (!hasWaited) return await this.#restore(outputs, fingerprint, decision, origin, progress);
      // Whoever it waited for may have changed anything.
      return await this.use(task, await fingerprinter.of(task, { progress }), progress, { isLocked: true });
    } finally {
      unlock?.();
      if (!hasWaited) endTurn();
    }
  }

  /** Changes nothing, and asks no shared cache. `offered` stands in for the local cache's entry. */
  async decide(
    task: Task,
    fingerprint: Fingerprint,
    { offered, state = this.uses.states.get(task.name) }: { offered?: Entry; state?: TaskState } = {},
  ): Promise<CacheDecision> {
    const { plan, files, store } = this.uses;
    const { key } = fingerprint;
    const mustRunReason = this.mustRunReason(task, fingerprint) ?? this.#setbacks.get(task);
    if (mustRunReason) return { action: 'run', reason: mustRunReason };

    if (state?.failed?.includes(key)) return { action: 'run', reason: 'its last run did not succeed' };
    const { install } = task.definition.imported ?? {};
    if (install && (await isInstalled(install, fingerprint.sources, task.image ? 'linux' : process.platform)))
      return { action: 'skip', reason: 'all is installed', result: resultOf(fingerprint, NO_FILES) };
    const outputs = await files.outputs(task);
    const damage = state ? damageTo(task, state, outputs) : [];
    const isSound = () => state?.lineage || isLegacyResultSound(task, fingerprint.sources, outputs.items);
    if (state?.key === key && !damage.length && isSound()) {
      const reason = await this.#objectionToState(task, state);
      return reason
        ? { action: 'run', reason }
        : { action: 'skip', reason: 'up to date', result: resultOf(fingerprint, outputs, state) };
    }

    const reason = (state?.key === key && summarise(damage)) || whatChanged(task, fingerprint, state);
    let decision: CacheDecision = { action: 'run', reason };
    // Only the package manager knows which of the packages that are there would be in the way.
    const isUpdate = install && outputs.items.some(({ path }) => !isSource(task.sources, path));
    if (isUpdate || !this.#takesEntries(task)) return decision;
    if (isOvertaken(this.uses, task, key))
      return { action: 'run', reason: 'its last remote run had other inputs, or did not succeed' };
    for (const entryKey of offered ? [key] : [key, localKeyOf(key, plan.workspace)]) {
      const entry = offered ?? store.entry(entryKey);
      if (isOverdue()) await yieldToEventLoop();
      const lineage = damage.length ? undefined : state?.lineage;
      if (!entry || !(await this.#fits(entry, task, { sources: fingerprint.sources, outputs, lineage }))) continue;
      if (isOverdue()) await yieldToEventLoop();
      const { outputs: _, ...rest } = entry;
      decision = this.#planRestore(task, { entry: rest, wanted: filesOf(task, entry) }, outputs, reason);
      if (decision.action === 'restore') break;
    }
    return decision;
  }

  mustRunReason(task: Task, fingerprint: Fingerprint): string | undefined {
    const { plan } = this.uses;
    const { request } = plan;
    if (task.build && request.pull) return '--pull was given';
    return (
      fingerprint.alwaysRunsBecause ?? (request.force && plan.isAskedFor(task) ? 'the cache was bypassed' : undefined)
    );
  }

  /** Whether a shared cache could help. */
  mayFetch(task: Task, fingerprint: Fingerprint): boolean {
    const { shared, store, states } = this.uses;
    if (!shared.has(task.cache.name) || this.mustRunReason(task, fingerprint) || !this.#takesEntries(task))
      return false;
    const entry = store.entry(fingerprint.key);
    return (
      !states.get(task.name)?.failed?.includes(fingerprint.key) && (!entry || !!entry.isLegacy || !!entry.found?.length)
    );
  }

  /** A task's effects elsewhere are as its last run here left them. */
  #takesEntries(task: Task): boolean {
    return !staysOnEngine(task) && (!mayHaveEffects(task) || !this.uses.states.get(task.name));
  }

  /** `lineage` is that of the outputs, if they are as the last run or restore left them. */
  async #fits(
    entry: Entry,
    task: Task,
    { sources, outputs, lineage }: { sources: Snapshot; outputs: Snapshot; lineage?: string },
  ): Promise<boolean> {
    const { local, found = [] } = entry;
    if (entry.tests && !(await this.uses.store.verifyBlob(entry.tests.content))) return false;
    if (local?.lineage && local.lineage !== lineage) return false;
    if (local?.checkout && local.checkout !== sha256(this.uses.plan.workspace)) return false;
    const beside = foundAmong(task, entry, outputs);
    if (beside.length < found.length) return false;
    const items = [
      ...filesOf(task, entry),
      ...beside,
      ...outputs.items.filter(({ path }) => isSource(task.sources, path)),
    ];
    if (!entry.isLegacy) return !missingOutputOf(task, items);
    return isLegacyResultSound(task, sources, items) && isLegacyEntryPortable(this.uses, task, entry);
  }

  #planRestore(task: Task, { entry, wanted }: Found, current: Snapshot, reason: string): CacheDecision {
    const outputs = this.uses.outputsOf(task);
    const objection = objectionToOutputs(task, wanted);
    if (objection) return { action: 'run', reason: `${reason}; ${objection}` };
    const changes = outputs.changesTo(wanted, current);
    const [source] = outputs.protectedFrom(changes);
    if (!source) return { action: 'restore', reason, entry, wanted, changes };
    return {
      action: 'run',
      reason: `${reason}; restoring would replace the source ${shownPath(task, source.path)}`,
    };
  }

  /** The caller holds the lock. An obstacle, such as a blob that another process has just evicted, costs a run. */
  async #restore(
    outputs: Outputs,
    fingerprint: Fingerprint,
    first: Restore,
    origin: string,
    progress: Progress,
  ): Promise<CacheAnswer> {
    const { store, states } = this.uses;
    const { task } = outputs;
    const { entry, reason, wanted } = first;
    let trouble = 'its outputs kept changing while they were restored';
    try {
      let current = await outputs.scan();
      const isFromNothing = !current.items.some(({ kind }) => kind !== 'folder');
      for (let tries = 0; tries < RESTORE_TRIES; tries++) {
        const decision = this.#planRestore(task, first, current, reason);
        if (decision.action !== 'restore') return { reason: decision.reason, notes: outputs.notes };
        const restored = await outputs.restore(decision.changes, decision.wanted, progress);
        if (!restored) {
          store.removeEntry(entry.key);
          trouble = 'its cache entry was damaged';
          break;
        }
        current = restored;
        const own = current.holding(wanted);
        if (!own) continue;

        const found = foundAmong(task, entry, current);
        const previous = states.get(task.name);
        // Replacing a file makes some file systems write it out at once, which costs more than a small restore.
        const isAsBefore =
          previous?.key === fingerprint.key && previous.outputsDigest === current.digest && previous.lineage;
        const state = isAsBefore
          ? previous
          : {
              ...stateOf(fingerprint, { all: current, own, found, isFromNothing }, previous),
              log: entry.log,
              tookMs: Number.isFinite(entry.tookMs) ? entry.tookMs : undefined,
              tests: entry.tests,
            };
        if (isOverdue()) await yieldToEventLoop();
        if (!isAsBefore) states.set(task.name, state);
        const done = task.outputs.length ? `restored from ${origin}: ${reason}` : `found in ${origin}`;
        return { reason: done, notes: outputs.notes, result: resultOf(fingerprint, current, state) };
      }
    } catch (error) {
      progress.signal.throwIfAborted();
      trouble = `it could not be restored: ${shownError(task, error)}`;
    }
    this.#setbacks.set(task, `${reason}; ${trouble}`);
    return { reason: `${reason}; ${trouble}`, notes: outputs.notes };
  }

  /** What nothing in the workspace can tell. Only here does a task that has nothing to do ask an engine. */
  async #objectionToState(task: Task, state: TaskState): Promise<string | undefined> {
    const { plan, store, runtimes, isOffline } = this.uses;
    if (state.tests && !store.hasBlob(state.tests.content)) return 'its tests are no longer in the cache';
    if (unexportedPaths(task).length && !(await this.#isStillOnEngine(task, state)))
      return 'its outputs on the engine are gone or replaced';
    if (
      task.build &&
      !(state.image && (isOffline || (await (await builderFor(runtimes, plan.target)).holds(state.image))))
    )
      return 'its image is gone, or its tag or base image has moved';
    // A secret is known, and so kept out of logs and entries, only in a run that fetches it.
    const handsOnSecret =
      state.holdsSecret &&
      task.secrets.some(({ cache }) => !cache) &&
      plan.order.some((work) => plan.depsOf(work).includes(task));
    return handsOnSecret ? 'its outputs hold a secret, which its dependents need masked' : undefined;
  }

  async #isStillOnEngine(task: Task, { kept }: TaskState): Promise<boolean> {
    const { plan, states, runtimes, isOffline } = this.uses;
    const paths = unexportedPaths(task);
    if (!kept || paths.some((path) => states.get(unexportedStateName(path))?.kept?.execution !== kept.execution))
      return false;
    return isOffline || (await (await runtimes.containers(plan.target)).volumes.stampOf(paths)) === kept.stamp;
  }
}

function whatChanged(task: Task, fingerprint: Fingerprint, state: TaskState | undefined): string {
  if (!state?.inputs) return state?.caveat ?? 'it has not run here before';
  return describeChange(task, state.inputs, inputsOf(fingerprint)) || (state.caveat ?? 'its last result was not kept');
}
