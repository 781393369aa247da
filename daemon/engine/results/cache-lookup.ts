import { messageOf } from '../../../schema/errors';
import { isWithin } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import type { Entry } from '../../cache/entry';
import { describeChange, differences, summarise } from '../../cache/reasons';
import type { SharedCaches } from '../../cache/shared';
import type { TaskState } from '../../cache/task-states';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Changes } from '../../workspace/write/rewrite';
import type { Outcome } from '../run/executions';
import { builderFor } from '../runtime/builder';
import type { Progress } from '../runtime/runtime';
import { type Fingerprint, type Fingerprinter, staysOnEngine, type TaskResult, unexportedPaths } from './fingerprinter';
import { Outputs, taskIdOf } from './outputs';

export type CacheDecision =
  | { action: 'run'; reason: string }
  | { action: 'skip'; reason: string; facts: TaskResult }
  | { action: 'restore'; reason: string; entry: Entry; changes: Changes };

/** Decides whether an earlier result will do, and puts it in place. */
export class CacheLookup {
  /** Why a restore failed, for the attempts that follow and no longer find the entry. */
  readonly #setbacks = new Map<Task, string>();
  #bystanders: Task[] | undefined;

  constructor(
    readonly inspector: Fingerprinter,
    readonly shared: SharedCaches,
    /** Takes it on trust that the engine still has the images and the volumes that were made. */
    readonly isOffline = false,
  ) {}

