import type { Explanation, TaskRecord } from '../../schema/reports';

/** What the engine knows of a project's tasks. The language server itself runs nothing. */
export interface Live {
  /** From the events received so far; it never waits. */
  statusOf(rootFile: string, task: string): TaskStatus;
  explain(rootFile: string, task: string): Promise<Explanation | undefined>;
  onChange(listener: () => void): void;
  /** For editors that have no commands of their own for it. */
  start(rootFile: string, task: string, options: { watch: boolean }): Promise<void>;
  stop(rootFile: string, task: string): Promise<void>;
}

export interface TaskStatus {
  /** In progress, or else the last that came to a result. */
  latest?: TaskRecord;
  isWatched: boolean;
}
