// One status for each task and service. The daemon makes it, and views only draw it.
// It is JSON output too, so it only gains fields.
import type { EndPhase, Explanation, Listing, Phase, TaskInfo, TaskRecord } from './reports';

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
  /** `succeeded` is for a task that the cache cannot vouch for. `broken` would fail before it starts. */
  state:
    | 'waiting'
    | 'running'
    | 'up-to-date'
    | 'succeeded'
    | 'stale'
    | 'not-run'
    | 'stopped'
    | 'failed'
    | 'blocked'
    | 'broken';
  /** The run that it waits or works in. */
  current?: { run: string; phase: Phase; activity?: string };
  /** How its last attempt ended. Being found in the cache counts as one. */
  last?: Attempt;
  /** What a run would do with it now. Absent while that is being worked out. */
  outlook?: Omit<Explanation, 'name'>;
  /** The ids of the watches that reach it. */
  watches: string[];
}

export interface Attempt
  extends Pick<TaskRecord, 'startedAt' | 'durationMs' | 'error' | 'log' | 'blockedBy' | 'keptUntil' | 'flaky'> {
  run: string;
  environment?: string;
  phase: EndPhase;
  endedAt: number;
}

export interface ListingWithStatus extends Listing {
  tasks: (TaskInfo & { status?: TaskStatus })[];
}

/** The statuses that have changed, or all of them the first time. */
export interface StatusUpdate<S extends Status> {
  /** The root build file. */
  file: string;
  changed: S[];
  removed: string[];
}

/** From what most needs a look to what least does. */
const TONES: Tone[] = ['running', 'waiting', 'bad', 'unknown', 'stale', 'idle', 'good'];
const COUNTED: [state: string, word: string][] = [
  ['running', 'running'],
  ['waiting', 'waiting'],
  ['failed', 'failed'],
  ['blocked', 'blocked'],
  ['broken', 'cannot run'],
  ['stale', 'stale'],
];

/** For a row or a node that stands for several: `1 running, 2 failed`. */
export function summarise(statuses: (Status & { state?: string })[]): Pick<Status, 'tone' | 'text' | 'isActive'> {
  const counts = COUNTED.flatMap(([counted, word]) => {
    const count = statuses.filter(({ state }) => state === counted).length;
    return count ? `${count} ${word}` : [];
  });
  return {
    tone: TONES.find((tone) => statuses.some((status) => status.tone === tone)) ?? 'idle',
    text: counts.join(', '),
    isActive: statuses.some(({ isActive }) => isActive),
  };
}

const MARKS: Record<Tone, string> = {
  idle: '○',
  waiting: '·',
  running: '›',
  good: '✓',
  stale: '●',
  bad: '✗',
  unknown: '?',
};

/** For where there are no icons. */
export function markedText({ tone, text }: Pick<Status, 'tone' | 'text'>): string {
  return `${MARKS[tone]} ${text}`;
}
