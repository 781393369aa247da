import { randomUUID } from 'node:crypto';
import type { BuiltImage } from '../../../schema/built-image';
import { messageOf } from '../../../schema/errors';
import { portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import type { Entry } from '../../cache/entry';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { unexportedStateName } from '../../cache/task-states';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { type ScannedEntry, Snapshot } from '../../workspace/scan/snapshot';
import { sameStamp } from '../../workspace/scan/stamps';
import type { Plan } from '../plan/plan';
import { unexportedPaths } from '../plan/task-paths';
import type { Runtimes } from '../runtime/runtime';
import type { SecretFetcher } from '../secrets/fetcher';
import type { Fingerprinter } from './fingerprinter';
import type { OutputsOf } from './outputs';
import { type Outputs, storedItemsOf } from './outputs';
import type { PlanFiles } from './plan-files';
import type { Fingerprint, TaskResult, TaskResults } from './task-result';
import { resultOf, stateOf } from './task-result';

/** Looking at all inherited files after each quick task would take longer than the tasks, so those share a fingerprint. */
const QUICK_TASK_MS = 1000;
const SHARED_LOOK_DELAY_MS = 2000;

/** Those who wait for an execution. They may be other runs than the one whose writer this is. */
export interface Audience {
  note(text: string): void;
  upload(cacheName: string, entry: Entry): void;
}

export interface Success {
  task: Task;
  audience: Audience;
  /** Taken before the task ran. */
  fingerprint: Fingerprint;
  elapsedMs: number;
  isShareable: boolean;
  /** What somebody else had put among the outputs before the task ran. */
  found?: ScannedEntry[];
  /** Set if the result is already known not to match its key. */
  notCacheableBecause?: string;

  image?: BuiltImage;
}

interface Uses {
  plan: Plan;
  files: PlanFiles;
  fingerprinter: Fingerprinter;
  results: TaskResults;
  outputsOf: OutputsOf;
  secrets: SecretFetcher;
  store: Store;
  states: StateFiles<TaskState>;
  runtimes: Runtimes;
}

interface Candidate {
  task: Task;
  audience: Audience;
  state: TaskState;
  /** Writes the entry; absent where there can be none. */
  store?: () => void;
}

/** Turns successes into cache entries, once it is sure that nothing they could read changed while they ran. */
export class CacheWriter {
  #candidates: Candidate[] = [];
  #timer: NodeJS.Timeout | undefined;
  #settling: Promise<void> = Promise.resolve();

  constructor(readonly uses: Uses) {}

  /** The caller still holds the task's locks. */
  async success(success: Success): Promise<TaskResult> {
    const {
      task,
      audience,
      fingerprint: before,
      elapsedMs,
      isShareable,
      found = [],
      notCacheableBecause,
      image,
    } = success;
    const { plan, files, states, runtimes } = this.uses;
    const outputs = await files.outputs(task);
    const { fingerprint, edited } = await this.#scanAgain(task, before);
    const unexported = unexportedPaths(task);
    const stamp = unexported.length
      ? ((await (await runtimes.containers(plan.target)).volumes.stampOf(unexported)) ?? '')
      : undefined;
    const kept = stamp === undefined ? undefined : { stamp, execution: randomUUID() };
    const untouched = found.filter((item) => {
      const now = outputs.get(item.path);
      return now && sameStamp(now, item);
    });
    const foreign = untouched.length ? new Snapshot(task.directory, untouched).signatures() : undefined;
    const state: TaskState = { ...stateOf(fingerprint, outputs), foreign, kept, image };
    this.#guard(audience, () => {
      for (const path of unexportedPaths(task))
        states.set(unexportedStateName(path), { kept, outputs: {}, outputsDigest: '' });
    });

    const flaw = notCacheableBecause ?? (edited ? `${edited} changed while it ran` : linkedOutputOf(task, untouched));
    if (fingerprint.alwaysRunsBecause) this.#withhold({ task, audience, state }, undefined);
    else if (flaw) this.#withhold({ task, audience, state }, flaw);
    else {
      const store =
        kept || image ? undefined : await this.#capture({ task, audience, state }, fingerprint, outputs, isShareable);
      this.#candidates.push({ task, audience, state, store });
      if (elapsedMs > QUICK_TASK_MS || !task.definition.deps.length) await this.settle();
      else this.#timer ??= setTimeout(() => void this.settle(), SHARED_LOOK_DELAY_MS);
    }
    return resultOf(fingerprint, outputs, state);
  }

  /** Before a task runs: whatever becomes of it, its earlier result is no longer the last word. */
  starting(task: Task, fingerprint: Fingerprint, audience: Audience): void {
    const { states, store } = this.uses;
    this.#guard(audience, () => {
      const state = states.get(task.name);
      if (state?.key === fingerprint.key)
        states.set(task.name, { ...state, key: undefined, caveat: 'its last run did not succeed' });
      for (const path of unexportedPaths(task)) states.delete(unexportedStateName(path));
      if (state?.key === fingerprint.key) store.removeEntry(fingerprint.key);
    });
  }

  /** Applies `resetOnChange`. Returns what the task will find in its outputs that no build from nothing would. */
  async prepareOutputs(outputs: Outputs): Promise<ScannedEntry[]> {
    const { plan, results } = this.uses;
    const { task } = outputs;
    const resets = task.outputs.filter(({ reset }) => reset).map(({ path }) => path);
    if (resets.length) await outputs.remove(await outputs.scan(), resets);
    const isFromDep = (item: FileEntry) =>
      plan.sharersOf(task).some((other) => results.get(other)?.outputs.get(item.path));
    const { items } = await outputs.scan();
    return items.filter((item) => item.kind !== 'folder' && !outputs.isUsersWork(item.path) && !isFromDep(item));
  }

  /** Stores what is waiting for a shared scan. */
  settle(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const batch = this.#candidates;
    this.#candidates = [];
    if (batch.length) this.#settling = this.#settling.then(() => this.#settleBatch(batch));
    return this.#settling;
  }

  /** A source that is an output too, such as a lock file, counts as it is after the run. */
  async #scanAgain(task: Task, before: Fingerprint): Promise<{ fingerprint: Fingerprint; edited?: string }> {
    const { files, fingerprinter, outputsOf } = this.uses;
    const sources = await files.sources(task);
    const written = sources.writtenSince(before.sources);
    const own = outputsOf(task);
    const edited = written.find((path) => !own.holds(path) && !files.isFolderForOutput(path, sources));
    if (edited) return { fingerprint: before, edited: portablePath(task.directory, edited) };
    if (!written.length) return { fingerprint: before };
    return { fingerprint: fingerprinter.withSources(task, before.ingredients, sources) };
  }

  async #capture(
    { task, audience, state }: Candidate,
    fingerprint: Fingerprint,
    outputs: Snapshot,
    shareable: boolean,
  ): Promise<Candidate['store']> {
    const { store } = this.uses;
    try {
      for (const { kind, path, content, size } of outputs.items) {
        if (kind === 'file' && (await this.uses.secrets.isIn(path))) {
          state.holdsSecret = true;
          throw new Error(`${portablePath(task.directory, path)} holds a secret`);
        }
        if (kind === 'file' && !(await store.addFile(path, content, size)))
          throw new Error(`${path} changed meanwhile`);
      }
    } catch (error) {
      audience.note(`its outputs were not stored: ${messageOf(error)}`);
      return undefined;
    }
    const { identity } = fingerprint.ingredients.definition;
    const entry = {
      key: fingerprint.key,
      task: task.name,
      identity,
      createdAt: Date.now(),
      shareable,
      outputs: storedItemsOf(outputs),
    };
    return () => {
      store.putEntry(entry);
      audience.upload(task.cache.name, entry);
    };
  }

  async #settleBatch(batch: Candidate[]): Promise<void> {
    const deps = new Set(batch.flatMap(({ task }) => this.uses.plan.inheritedBy(task)));
    const disturbances = new Map(
      await Promise.all([...deps].map(async (dep) => [dep, await this.#disturbanceOf(dep).catch(messageOf)] as const)),
    );
    for (const { task, audience, state, store } of batch) {
      const flaw = this.uses.plan
        .inheritedBy(task)
        .map((dep) => disturbances.get(dep))
        .find(Boolean);
      if (flaw) this.#withhold({ task, audience, state }, flaw);
      else {
        this.#guard(audience, () => {
          store?.();
          this.uses.states.set(task.name, state);
        });
      }
    }
  }

  /** A change to a dep's files since the dep was done, other than by another task of this run. */
  async #disturbanceOf(dep: Task): Promise<string | undefined> {
    const { plan, files, results } = this.uses;
    const result = results.get(dep);
    if (!result) return undefined;
    // Tools keep scratch files among what they use, as in node_modules/.cache, so new files there do not count.
    const outputs = (await files.outputs(dep)).changedSince(result.outputs).filter((path) => result.outputs.get(path));
    const now = await files.sources(dep);
    const sources = now.writtenSince(result.sources).filter((path) => !files.isFolderForOutput(path, now));
    const path = [...sources, ...outputs].find((changed) => plan.writersOf(changed).every((writer) => writer === dep));
    return path && `${portablePath(plan.workspace, path)} of dep ${dep.name} changed while it ran`;
  }

  #withhold({ task, state, audience }: Candidate, flaw: string | undefined): void {
    if (flaw) audience.note(`not cached, because ${flaw}`);
    if (!flaw && !task.outputs.length && !task.sources.includes.length) return;
    const caveat = flaw && `its last result was not kept, because ${flaw}`;
    this.#guard(audience, () => this.uses.states.set(task.name, { ...state, key: undefined, caveat }));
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

/** A task writes through a link that it finds in place of an output, and what lies behind is not looked at. */
function linkedOutputOf({ directory, outputs }: Task, untouched: ScannedEntry[]): string | undefined {
  const link = untouched.find(({ kind, path }) => kind === 'link' && outputs.some((output) => output.path === path));
  return link && `its output ${portablePath(directory, link.path)} is a symbolic link that it did not make`;
}
