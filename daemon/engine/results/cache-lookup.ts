import { messageOf } from '../../../schema/errors';
import { isWithin } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import type { Entry } from '../../cache/entry';
import { describeChange, differences, summarise } from '../../cache/reasons';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { unexportedStateName } from '../../cache/task-states';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Changes } from '../../workspace/write/rewrite';
import type { Plan } from '../plan/plan';
import { staysOnEngine, taskIdOf, unexportedPaths } from '../plan/task-paths';
import type { Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import { builderFor } from '../runtime/runtime';
import type { Fingerprinter } from './fingerprinter';
import type { OutputsOf } from './outputs';
import type { PlanFiles } from './plan-files';
import type { Fingerprint, TaskResult } from './task-result';
import { resultOf, stateOf } from './task-result';

export type CacheDecision =
  | { action: 'run'; reason: string }
  | { action: 'skip'; reason: string; result: TaskResult }
  | { action: 'restore'; reason: string; entry: Entry; changes: Changes };

export type CacheAnswer =
  { isHit: false; reason: string } | { isHit: true; reason: string; result: TaskResult; notes: string[] };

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
  /** Why a restore failed, for the attempts that follow and no longer find the entry. */
  readonly #setbacks = new Map<Task, string>();
  #bystanders: Task[] | undefined;

  constructor(readonly uses: Uses) {}

  /** Changes nothing, and asks no shared cache. `offered` stands in for the local cache's entry. */
  async decide(task: Task, fingerprint: Fingerprint, offered?: Entry): Promise<CacheDecision> {
    const { store, states } = this.uses;
    const mustRunReason = this.mustRunReason(task, fingerprint);
    if (mustRunReason) return { action: 'run', reason: mustRunReason };

    const state = states.get(task.name);
    const outputs = await this.uses.files.outputs(task);
    const hasUnexported = unexportedPaths(task).length > 0;
    if (state?.key === fingerprint.key && state.outputsDigest === outputs.digest) {
      if (hasUnexported && !(await this.#isStillOnEngine(task, state)))
        return { action: 'run', reason: 'its outputs on the engine are gone or replaced' };
      if (task.build && !(await this.#isStillBuilt(state)))
        return { action: 'run', reason: 'its image is gone, or its tag or base image has moved' };
      if (state.holdsSecret && this.#handsOnUnknownSecret(task))
        return { action: 'run', reason: 'its outputs hold a secret, which its dependents need masked' };
      return { action: 'skip', reason: 'up to date', result: resultOf(fingerprint, outputs, state) };
    }

    const reason = whatChanged(fingerprint, outputs, state);
    const entry = staysOnEngine(task) ? undefined : (offered ?? store.entry(fingerprint.key));
    if (!entry) return { action: 'run', reason };
    const changes = this.uses.outputsOf(task).changesTo(entry, outputs);
    if (typeof changes === 'string') return { action: 'run', reason: `${reason}; ${changes}` };
    // Such an entry holds the other task's files as they were then, and a restore would bring those back too.
    const neighbour = (changes.create.length || changes.remove.length) && this.#unorderedSharer(task);
    if (neighbour) return { action: 'run', reason: `${reason}; it shares an output with ${neighbour.name}` };
    return { action: 'restore', reason, entry, changes };
  }

  mustRunReason(task: Task, fingerprint: Fingerprint): string | undefined {
    const { request, targets } = this.uses.plan;
    if (task.build && request.pull) return '--pull was given';
    return (
      fingerprint.alwaysRunsBecause ?? (request.force && targets.includes(task) ? 'the cache was bypassed' : undefined)
    );
  }

  /** Puts an earlier result in place, if one will do. */
  async use(
    task: Task,
    fingerprint: Fingerprint,
    progress: Progress,
    { isLocked }: { isLocked: boolean },
  ): Promise<CacheAnswer> {
    const { store, states } = this.uses;
    let decision = await this.decide(task, fingerprint);
    let origin = 'the cache';
    if (decision.action === 'run' && (await this.#fetch(task, fingerprint, progress))) {
      decision = await this.decide(task, fingerprint);
      origin = `the shared cache "${task.cache.name}"`;
    }
    if (decision.action === 'run') return { isHit: false, reason: this.#setbacks.get(task) ?? decision.reason };
    store.markUsed(fingerprint.key);
    if (decision.action === 'skip') return { isHit: true, reason: decision.reason, result: decision.result, notes: [] };

    const outputs = this.uses.outputsOf(task);
    let hasWaited = false;
    const activity = (text: string) => {
      hasWaited = true;
      progress.activity(text);
    };
    const unlock = isLocked ? undefined : await outputs.lock({ signal: progress.signal, activity });
    try {
      if (hasWaited)
        return await this.use(task, await this.uses.fingerprinter.of(task, { progress }), progress, { isLocked: true });
      // Another process may evict a blob at any moment. That, like any obstacle, costs a run and not the build.
      const trouble = await outputs.restore(decision.entry, decision.changes).then(
        (isWhole) => (isWhole ? undefined : 'its cache entry was damaged'),
        (error) => `it could not be restored: ${messageOf(error)}`,
      );
      if (trouble) {
        store.removeEntry(fingerprint.key);
        const reason = [decision.reason, trouble, ...outputs.notes].join('; ');
        this.#setbacks.set(task, reason);
        return { isHit: false, reason };
      }
      const restored = await this.uses.files.outputs(task);
      const state = states.get(task.name);
      if (state?.key !== fingerprint.key || state.outputsDigest !== restored.digest)
        states.set(task.name, { ...stateOf(fingerprint, restored), foreign: state?.foreign });
      const reason = task.outputs.length ? `restored from ${origin}: ${decision.reason}` : `found in ${origin}`;
      return { isHit: true, reason, notes: outputs.notes, result: resultOf(fingerprint, restored) };
    } finally {
      unlock?.();
    }
  }

  /** Whether a shared cache could help. */
  mayFetch(task: Task, fingerprint: Fingerprint): boolean {
    return (
      this.uses.shared.has(task.cache.name) &&
      !this.mustRunReason(task, fingerprint) &&
      !staysOnEngine(task) &&
      !this.uses.store.entry(fingerprint.key)
    );
  }

  async #fetch(task: Task, fingerprint: Fingerprint, progress: Progress): Promise<boolean> {
    return (
      this.mayFetch(task, fingerprint) && this.uses.shared.fetch(task.cache.name, fingerprint.key, progress.signal)
    );
  }

  /** A secret is known, and so kept out of logs and entries, only in a run that fetches it. */
  #handsOnUnknownSecret(task: Task): boolean {
    const { plan } = this.uses;
    return task.secrets.some(({ cache }) => !cache) && plan.order.some((work) => plan.depsOf(work).includes(task));
  }

  async #isStillBuilt({ image }: TaskState): Promise<boolean> {
    const { plan, runtimes } = this.uses;
    return image !== undefined && (this.uses.isOffline || (await builderFor(runtimes, plan.target)).holds(image));
  }

  /** A task that has nothing to do asks the engine only where nothing on disk can tell. */
  async #isStillOnEngine(task: Task, state: TaskState): Promise<boolean> {
    const { plan, states, runtimes } = this.uses;
    const paths = unexportedPaths(task);
    if (!paths.every((path) => states.get(unexportedStateName(path))?.kept?.execution === state.kept?.execution))
      return false;
    if (!state.kept) return false;
    return (
      this.uses.isOffline ||
      (await (await runtimes.containers(plan.target)).volumes.stampOf(paths)) === state.kept.stamp
    );
  }

  #unorderedSharer(task: Task): Task | undefined {
    const { plan } = this.uses;
    const overlaps = (other: Task) =>
      other.outputs.some((a) => task.outputs.some((b) => isWithin(a.path, b.path) || isWithin(b.path, a.path))) &&
      taskIdOf(other) !== taskIdOf(task);
    return [...plan.sharersOf(task), ...this.#otherWriters().filter(overlaps)].find(
      (other) => !plan.inheritedBy(task).includes(other) && !plan.inheritedBy(other).includes(task),
    );
  }

  /** Tasks outside the plan that have left outputs here. One that is only ever extended has left none. */
  #otherWriters(): Task[] {
    const { plan, states } = this.uses;
    if (!this.#bystanders) {
      const planned = new Set(plan.tasks.map(({ definition }) => definition));
      this.#bystanders = [...plan.model.tasks.values()]
        .filter((definition) => !planned.has(definition) && states.get(definition.name))
        .map((definition) => plan.work(definition));
    }
    return this.#bystanders;
  }
}

function whatChanged(fingerprint: Fingerprint, outputs: Snapshot, state: TaskState | undefined): string {
  if (!state?.inputs) return state?.caveat ?? 'it has not run here before';
  if (state.key === fingerprint.key) return summarise(differences(state.outputs, outputs.signatures(), 'output '));
  return (
    describeChange(state.inputs, { ingredients: fingerprint.ingredients, files: fingerprint.sources.signatures() }) ||
    (state.caveat ?? 'its last result was not kept')
  );
}
