import { randomUUID } from 'node:crypto';
import type { BuiltImage } from '../../../schema/built-image';
import { messageOf } from '../../../schema/errors';
import type { TestResults } from '../../../schema/tests';
import { outputHolding } from '../../analysis/keys/outputs';
import type { Task } from '../../analysis/resolved';
import { shownError, shownPath, shownPattern } from '../../analysis/shown';
import type { Entry } from '../../cache/entry';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { NO_RESULT, unexportedStateName } from '../../cache/task-states';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { isNamedOutput, mayHaveEffects, missingOutputOf, staysOnEngine, unexportedPaths } from '../plan/task-paths';
import type { Runtimes } from '../runtime/runtime';
import type { SecretFetcher } from '../secrets/fetcher';
import type { Restriction } from './capture';
import { capture, captureBlob } from './capture';
import { DepCheck, followSources } from './disturbances';
import { beginEffects } from './effects';
import type { Fingerprinter } from './fingerprinter';
import type { RunOutputs } from './outputs';
import type { PlanFiles, Trees } from './plan-files';
import { NO_FILES } from './plan-files';
import type { Fingerprint, TaskResult, TaskResults } from './task-result';
import { resultOf, stateOf } from './task-result';
import { keepWithResult } from './tests/stored-tests';

/** Scanning all inherited files after each quick task would take longer than the tasks, so those share a scan. */
const QUICK_TASK_MS = 1000;
const SHARED_SCAN_DELAY_MS = 2000;
const MOST_FAILURES_KEPT = 50;

/** Those who wait for an execution. They may be other runs than the one whose writer this is. */
export interface Audience {
  note(text: string): void;
  activity(text: string): void;
  upload(cacheName: string, entry: Entry): void;
}

/** A task that has begun to run. */
export interface Attempt {
  task: Task;
  audience: Audience;
  /** Taken before it ran. */
  fingerprint: Fingerprint;
  startedAt: number;
  /** To be called whatever its end. */
  stopFollowing: ReturnType<typeof followSources>;
  settleEffects: ReturnType<typeof beginEffects>;
}

export interface Success {
  outputs: RunOutputs;
  log?: { tail: Buffer | undefined; isTerminal: boolean };
  tests?: TestResults;
  /** Set if the result is already known not to match its key. */
  notCacheableBecause?: string;
  image?: BuiltImage;
  /** What its place showed whatever happened on the host. */
  shared?: Trees;
}

/** By task: the states of successes that still wait for their last check. A forecast takes them as good. */
export type UnsettledStates = Map<string, TaskState>;

interface Uses {
  unsettled: UnsettledStates;
  plan: Plan;
  files: PlanFiles;
  fingerprinter: Fingerprinter;
  results: TaskResults;
  secrets: SecretFetcher;
  store: Store;
  states: StateFiles<TaskState>;
  shared: SharedCaches;
  runtimes: Runtimes;
}

/** A result that is stored once its deps' files have been checked. */
interface Candidate extends Attempt {
  state: TaskState;
  /** The state that it is to replace. Another one there means that the task has run again. */
  previous: TaskState | undefined;
  entry?: Entry;
  restriction?: Restriction;
  shared?: Trees;
}

/** Turns successes into cache entries, once it is sure that nothing they could read changed while they ran. */
export class CacheWriter {
  #candidates: Candidate[] = [];
  #timer: NodeJS.Timeout | undefined;
  #settling: Promise<void> = Promise.resolve();

  constructor(readonly uses: Uses) {}

