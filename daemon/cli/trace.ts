// A run in Chrome's trace event format, which Perfetto and chrome://tracing open. Its times are microseconds.
import type { RunRecord } from '../../schema/reports';
import { describeSpan, type EndedSpan, type TimelineRow, timelineOf } from '../../schema/timeline';

const pid = 1;
const [RUN_LANE, CRITICAL_LANE, FIRST_FREE_LANE] = [1, 2, 3];

export function traceOf(run: RunRecord, now: number) {
  const { rows, criticalPath, durationMs, saved } = timelineOf(run, now);
  const critical = new Set(criticalPath);
  // Slices of one thread must nest, so each goes into the first lane that is free by then.
  const busyUntil: number[] = [];
  const freeLane = (startMs: number, endMs: number) => {
    const free = busyUntil.findIndex((until) => until <= startMs);
    const index = free < 0 ? busyUntil.length : free;
    busyUntil[index] = endMs;
    return FIRST_FREE_LANE + index;
  };
  const begun = rows.filter(({ spans }) => spans.length);
  const tasks = begun.flatMap((row) =>
    slicesOf(row, critical.has(row) ? CRITICAL_LANE : freeLane(row.startMs, row.endMs)),
  );
  const uploads = begun
    .flatMap(({ task, spans }) => spans.filter(isUpload).map((span) => ({ ...span, name: task.name })))
    .sort((a, b) => a.startMs - b.startMs)
    .map((span) =>
      slice(`uploading ${span.name}`, span.kind, freeLane(span.startMs, span.startMs + span.durationMs), span),
    );
  const lanes = ['Run', 'Critical path', ...busyUntil.map((_, index) => `Lane ${index + 1}`)];
  const about = { run: run.id, phase: run.phase, startedAt: run.startedAt, savedMs: saved.ms };
  return {
    displayTimeUnit: 'ms',
    otherData: { ...about, criticalPath: criticalPath.map(({ task }) => task.name) },
    traceEvents: [
      { ph: 'M', name: 'process_name', pid, tid: RUN_LANE, args: { name: `swage ${run.title}` } },
      ...lanes.flatMap((name, index) => [
        { ph: 'M', name: 'thread_name', pid, tid: RUN_LANE + index, args: { name } },
        { ph: 'M', name: 'thread_sort_index', pid, tid: RUN_LANE + index, args: { sort_index: index } },
      ]),
      { ...slice(run.title, 'run', RUN_LANE, { startMs: 0, durationMs }), args: about },
      ...tasks,
      ...uploads,
    ],
  };
}

function slicesOf({ task, spans, startMs, endMs }: TimelineRow, lane: number) {
  const { name, phase, reason, error, runtime, waitedFor, savedMs } = task;
  const args = { phase, reason, error, runtime, waitedFor, savedMs };
  return [
    { ...slice(name, 'task', lane, { startMs, durationMs: endMs - startMs }), args },
    ...spans
      .filter((span) => span.durationMs && !isUpload(span))
      .map((span) => slice(describeSpan(span), span.kind, lane, span)),
  ];
}

function slice(name: string, cat: string, tid: number, time: Pick<EndedSpan, 'startMs' | 'durationMs'>) {
  return { ph: 'X', name, cat, pid, tid, ts: time.startMs * 1000, dur: time.durationMs * 1000 };
}

function isUpload({ kind }: EndedSpan): boolean {
  return kind === 'uploading';
}