  /** Changes nothing, and asks no shared cache. `offered` stands in for the local cache's entry. */
  async verdict(task: Task, look: Fingerprint, offered?: Entry): Promise<CacheDecision> {
    const { parts, plan } = this.inspector;
    const mustRunReason = this.mustRunReason(task, look);
    if (mustRunReason) return { action: 'run', reason: mustRunReason };

    const state = parts.states.get(task.name);
    const outputs = await this.inspector.outputs(task);
    const hasKept = unexportedPaths(task).length > 0;
    if (state?.key === look.key && state.outputsDigest === outputs.digest) {
      if (hasKept && !(await this.#isStillKept(task, state)))
        return { action: 'run', reason: 'its outputs on the engine are gone or replaced' };
      if (task.build && !(await this.#isStillBuilt(state)))
        return { action: 'run', reason: 'its image is gone, or its tag or base image has moved' };
      if (state.holdsSecret && this.#handsOnUnknownSecret(task))
        return { action: 'run', reason: 'its outputs hold a secret, which its dependents need masked' };
      return { action: 'skip', reason: 'up to date', facts: factsOf(look, outputs, state) };
    }

    const reason = whatChanged(look, outputs, state);
    const entry = staysOnEngine(task) ? undefined : (offered ?? parts.store.entry(look.key));
    if (!entry) return { action: 'run', reason };
    const changes = new Outputs(parts, plan, task).changesTo(entry, outputs);
    if (typeof changes === 'string') return { action: 'run', reason: `${reason}; ${changes}` };
    // Such an entry holds the other task's files as they were then, and a restore would bring those back too.
    const neighbour = (changes.create.length || changes.remove.length) && this.#unorderedSharer(task);
    if (neighbour) return { action: 'run', reason: `${reason}; it shares an output with ${neighbour.name}` };
    return { action: 'restore', reason, entry, changes };
  }

  mustRunReason(task: Task, look: Fingerprint): string | undefined {
    const { request, targets } = this.inspector.plan;
    if (task.build && request.pull) return '--pull was given';
    return look.alwaysRunsBecause ?? (request.force && targets.includes(task) ? 'the cache was bypassed' : undefined);
  }

  /** The outcome if the task need not run; else the reason why it must. */
  async attempt(
    task: Task,
    look: Fingerprint,
    progress: Progress,
    { isLocked }: { isLocked: boolean },
  ): Promise<Outcome | string> {
    const { parts, plan } = this.inspector;
    let verdict = await this.verdict(task, look);
    let origin = 'the cache';
    if (verdict.action === 'run' && (await this.#fetch(task, look, progress))) {
      verdict = await this.verdict(task, look);
      origin = `the shared cache "${task.cache.name}"`;
    }
    if (verdict.action === 'run') return this.#setbacks.get(task) ?? verdict.reason;
    parts.store.markUsed(look.key);
    if (verdict.action === 'skip') return { phase: 'cached', reason: verdict.reason, facts: verdict.facts };

    const outputs = new Outputs(parts, plan, task);
    let hasWaited = false;
    const activity = (text: string) => {
      hasWaited = true;
      progress.activity(text);
    };
    const unlock = isLocked
      ? undefined
      : await parts.locks.acquire(outputs.claim({ reading: false }), { signal: progress.signal, activity });
    try {
      if (hasWaited) return await this.attempt(task, await this.inspector.look(task), progress, { isLocked: true });
      // Another process may evict a blob at any moment. That, like any obstacle, costs a run and not the build.
      const trouble = await outputs.restore(verdict.entry, verdict.changes).then(
        (isWhole) => (isWhole ? undefined : 'its cache entry was damaged'),
        (error) => `it could not be restored: ${messageOf(error)}`,
      );
      if (trouble) {
        parts.store.removeEntry(look.key);
        const reason = [verdict.reason, trouble, ...outputs.notes].join('; ');
        this.#setbacks.set(task, reason);
        return reason;
      }
      const restored = await this.inspector.outputs(task);
      const state = parts.states.get(task.name);
      if (state?.key !== look.key || state.outputsDigest !== restored.digest)
        parts.states.set(task.name, { ...stateOf(look, restored), foreign: state?.foreign });
      const reason = task.outputs.length ? `restored from ${origin}: ${verdict.reason}` : `found in ${origin}`;
      return { phase: 'cached', reason, notes: outputs.notes, facts: factsOf(look, restored) };
    } finally {
      unlock?.();
    }
  }

  /** Whether a shared cache could help. */
  mayFetch(task: Task, look: Fingerprint): boolean {
    return (
      this.shared.has(task.cache.name) &&
      !this.mustRunReason(task, look) &&
      !staysOnEngine(task) &&
      !this.inspector.parts.store.entry(look.key)
    );
  }

  async #fetch(task: Task, look: Fingerprint, progress: Progress): Promise<boolean> {
    return this.mayFetch(task, look) && this.shared.fetch(task.cache.name, look.key, progress.signal);
  }

  /** A secret is known, and so kept out of logs and entries, only in a run that fetches it. */
  #handsOnUnknownSecret(task: Task): boolean {
    const { plan } = this.inspector;
    return task.secrets.some(({ cache }) => !cache) && plan.order.some((work) => plan.depsOf(work).includes(task));
  }

  async #isStillBuilt({ image }: TaskState): Promise<boolean> {
    const { parts, plan } = this.inspector;
    return image !== undefined && (this.isOffline || (await builderFor(parts.runtimes, plan)).holds(image));
  }

  /** A task that has nothing to do asks the engine only where nothing on disk can tell. */
  async #isStillKept(task: Task, state: TaskState): Promise<boolean> {
    const { parts, plan } = this.inspector;
    const paths = unexportedPaths(task);
    if (!paths.every((path) => parts.states.get(keptWriterName(path))?.kept?.execution === state.kept?.execution))
      return false;
    if (!state.kept) return false;
    return (
      this.isOffline ||
      (await (await parts.runtimes.containers(plan.target)).unexportedStamp(paths)) === state.kept.stamp
    );
  }

  #unorderedSharer(task: Task): Task | undefined {
    const { plan } = this.inspector;
    const overlaps = (other: Task) =>
      other.outputs.some((a) => task.outputs.some((b) => isWithin(a.path, b.path) || isWithin(b.path, a.path))) &&
      taskIdOf(other) !== taskIdOf(task);
    return [...plan.sharersOf(task), ...this.#otherWriters().filter(overlaps)].find(
      (other) => !plan.inheritedBy(task).includes(other) && !plan.inheritedBy(other).includes(task),
    );
  }

  /** Tasks outside the plan that have left outputs here. One that is only ever extended has left none. */
  #otherWriters(): Task[] {
    const { parts, plan } = this.inspector;
    if (!this.#bystanders) {
      const planned = new Set(plan.tasks.map(({ definition }) => definition));
      this.#bystanders = [...plan.model.tasks.values()]
        .filter((definition) => !planned.has(definition) && parts.states.get(definition.name))
        .map((definition) => plan.work(definition));
    }
    return this.#bystanders;
  }
}

/** The state that says which execution last wrote an `export: false` path. */
export function keptWriterName(path: string): string {
  return `\0kept ${path}`;
}

export function factsOf(
  { key, sources, alwaysRunsBecause }: Fingerprint,
  outputs: Snapshot,
  state?: TaskState,
): TaskResult {
  const { kept, image } = state ?? {};
  return { key, sources, outputs, keptExecution: kept?.execution, image, alwaysRuns: alwaysRunsBecause !== undefined };
}

export function stateOf({ key, ingredients, sources }: Fingerprint, outputs: Snapshot): TaskState {
  return {
    key,
    inputs: { ingredients, files: sources.signatures() },
    outputsDigest: outputs.digest,
    outputs: outputs.signatures(),
  };
}

function whatChanged(look: Fingerprint, outputs: Snapshot, state: TaskState | undefined): string {
  if (!state?.inputs) return state?.caveat ?? 'it has not run here before';
  if (state.key === look.key) return summarise(differences(state.outputs, outputs.signatures(), 'output '));
  return (
    describeChange(state.inputs, { ingredients: look.ingredients, files: look.sources.signatures() }) ||
    (state.caveat ?? 'its last result was not kept')
  );
}
