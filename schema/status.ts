// One status for each task and service. The daemon makes it, and views only draw it.
// It is JSON output too, so it only gains fields.
import type { EndPhase, Explanation, Phase, TaskRecord } from './reports';

/** How a status is coloured. */
export type Tone = 'idle' | 'waiting' | 'running' | 'good' | 'stale' | 'bad' | 'unknown';

export interface Status {
  name: string;
  tone: Tone;
  /** A few words, such as `stale: src/a.ts changed`. */
  text: string;
  /** Lines for a tooltip or a hover. */
  details: string[];
  /** Whether there is something to stop. */
  isActive: boolean;
}

export interface TaskStatus extends Status {
  state: 'waiting' | 'running' | 'up-to-date' | 'stale' | 'not-run' | 'succeeded' | 'failed' | 'blocked' | 'broken';
  /** The run that it waits or works in. */
  current?: { run: string; phase: Phase; activity?: string };
  /** How its last attempt ended. Being found in the cache counts as one. */
  last?: Attempt;
  /** What a run would do with it now. */
  outlook?: Omit<Explanation, 'name'>;
  /** The ids of the watches that reach it. */
  watches: string[];
}

export interface Attempt extends Pick<TaskRecord, 'startedAt' | 'durationMs' | 'error' | 'log'> {
  run: string;
  phase: EndPhase;
  /** The dep or service whose failure kept it from running. */
  blockedBy?: string;
}

/** The statuses that have changed, or all of them the first time. */
export interface StatusUpdate<S extends Status> {
  /** The root build file. */
  file: string;
  changed: S[];
  removed: string[];
}
