// The timeline's page: a row for each task, with a bar for each thing that it did.
import type { RunRecord } from '../../schema/reports';
import { describeSpan, type Timeline, type TimelineRow, timelineOf } from '../../schema/timeline';
import { formatDuration } from '../../schema/units';
import { button, byId, connectToHost, element } from '../pages/dom';
import { breakdownOf, captionOf, defaultFilterOf, figuresOf, rowsShown, ticksOf, toneOf } from './chart';
import type { FromPage, Saved, ToPage } from './messages';

const MOST_ZOOM = 64;
const LEGEND = {
  deps: 'waiting for deps',
  waiting: 'waiting',
  checking: 'checking the cache',
  restoring: 'restoring',
  starting: 'starting, stopping',
  syncing: 'syncing',
  running: 'running',
  storing: 'storing, uploading',
};

const host = connectToHost<FromPage, Saved>();
const saved: Saved = host.getState() ?? { zoom: 1, scroll: { left: 0, top: 0 } };
const [scroller, chart, axis, list] = [byId('scroller'), byId('chart'), byId('axis'), byId('rows')];
const filter = byId<HTMLSelectElement>('filter');
/** A row is filled anew only when its `look` changes, and a change of scale is left to the style sheet. */
const drawn = new Map<string, { line: HTMLElement; look: string }>();
let shown: { run: RunRecord; timeline: Timeline } | undefined;
let rows: TimelineRow[] = [];
let detailsLook = '';

window.addEventListener('message', ({ data: message }: MessageEvent<ToPage>) => {
  byId('trouble').textContent = message.type === 'trouble' ? message.text : '';
  if (message.type !== 'run') return;
  const isFirst = !shown;
  shown = { run: message.run, timeline: timelineOf(message.run, message.now) };
  save({ file: message.file, run: message.run.id });
  draw();
  if (isFirst) scroller.scrollTo(saved.scroll);
});
filter.addEventListener('change', () => {
  save({ filter: filter.value as Saved['filter'] });
  draw();
});
byId('in').addEventListener('click', () => zoom(2));
byId('out').addEventListener('click', () => zoom(0.5));
scroller.addEventListener('scroll', () => save({ scroll: { left: scroller.scrollLeft, top: scroller.scrollTop } }));
list.addEventListener('keydown', onKey);
new ResizeObserver(drawAxis).observe(scroller);
host.postMessage({ type: 'ready' });

function save(changes: Partial<Saved>): void {
  host.setState(Object.assign(saved, changes));
}

/** Keeps the time at the left edge where it is. */
function zoom(factor: number): void {
  const [before, left] = [trackWidth(), scroller.scrollLeft];
  save({ zoom: Math.min(MOST_ZOOM, Math.max(1, saved.zoom * factor)) });
  drawAxis();
  scroller.scrollLeft = (left * trackWidth()) / before;
}

function trackWidth(): number {
  return axis.querySelector('.track')?.clientWidth ?? 1;
}

function onKey(event: KeyboardEvent): void {
  const index = rows.findIndex(({ task }) => task.name === saved.selected);
  const moves: Record<string, number> = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: rows.length - 1 };
  const next = rows[moves[event.key] ?? -1];
  if (next) drawn.get(next.task.name)?.line.focus();
  else if (event.key === 'Enter') showLog();
  else return;
  event.preventDefault();
}

function selectedRow(): TimelineRow | undefined {
  return rows.find(({ task }) => task.name === saved.selected);
}

function showLog(): void {
  const task = selectedRow()?.task;
  const log = task?.log ?? task?.cachedLog?.id;
  if (task && log) host.postMessage({ type: 'log', task: task.name, log });
}

function draw(): void {
  if (!shown) return;
  const { run, timeline } = shown;
  const title = byId('title');
  title.className = toneOf(run.phase);
  const when = new Date(run.startedAt).toLocaleString();
  const about = [run.phase, run.environment, when].filter(Boolean).join(' · ');
  title.replaceChildren(element('span', 'dot'), run.title, element('span', 'dim', about));
  byId('figures').replaceChildren(
    ...figuresOf(run, timeline).map(([name, value]) =>
      element('div', '', element('dt', 'dim', name), element('dd', '', value)),
    ),
  );
  const chosen = saved.filter ?? defaultFilterOf(timeline);
  if (filter.value !== chosen) filter.value = chosen;
  rows = rowsShown(timeline, chosen);
  drawAxis();

  const critical = new Set(timeline.criticalPath);
  const lines = rows.map((row) => lineOf(row, critical.has(row)));
  const wanted = new Set<Element>(lines);
  for (const line of [...list.children]) if (!wanted.has(line)) line.remove();
  // Rows that are in order stay in the document, so that they keep the focus.
  let next = list.firstElementChild;
  const focused = document.activeElement;
  for (const line of lines) {
    if (line === next) next = next.nextElementSibling;
    else list.insertBefore(line, next);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement && document.hasFocus())
    focused.focus({ preventScroll: true });
  drawSelection();
}

