import type { BuiltImage } from '../../../schema/built-image';
import type { Task } from '../../analysis/resolved';
import type { Ingredients } from '../../cache/key';
import type { TaskState } from '../../cache/task-states';
import type { Snapshot } from '../../workspace/scan/snapshot';

/** What a task's inputs are at one moment. */
export interface Fingerprint {
  key: string;
  ingredients: Ingredients;
  sources: Snapshot;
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
}

/** Of the tasks of one plan that are done. */
export type TaskResults = Map<Task, TaskResult>;

export function resultOf(
  { key, sources, alwaysRunsBecause }: Fingerprint,
  outputs: Snapshot,
  state?: TaskState,
): TaskResult {
  const { kept, image } = state ?? {};
  return {
    key,
    sources,
    outputs,
    unexportedExecution: kept?.execution,
    image,
    alwaysRuns: alwaysRunsBecause !== undefined,
  };
}

export function stateOf({ key, ingredients, sources }: Fingerprint, outputs: Snapshot): TaskState {
  return {
    key,
    inputs: { ingredients, files: sources.signatures() },
    outputsDigest: outputs.digest,
    outputs: outputs.signatures(),
  };
}