  /** Before a task runs. Unless it succeeds, neither its last result nor an entry for its key will do any more. */
  begin(task: Task, fingerprint: Fingerprint, audience: Audience): Attempt {
    const { plan, states, store } = this.uses;
    const { key, sources } = fingerprint;
    this.uses.unsettled.delete(task.name);
    const state = states.get(task.name);
    const isCacheable = sources.hasFiles && task.cache.method !== 'none';
    const isRepeat = state?.key === key || plan.request.force || plan.request.cache === 'none';
    // A debugger can change what a program does, so its run says nothing against a stored result.
    const mayContradict = isCacheable && isRepeat && !plan.isDebugged(task);
    const hasEffects = isCacheable && mayHaveEffects(task);
    this.#guard(audience, () => {
      for (const path of unexportedPaths(task)) states.delete(unexportedStateName(path));
      if (!mayContradict && !hasEffects) return;
      const failed = mayContradict ? [...(state?.failed ?? []), key].slice(-MOST_FAILURES_KEPT) : state?.failed;
      states.set(task.name, {
        ...(state ?? NO_RESULT),
        key: undefined,
        caveat: 'its last run did not succeed',
        failed,
      });
      if (mayContradict) store.removeEntry(key);
    });
    const stopFollowing = followSources(this.uses, task, fingerprint.alwaysRunsBecause ? NO_FILES : sources);
    return {
      task,
      audience,
      fingerprint,
      startedAt: Date.now(),
      stopFollowing,
      settleEffects: beginEffects(this.uses, task),
    };
  }

  /** The caller still holds the task's locks. */
  async succeed(
    attempt: Attempt,
    { outputs, log, tests, notCacheableBecause, image, shared }: Success,
  ): Promise<TaskResult> {
    const { plan, store, states } = this.uses;
    const { task, audience } = attempt;
    const tookMs = Date.now() - attempt.startedAt;
    const { fingerprint, flaw: ofSources } = await this.#checkSources(attempt);
    const previous = states.get(task.name);
    const state: TaskState = {
      ...stateOf(fingerprint, outputs, previous),
      kept: await this.#noteUnexported(attempt),
      image,
      tookMs,
    };
    const candidate: Candidate = { ...attempt, fingerprint, state, previous, shared };
    const missing = missingOutputOf(task, outputs.all.items);
    const ofOutputs = missing
      ? `it did not write its output ${shownPattern(missing.pattern)}. If it need not, give that "optional: true"`
      : linkedOutputOf(task, outputs.found);
    const flaw = notCacheableBecause ?? ofSources ?? ofOutputs;
    if (fingerprint.alwaysRunsBecause) {
      if (missing) audience.note(`it did not write its output ${shownPattern(missing.pattern)}`);
      if (task.outputs.length || task.sources.includes.length) this.#withhold(candidate, undefined);
    } else if (flaw) this.#withhold(candidate, flaw);
    else {
      try {
        state.log = await captureBlob(store, log?.tail);
        if (state.log && log?.isTerminal) state.log.isTerminal = true;
        state.tests = await keepWithResult(store, tests);
        const isUpdate = task.definition.imported?.install && !outputs.isFromNothing;
        if (!staysOnEngine(task) && !isUpdate)
          Object.assign(
            candidate,
            await capture(this.uses, task, fingerprint, outputs, state, { activity: audience.activity }),
          );
      } catch (error) {
        audience.note(`its outputs were not stored: ${shownError(task, error)}`);
      }
      this.#candidates.push(candidate);
      this.uses.unsettled.set(task.name, state);
      // Once the locks are released, a task that shares an output with a dep may write to it.
      const isUrgent =
        !task.definition.deps.length || plan.paths.hasSharers || Date.now() - attempt.startedAt > QUICK_TASK_MS;
      if (isUrgent) await this.settle();
      else this.#timer ??= setTimeout(() => void this.settle(), SHARED_SCAN_DELAY_MS);
    }
    return resultOf(fingerprint, outputs.all, { ...state, log: undefined });
  }

  /** Stores what is waiting for a shared scan. */
  settle(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const batch = this.#candidates.splice(0);
    if (!batch.length) return this.#settling;
    this.#settling = this.#settling.then(async () => {
      const check = new DepCheck(this.uses);
      for (const candidate of batch) {
        const { task, fingerprint, shared } = candidate;
        const flaw = await check.disturbanceOf(task, fingerprint, shared).catch(messageOf);
        if (flaw) this.#withhold(candidate, flaw);
        else this.#store(candidate);
        const { unsettled } = this.uses;
        if (unsettled.get(candidate.task.name) === candidate.state) unsettled.delete(candidate.task.name);
      }
    });
    return this.#settling;
  }

  /** A source that is an output too counts as it is after the run. */
  async #checkSources({
    task,
    fingerprint: before,
    stopFollowing,
  }: Attempt): Promise<{ fingerprint: Fingerprint; flaw?: string }> {
    const { files, fingerprinter } = this.uses;
    const sources = await files.sources(task);
    const transient = await stopFollowing(sources);
    const nameOf = (path: string) => shownPath(task, path);
    const written = sources.writtenSince(before.sources);
    const edited = written.find((path) => !outputHolding(task, path) && !files.isFolderForOutput(path, sources));
    if (edited)
      return {
        fingerprint: before,
        flaw: `${nameOf(edited)} changed while it ran. If the task writes it, list it in "generates" or exclude it from "src"`,
      };
    // A lock file that a worker's install has reformatted does not come back, so the next worker gets the old one again.
    const isAsSent = !written.length || (this.uses.plan.request.worker && task.definition.imported?.install);
    const fingerprint = isAsSent ? before : fingerprinter.withSources(task, before, sources);
    if (transient)
      return {
        fingerprint,
        flaw: `${transient} came and went while it ran. If the task makes it, exclude it from "src"`,
      };
    // In a folder, the task's own change cannot be told from an edit that it has not seen.
    const changed = sources
      .changedSince(before.sources)
      .find((path) => outputHolding(task, path) && !isNamedOutput(task, path));
    return {
      fingerprint,
      flaw:
        changed &&
        `${nameOf(changed)}, which is both a source and an output, changed while it ran. A run that changes nothing there will be`,
    };
  }

  /** Says which execution last filled the volumes of the task's `export: false` outputs. */
  async #noteUnexported({ task, audience }: Attempt): Promise<TaskState['kept']> {
    const { plan, states, runtimes } = this.uses;
    const paths = unexportedPaths(task);
    if (!paths.length) return undefined;
    const stamp = (await (await runtimes.containers(plan.target)).volumes.stampOf(paths)) ?? '';
    const kept = { stamp, execution: randomUUID() };
    for (const path of paths)
      this.#guard(audience, () => states.set(unexportedStateName(path), { ...NO_RESULT, kept }));
    return kept;
  }

  #store(candidate: Candidate): void {
    const { task, audience, state, entry, restriction } = candidate;
    if (restriction && restriction.cause !== state.told) audience.note(restriction.note);
    this.#guard(audience, () => {
      if (entry) {
        this.uses.store.putEntry(entry);
        candidate.settleEffects(candidate.fingerprint.key);
        audience.upload(task.cache.name, entry);
      }
    });
    this.#save(candidate, { ...state, told: restriction?.cause });
  }

  #withhold(candidate: Candidate, flaw: string | undefined): void {
    // A package manager may reformat a manifest, and the next run finds its install in place all the same.
    if (flaw && !candidate.task.definition.imported?.install) candidate.audience.note(`not cached, because ${flaw}`);
    const caveat = flaw && `its last result was not kept, because ${flaw.replace(/\. [A-Z].*/s, '')}`;
    this.#save(candidate, { ...candidate.state, key: undefined, caveat });
  }

  #save({ task, audience, previous }: Candidate, state: TaskState): void {
    const { states } = this.uses;
    this.#guard(audience, () => states.get(task.name) === previous && states.set(task.name, state));
  }

  /** A cache that cannot be written costs the next run time, not this run its success. */
  #guard(audience: Audience, write: () => void): void {
    try {
      write();
    } catch (error) {
      audience.note(`the cache could not be written: ${messageOf(error)}`);
    }
  }
}

/** A task writes through a link that it finds in place of an output, and what lies behind is not scanned. */
function linkedOutputOf(task: Task, found: FileEntry[]): string | undefined {
  const link = found.find(({ kind, path }) => kind === 'link' && task.outputs.some((output) => output.path === path));
  return (
    link &&
    `its output ${shownPath(task, link.path)} is a symbolic link that it did not make. Name the link's target in "generates"`
  );
}