function drawAxis(): void {
  if (!shown) return;
  const { durationMs } = shown.timeline;
  chart.style.setProperty('--total', String(Math.max(1, durationMs)));
  chart.style.setProperty('--zoom', String(saved.zoom));
  const track = element('div', 'track');
  axis.replaceChildren(element('div', 'label dim', `${rows.length} of ${shown.timeline.rows.length} tasks`), track);
  const ticks = ticksOf(durationMs, track.clientWidth);
  chart.style.setProperty('--step', String(ticks[1] ?? Math.max(1, durationMs)));
  track.append(...ticks.map((ms) => placed(element('span', 'tick dim', ms ? formatDuration(ms) : '0'), ms, 0)));
}

function lineOf(row: TimelineRow, isCritical: boolean): HTMLElement {
  const { task, spans, startMs } = row;
  const entry = drawn.get(task.name) ?? { line: newLine(task.name), look: '' };
  const look = JSON.stringify([task.phase, spans, isCritical]);
  if (look === entry.look) return entry.line;
  drawn.set(task.name, { ...entry, look });
  const { line } = entry;
  const bars = spans.map((span) => {
    const bar = placed(element('span', `bar kind-${span.kind}`), span.startMs, span.durationMs);
    bar.title = `${describeSpan(span)}: ${formatDuration(span.durationMs)}`;
    return bar;
  });
  if (task.waitedFor !== undefined) bars.unshift(placed(element('span', 'bar kind-deps'), 0, startMs));
  const name = element('span', 'name', task.name);
  name.title = task.name;
  line.className = `row ${toneOf(task.phase)}${isCritical ? ' critical' : ''}`;
  line.ariaLabel = [task.name, task.phase, captionOf(row), isCritical && 'on the critical path']
    .filter(Boolean)
    .join(', ');
  line.replaceChildren(
    element('div', 'label', element('span', 'dot'), name, element('span', 'dim', captionOf(row))),
    element('div', 'track', ...bars),
  );
  return line;
}

function newLine(name: string): HTMLElement {
  const line = element('div', '');
  line.role = 'option';
  line.addEventListener('focus', () => {
    save({ selected: name });
    drawSelection();
  });
  line.addEventListener('dblclick', showLog);
  return line;
}

function placed(item: HTMLElement, startMs: number, durationMs: number): HTMLElement {
  item.style.setProperty('--start', String(startMs));
  item.style.setProperty('--length', String(durationMs));
  return item;
}

function drawSelection(): void {
  const row = selectedRow();
  for (const each of rows) {
    const line = drawn.get(each.task.name)?.line;
    const [tabIndex, ariaSelected] = [each === (row ?? rows[0]) ? '0' : '-1', String(each === row)];
    if (line?.getAttribute('tabindex') !== tabIndex) line?.setAttribute('tabindex', tabIndex);
    if (line && line.ariaSelected !== ariaSelected) line.ariaSelected = ariaSelected;
  }
  const key = (kind: string, text: string) => element('span', 'key', element('span', `swatch kind-${kind}`), text);
  const footer = byId('details');
  if (!row) {
    detailsLook = '';
    const legend = Object.entries(LEGEND).map(([kind, text]) => key(kind, text));
    const hint = shown?.timeline.isCoarse
      ? 'This run was recorded by an earlier Swage, which kept only when each task started and ended.'
      : 'Select a task for its times. A double click or Enter shows its log.';
    footer.replaceChildren(
      element('div', 'keys', ...legend, key('critical', 'critical path')),
      element('div', 'dim', hint),
    );
    return;
  }
  const { name, phase, runtime, error, activity, reason, log, cachedLog } = row.task;
  const about = [phase, runtime, error ?? activity ?? reason].filter(Boolean).join(' · ');
  const keys = element('div', 'keys', ...breakdownOf(row).map(({ kind, text }) => key(kind, text)));
  // The times change several times a second, and must not take the button from under a click.
  const look = JSON.stringify([name, about, log]);
  if (look === detailsLook) {
    footer.lastElementChild?.replaceWith(keys);
    return;
  }
  detailsLook = look;
  const actions = log || cachedLog ? [button('Show Log', showLog)] : [];
  footer.replaceChildren(
    element('div', 'heading', element('strong', '', name), element('span', 'dim', about), ...actions),
    keys,
  );
}
