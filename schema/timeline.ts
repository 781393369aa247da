// Where a run's time went, worked out from its record for the editor and the CLI alike.
import { hasEnded, isFailure, type RunRecord, type Span, type TaskRecord } from './reports';
import { formatDuration, plural } from './units';

/** A longer critical path is named by its ends. */
const MOST_NAMED = 8;

export type EndedSpan = Span & { durationMs: number };

export interface TimelineRow {
  task: TaskRecord;
  /** In order, and without overlap. Empty if it has not begun, or if its record does not say when. */
  spans: EndedSpan[];
  startMs: number;
  /** When its dependents could go on, which is before an upload ends. */
  endMs: number;
}

export interface Timeline {
  /** Milliseconds since 1970. All other times count from it. */
  startedAt: number;
  durationMs: number;
  /** In the order in which they began. */
  rows: TimelineRow[];
  /** The task that ended last, the dep that held that one up, and so on; first to last. */
  criticalPath: TimelineRow[];
  /** The sum of what the cached results took when they ran, over those whose time is known. */
  saved: { ms: number; tasks: number };
  /** The record is from a release that kept only when each task started and ended. */
  isCoarse: boolean;
}

export function timelineOf(run: RunRecord, now: number): Timeline {
  const recorded = run.tasks.map((task) => task.spans ?? coarseSpansOf(task, run));
  // A run whose process died has no end, so it lasts until the last thing that is known of it.
  const durationMs = recorded
    .flat()
    .reduce(
      (latest, span) => Math.max(latest, span.startMs + (span.durationMs ?? 0)),
      hasEnded(run.phase) ? run.durationMs : now - run.startedAt,
    );
  const rows = run.tasks
    .map((task, index) => rowOf(task, recorded[index] ?? [], durationMs))
    .sort((a, b) => Number(!a.spans.length) - Number(!b.spans.length) || a.startMs - b.startMs);
  const savings = run.tasks.flatMap(({ savedMs }) => savedMs ?? []);
  const hasSpans = run.tasks.some(({ spans }) => spans);
  return {
    startedAt: run.startedAt,
    durationMs,
    rows,
    criticalPath: hasSpans ? criticalPathOf(rows) : [],
    saved: { ms: savings.reduce((sum, ms) => sum + ms, 0), tasks: savings.length },
    isCoarse: !hasSpans && run.tasks.some(({ phase, startedAt }) => startedAt || phase === 'cached'),
  };
}

/** The critical path and the savings, as sentences. */
export function findingsOf({ criticalPath, saved }: Timeline): string[] {
  const names = criticalPath.map(({ task, startMs, endMs }) => `${task.name} (${formatDuration(endMs - startMs)})`);
  if (names.length > MOST_NAMED) names.splice(MOST_NAMED / 2, names.length - MOST_NAMED, '…');
  return [
    ...(names.length ? [`Critical path: ${names.join(' → ')}`] : []),
    ...(saved.tasks ? [`The cache saved ${formatDuration(saved.ms)} of work in ${plural(saved.tasks, 'task')}`] : []),
  ];
}

/** `waiting for a turn` */
export function describeSpan({ kind, detail }: Span): string {
  return detail ? `${kind} ${detail}` : kind;
}

function coarseSpansOf({ phase, startedAt, durationMs }: TaskRecord, run: RunRecord): Span[] {
  if (!startedAt) return [];
  const kind = phase === 'cached' ? 'checking' : 'running';
  return [{ kind, startMs: startedAt - run.startedAt, durationMs: hasEnded(phase) ? durationMs : undefined }];
}

function rowOf(task: TaskRecord, recorded: Span[], nowMs: number): TimelineRow {
  const own = recorded.filter(({ kind }) => kind !== 'uploading');
  const startMs = Math.max(0, own[0]?.startMs ?? 0);
  let reachedMs = startMs;
  const clip = (span: Span): EndedSpan => {
    const from = Math.max(reachedMs, span.startMs);
    reachedMs = Math.max(from, span.durationMs === undefined ? nowMs : span.startMs + span.durationMs);
    return { ...span, startMs: from, durationMs: reachedMs - from };
  };
  const spans = own.map(clip);
  const endMs = reachedMs;
  const uploads = recorded.filter(({ kind }) => kind === 'uploading').map(clip);
  return { task, spans: [...spans, ...uploads.filter(({ durationMs }) => durationMs)], startMs, endMs };
}

function criticalPathOf(rows: TimelineRow[]): TimelineRow[] {
  const begun = rows.filter(({ spans }) => spans.length);
  const byName = new Map(begun.map((row) => [row.task.name, row]));
  // A task that was cut short ends after the failure that stopped it, and the failure is what the run waited for.
  const wasStopped = ({ task }: TimelineRow) => task.phase === 'canceled' || task.phase === 'aborted';
  const hasFailure = begun.some(({ task }) => isFailure(task.phase));
  const counted = begun.filter((row) => !(hasFailure && wasStopped(row)));
  const awaited = new Set(counted.map(({ task }) => task.waitedFor));
  const ends = counted.filter(({ task }) => !awaited.has(task.name)).sort((a, b) => b.endMs - a.endMs);
  const path = new Set(ends.slice(0, 1));
  for (const { task } of path) {
    const before = task.waitedFor === undefined ? undefined : byName.get(task.waitedFor);
    if (before) path.add(before);
  }
  return [...path].reverse();
}
