import { randomUUID } from 'node:crypto';
import { messageOf } from '../../../schema/errors';
import { portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { keyOf } from '../../cache/key';
import type { SharedCaches } from '../../cache/shared';
import type { BuiltImage, TaskState } from '../../cache/task-states';
import { type ScannedEntry, Snapshot } from '../../workspace/scan/snapshot';
import { sameStamp } from '../../workspace/scan/stamps';
import { factsOf, keptWriterName, stateOf } from './cache-lookup';
import { type Fingerprint, type Fingerprinter, type TaskResult, unexportedPaths } from './fingerprinter';
import { Outputs, storedItemsOf } from './outputs';

/** Looking at all inherited files after each quick task would take longer than the tasks, so those share a look. */
const QUICK_TASK_MS = 1000;
const SHARED_LOOK_DELAY_MS = 2000;

export interface Success {
  task: Task;
  /** Taken before the task ran. */
  look: Fingerprint;
  elapsedMs: number;
  isShareable: boolean;
  /** What somebody else had put among the outputs before the task ran. */
  found?: ScannedEntry[];
  /** Set if the result is already known not to match its key. */
  notCacheableBecause?: string;
  keptStamp?: string;
  image?: BuiltImage;
}

interface Candidate {
  task: Task;
  state: TaskState;
  /** Writes the entry; absent where there can be none. */
  store?: () => void;
}

/** Turns successes into cache entries, once it is sure that nothing they could read changed while they ran. */
export class CacheWriter {
  #candidates: Candidate[] = [];
  #timer: NodeJS.Timeout | undefined;
  #settling: Promise<void> = Promise.resolve();
  #isClosed = false;

  constructor(
    readonly inspector: Fingerprinter,
    readonly shared: SharedCaches,
    readonly addNote: (task: Task, note: string) => void,
  ) {}

  /** The caller still holds the task's locks. */
  async success(success: Success): Promise<TaskResult> {
    const { task, look: before, elapsedMs, isShareable, found = [], notCacheableBecause, keptStamp, image } = success;
    const { inspector } = this;
    const outputs = await inspector.outputs(task);
    const { look, edited } = await this.#lookAgain(task, before);
    const kept = keptStamp === undefined ? undefined : { stamp: keptStamp, execution: randomUUID() };
    const untouched = found.filter((item) => {
      const now = outputs.get(item.path);
      return now && sameStamp(now, item);
    });
    const foreign = untouched.length ? new Snapshot(task.directory, untouched).signatures() : undefined;
    const state: TaskState = { ...stateOf(look, outputs), foreign, kept, image };
    this.#guard(task, () => {
      for (const path of unexportedPaths(task))
        inspector.parts.states.set(keptWriterName(path), { kept, outputs: {}, outputsDigest: '' });
    });

    const flaw = notCacheableBecause ?? (edited ? `${edited} changed while it ran` : linkedOutputOf(task, untouched));
    if (look.alwaysRunsBecause) this.#withhold(task, state, undefined);
    else if (flaw) this.#withhold(task, state, flaw);
    else {
      const store = kept || image ? undefined : await this.#capture({ task, state }, look, outputs, isShareable);
      this.#candidates.push({ task, state, store });
      if (this.#isClosed || elapsedMs > QUICK_TASK_MS || !task.definition.deps.length) await this.settle();
      else this.#timer ??= setTimeout(() => void this.settle(), SHARED_LOOK_DELAY_MS);
    }
    return factsOf(look, outputs, state);
  }

  /** Before a task runs: whatever becomes of it, its earlier result is no longer the last word. */
  starting(task: Task, look: Fingerprint): void {
    const { states, store } = this.inspector.parts;
    this.#guard(task, () => {
      const state = states.get(task.name);
      if (state?.key === look.key)
        states.set(task.name, { ...state, key: undefined, caveat: 'its last run did not succeed' });
      for (const path of unexportedPaths(task)) states.delete(keptWriterName(path));
      if (state?.key === look.key) store.removeEntry(look.key);
    });
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.settle();
  }

  settle(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const batch = this.#candidates;
    this.#candidates = [];
    if (batch.length) this.#settling = this.#settling.then(() => this.#settleBatch(batch));
    return this.#settling;
  }

  /** A source that is an output too, such as a lock file, counts as it is after the run. */
  async #lookAgain(task: Task, before: Fingerprint): Promise<{ look: Fingerprint; edited?: string }> {
    const { parts, plan } = this.inspector;
    const sources = await this.inspector.sources(task);
    const written = sources.writtenSince(before.sources);
    const own = new Outputs(parts, plan, task);
    const edited = written.find((path) => !own.holds(path) && !this.inspector.isFolderForOutput(path, sources));
    if (edited) return { look: before, edited: portablePath(task.directory, edited) };
    if (!written.length) return { look: before };
    this.inspector.onLook?.(task, sources);
    const ingredients = { ...before.ingredients, sources: sources.digest };
    return { look: { ...before, sources, ingredients, key: keyOf(ingredients) } };
  }

  async #capture(
    { task, state }: Candidate,
    look: Fingerprint,
    outputs: Snapshot,
    shareable: boolean,
  ): Promise<Candidate['store']> {
    const { store } = this.inspector.parts;
    try {
      for (const { kind, path, content, size } of outputs.items) {
        if (kind === 'file' && (await this.inspector.secrets?.isIn(path))) {
          state.holdsSecret = true;
          throw new Error(`${portablePath(task.directory, path)} holds a secret`);
        }
        if (kind === 'file' && !(await store.addFile(path, content, size)))
          throw new Error(`${path} changed meanwhile`);
      }
    } catch (error) {
      this.addNote(task, `its outputs were not stored: ${messageOf(error)}`);
      return undefined;
    }
    const { identity } = look.ingredients.definition;
    const entry = {
      key: look.key,
      task: task.name,
      identity,
      createdAt: Date.now(),
      shareable,
      outputs: storedItemsOf(outputs),
    };
    return () => {
      store.putEntry(entry);
      this.shared.offer(task.cache.name, entry);
    };
  }

  async #settleBatch(batch: Candidate[]): Promise<void> {
    const deps = new Set(batch.flatMap(({ task }) => this.inspector.plan.inheritedBy(task)));
    const disturbances = new Map(
      await Promise.all([...deps].map(async (dep) => [dep, await this.#disturbanceOf(dep).catch(messageOf)] as const)),
    );
    for (const { task, state, store } of batch) {
      const flaw = this.inspector.plan
        .inheritedBy(task)
        .map((dep) => disturbances.get(dep))
        .find(Boolean);
      if (flaw) this.#withhold(task, state, flaw);
      else {
        this.#guard(task, () => {
          store?.();
          this.inspector.parts.states.set(task.name, state);
        });
      }
    }
  }

  /** A change to a dep's files since the dep was done, other than by another task of this run. */
  async #disturbanceOf(dep: Task): Promise<string | undefined> {
    const { inspector } = this;
    const facts = inspector.facts.get(dep);
    if (!facts) return undefined;
    // Tools keep scratch files among what they use, as in node_modules/.cache, so new files there do not count.
    const outputs = (await inspector.outputs(dep))
      .changedSince(facts.outputs)
      .filter((path) => facts.outputs.get(path));
    const now = await inspector.sources(dep);
    const sources = now.writtenSince(facts.sources).filter((path) => !inspector.isFolderForOutput(path, now));
    const path = [...sources, ...outputs].find((changed) =>
      inspector.plan.writersOf(changed).every((writer) => writer === dep),
    );
    return path && `${portablePath(inspector.parts.workspace, path)} of dep ${dep.name} changed while it ran`;
  }

  #withhold(task: Task, state: TaskState, flaw: string | undefined): void {
    if (flaw) this.addNote(task, `not cached, because ${flaw}`);
    if (!flaw && !task.outputs.length && !task.sources.includes.length) return;
    const caveat = flaw && `its last result was not kept, because ${flaw}`;
    this.#guard(task, () => this.inspector.parts.states.set(task.name, { ...state, key: undefined, caveat }));
  }

  /** A cache that cannot be written costs the next run time, not this run its success. */
  #guard(task: Task, write: () => void): void {
    try {
      write();
    } catch (error) {
      this.addNote(task, `the cache could not be written: ${messageOf(error)}`);
    }
  }
}

/** A task writes through a link that it finds in place of an output, and what lies behind is not looked at. */
function linkedOutputOf({ directory, outputs }: Task, untouched: ScannedEntry[]): string | undefined {
  const link = untouched.find(({ kind, path }) => kind === 'link' && outputs.some((output) => output.path === path));
  return link && `its output ${portablePath(directory, link.path)} is a symbolic link that it did not make`;
}
