import { randomUUID } from 'node:crypto';
import nodePath from 'node:path';
import type { BuiltImage } from '../../../schema/built-image';
import { portablePath, resolvePortable } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import type { StoredLog, StoredTests } from '../../cache/entry';
import type { Ingredients } from '../../cache/key';
import { fileDifferences, type Inputs } from '../../cache/reasons';
import type { TaskState } from '../../cache/task-states';
import { type FileEntry, type Snapshot, signatureOf } from '../../workspace/scan/snapshot';

/** What a task's inputs are at one moment. */
export interface Fingerprint {
  key: string;
  ingredients: Ingredients;
  shownImage?: string;
  sources: Snapshot;
  /** The outputs of those deps that were scanned for it, and not taken from their results. */
  depOutputs: Map<Task, Snapshot>;
  /** Why no earlier result will do, whatever the key. */
  alwaysRunsBecause?: string;
}

/** What a finished task hands to its dependents. */
export interface TaskResult {
  key: string;
  sources: Snapshot;
  outputs: Snapshot;
  /** Stands for its `export: false` outputs. */
  unexportedExecution?: string;
  image?: BuiltImage;
  alwaysRuns: boolean;
  /** Its lazy outputs have not been looked at. `outputs` has no items, and the digest that they would have. */
  isDeferred?: boolean;
  /** It was deferred, and its outputs then turned out otherwise than its dependents' keys had them. */
  wasMisjudged?: boolean;
  log?: StoredLog;
  tookMs?: number;
  tests?: StoredTests;
}

/** Of the tasks of one plan that are done. */
export type TaskResults = Map<Task, TaskResult>;

export function resultOf(
  { key, sources, alwaysRunsBecause }: Fingerprint,
  outputs: Snapshot,
  state?: TaskState,
): TaskResult {
  const { kept, image, log, tookMs, tests } = state ?? {};
  return {
    key,
    sources,
    outputs,
    unexportedExecution: kept?.execution,
    image,
    log,
    tookMs,
    tests,
    alwaysRuns: alwaysRunsBecause !== undefined,
  };
}

export function stateOf(
  fingerprint: Fingerprint,
  { all, own, found, isFromNothing }: { all: Snapshot; own: Snapshot; found: FileEntry[]; isFromNothing: boolean },
  previous: TaskState | undefined,
): TaskState {
  const { key } = fingerprint;
  return {
    key,
    inputs: inputsOf(fingerprint),
    outputsDigest: all.digest,
    outputs: own.signatures(),
    found: found.map(({ path }) => portablePath(all.base, path)),
    lineage: (!isFromNothing && previous?.lineage) || randomUUID(),
    failed: previous?.failed?.filter((other) => other !== key),
    told: previous?.told,
  };
}

export function inputsOf({ ingredients, sources, shownImage }: Fingerprint): Inputs {
  return { ingredients, files: sources.signatures(), shownImage };
}

/** How the outputs differ from a state's result, for people. What others have added is no difference. */
export function damageTo(task: Task, state: TaskState, now: Snapshot): string[] {
  if (state.outputsDigest === now.digest) return [];
  const { outputs, found = [], lineage } = state;
  if (!outputs) return ['its outputs changed'];
  const itemAt = (name: string) => now.get(resolvePortable(task.directory, name));
  const [before, after]: [Record<string, string>, Record<string, string>] = [Object.create(null), Object.create(null)];
  let parent = { name: '', isGone: false };
  for (const [name, signature] of entriesOf(outputs)) {
    // A folder that is gone stands for all that was in it.
    const folder = name.slice(0, Math.max(0, name.lastIndexOf('/')));
    if (folder !== parent.name) parent = { name: folder, isGone: Object.hasOwn(outputs, folder) && !itemAt(folder) };
    if (parent.isGone) continue;
    const item = itemAt(name);
    if (item && signatureOf(item) === signature) continue;
    before[name] = signature;
    if (item) after[name] = signatureOf(item);
  }
  for (const [name, signature] of entriesOf(lineage ? {} : now.signatures()))
    if (!Object.hasOwn(outputs, name)) after[name] = signature;
  return [
    ...fileDifferences(task, before, after, 'output '),
    ...found
      .filter((name) => !itemAt(name))
      .map((name) => `output ${shownPath(task, nodePath.resolve(task.directory, name))} was removed`),
  ];
}

/** Without a list of them all, which for an install is large. */
function* entriesOf(record: Record<string, string>): Generator<[string, string]> {
  for (const name of Object.keys(record)) yield [name, record[name] as string];
}
