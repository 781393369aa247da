// What the timeline's page shows, apart from the document.
import { hasEnded, isFailure, isSuccess, type Phase, type RunRecord } from '../../schema/reports';
import type { Tone } from '../../schema/status';
import { describeSpan, type Timeline, type TimelineRow } from '../../schema/timeline';
import { formatDuration, plural } from '../../schema/units';
import type { Saved } from './messages';

/** Past this many, cached tasks would push those that worked out of sight. */
const MOST_CACHED_ROWS = 15;
const LEAST_TICK_GAP = 80;
const TICK_STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500]
  .concat([1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1000, count * 60_000]))
  .sort((a, b) => a - b);
const HOUR_MS = 3_600_000;

type Filter = NonNullable<Saved['filter']>;

export function defaultFilterOf({ rows }: Timeline): Filter {
  const cached = rows.filter(({ task }) => task.phase === 'cached').length;
  const hasWorked = rows.some(({ task }) => task.startedAt);
  return cached > MOST_CACHED_ROWS && hasWorked ? 'worked' : 'all';
}

/** In the order in which they got to work, and then those that still wait. The critical path is always whole. */
export function rowsShown({ startedAt, rows, criticalPath }: Timeline, filter: Filter): TimelineRow[] {
  if (filter === 'critical') return criticalPath;
  const turnOf = ({ task, spans, startMs }: TimelineRow) =>
    task.startedAt ?? (spans.length && hasEnded(task.phase) ? startedAt + startMs : Number.MAX_SAFE_INTEGER);
  return rows
    .filter((row) => filter === 'all' || row.task.phase !== 'cached' || criticalPath.includes(row))
    .sort((a, b) => turnOf(a) - turnOf(b));
}

/** Round times for an axis that is `width` pixels long. */
export function ticksOf(durationMs: number, width: number): number[] {
  const leastMs = (durationMs * LEAST_TICK_GAP) / Math.max(width, LEAST_TICK_GAP);
  const step = TICK_STEPS_MS.find((ms) => ms >= leastMs) ?? Math.ceil(leastMs / HOUR_MS) * HOUR_MS;
  return Array.from({ length: Math.floor(durationMs / step) + 1 }, (_, index) => index * step);
}

export function figuresOf(run: RunRecord, { durationMs, criticalPath, saved, isCoarse }: Timeline): [string, string][] {
  const pathMs = criticalPath.reduce((sum, { startMs, endMs }) => sum + endMs - startMs, 0);
  const counts = new Map<Phase, number>();
  for (const { phase } of run.tasks) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  const cached = counts.get('cached') ?? 0;
  const unknown = isCoarse ? 'not recorded' : 'none';
  return [
    [hasEnded(run.phase) ? 'Took' : 'So far', formatDuration(durationMs)],
    [
      'Critical path',
      criticalPath.length ? `${formatDuration(pathMs)} in ${plural(criticalPath.length, 'task')}` : unknown,
    ],
    [
      'The cache saved',
      saved.tasks
        ? `${formatDuration(saved.ms)} in ${plural(saved.tasks, 'task')}`
        : cached
          ? 'an unknown time'
          : 'nothing',
    ],
    ['Tasks', [...counts].map(([phase, count]) => `${count} ${phase}`).join(', ') || 'none'],
  ];
}

/** Of a phase in this run, which is history. What a task is like now is its status. */
export function toneOf(phase: Phase): Tone {
  if (!hasEnded(phase)) return phase === 'pending' ? 'waiting' : 'running';
  return isSuccess(phase) ? 'good' : isFailure(phase) ? 'bad' : 'idle';
}

/** The few words beside a task's name. */
export function captionOf({ task: { phase, savedMs }, spans, startMs, endMs }: TimelineRow): string {
  if (phase === 'cached') return savedMs === undefined ? phase : `saved ${formatDuration(savedMs)}`;
  if (!spans.length) return phase;
  const took = formatDuration(endMs - startMs);
  if (!hasEnded(phase)) return `${spans.at(-1)?.kind} · ${took}`;
  return phase === 'succeeded' ? took : `${phase} · ${took}`;
}

/** How long it did each thing, in the order in which it first did. */
export function breakdownOf({ task, spans, startMs }: TimelineRow): { kind: string; text: string }[] {
  const totals = new Map<string, { kind: string; ms: number }>();
  if (task.waitedFor !== undefined) totals.set(`waiting for ${task.waitedFor}`, { kind: 'deps', ms: startMs });
  for (const span of spans) {
    const what = describeSpan(span);
    totals.set(what, { kind: span.kind, ms: (totals.get(what)?.ms ?? 0) + span.durationMs });
  }
  return [...totals].map(([what, { kind, ms }]) => ({ kind, text: `${what} ${formatDuration(ms)}` }));
}
