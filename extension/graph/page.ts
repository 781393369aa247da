// The graph's page: it passes the user's input to the explorer, and draws the result.
import { type Status, summarise } from '../../schema/status';
import { plural } from '../../schema/units';
import { byId, connectToHost } from '../pages/dom';
import { Details } from './details';
import { Drawing, type Look } from './drawing';
import { Explorer, type Saved } from './explorer';
import { nextTowards, type Point, showing, type View, zoomed } from './geometry';
import { followGestures } from './gestures';
import type { Action, FromPage, ToPage } from './messages';
import { type GraphNode, search } from './model';
import type { Box } from './scene';

const ZOOM_STEP = 1.25;
const NO_STATUS: Look = { tone: 'unknown', text: '', details: [], isActive: false };
const DIRECTIONS: Record<string, Point> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

const host = connectToHost<FromPage, Saved>();
const saved = host.getState() ?? {};
const [canvas, stage, query] = [byId('canvas'), byId('scene'), byId<HTMLInputElement>('search')];
const screen = () => ({ width: canvas.clientWidth, height: canvas.clientHeight });
const explorer = new Explorer(saved, screen);
const drawing = new Drawing(stage);
const details = new Details(byId('details'), (id) => change(() => explorer.goTo(id)));
const statuses = new Map<string, Status>();
let canRun = false;

window.addEventListener('message', ({ data: message }: MessageEvent<ToPage>) => {
  const hadKeyboard = document.hasFocus() && stage.contains(document.activeElement);
  if (message.type === 'focus') explorer.focus(message.id);
  else if (message.type === 'graph') {
    [saved.file, canRun] = [message.file, message.canRun];
    if (JSON.stringify(message.nodes) !== JSON.stringify(explorer.nodes)) explorer.setNodes(message.nodes);
  } else {
    byId('trouble').textContent = message.trouble ?? '';
    for (const [id, status] of message.statuses) {
      if (status) statuses.set(id, status);
      else statuses.delete(id);
    }
  }
  draw();
  if (hadKeyboard) drawing.focus(saved.selected);
});

followGestures(canvas, move);
// Not the canvas, which shrinks when a click opens the details: the box would leave the pointer before a second click.
window.addEventListener('resize', () => {
  explorer.reframe();
  move((view) => view);
});
canvas.addEventListener('click', ({ target, detail }) => {
  const box = boxAt(target);
  const isOnAction = (target as Element).matches('.action');
  if (isOnAction && detail > 1) return;
  change(() => {
    saved.selected = box?.id;
    if (box && isOnAction) (box.kind === 'package' ? open : runOrStop)(box);
  });
});
canvas.addEventListener('dblclick', ({ target }) => {
  const box = boxAt(target);
  if (box && !(target as Element).matches('.action')) change(() => open(box));
});
stage.addEventListener('focusin', ({ target }) => {
  const box = boxAt(target);
  // By the Tab key. A press of the mouse may be the start of a pan.
  if (box && box.id !== saved.selected && (target as Element).matches(':focus-visible')) change(() => select(box));
});
document.addEventListener('keydown', onKey);

query.value = saved.query ?? '';
query.addEventListener('input', () => {
  saved.query = query.value;
  draw();
});
const onClick = (id: string, action: () => void) => byId(id).addEventListener('click', action);
onClick('in', () => zoom(ZOOM_STEP));
onClick('out', () => zoom(1 / ZOOM_STEP));
onClick('fit', fit);
onClick('unfocus', () => change(() => explorer.focus(undefined)));
onClick('packages', () => {
  explorer.openAll(!explorer.scene.boxes.some(({ frame }) => frame));
  draw();
});
host.postMessage({ type: 'ready' });

function boxAt(target: EventTarget | null): Box | undefined {
  return explorer.box((target as Element).closest<HTMLElement>('.node')?.dataset.id);
}

function onKey(event: KeyboardEvent): void {
  if (event.altKey || ((event.ctrlKey || event.metaKey) && event.key !== 'f')) return;
  const action = event.ctrlKey || event.metaKey ? startSearch : actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
}

function actionFor({ key, shiftKey, target }: KeyboardEvent): (() => void) | undefined {
  if (target === query) {
    const leave = () => change(() => select(explorer.box(saved.selected) ?? explorer.scene.boxes[0]));
    return { Enter: () => goToMatch(shiftKey ? -1 : 1), ArrowDown: leave, Escape: goBack }[key];
  }
  const box = explorer.box(saved.selected);
  const direction = DIRECTIONS[key];
  const { boxes } = explorer.scene;
  if (direction) return () => change(() => select(box ? nextTowards(box, direction, boxes) : boxes[0]));
  const onBox = (action: (box: Box) => void) => box && (() => change(() => action(box)));
  const activate = target instanceof HTMLButtonElement ? undefined : onBox(open);
  return {
    Enter: activate,
    ' ': activate,
    f: onBox(toggleFocus),
    r: onBox(runOrStop),
    '/': startSearch,
    '+': () => zoom(ZOOM_STEP),
    '=': () => zoom(ZOOM_STEP),
    '-': () => zoom(1 / ZOOM_STEP),
    '0': fit,
    Escape: goBack,
  }[key];
}

/** For what the user does to the graph itself, after which the keyboard belongs to the selected box. */
function change(action: () => void): void {
  action();
  draw();
  drawing.focus(saved.selected);
}

function select(box: Box | undefined): void {
  if (!box) return;
  saved.selected = box.id;
  explorer.view = showing(explorer.view, box, screen());
}

function ask(type: Action, { kind, nodes: [node] }: Box): void {
  if (node && kind !== 'package') host.postMessage({ type, kind, name: node.name });
}

function open(box: Box): void {
  if (box.kind === 'package') explorer.toggle(box.id);
  else ask('reveal', box);
}

function runOrStop(box: Box): void {
  if (canRun) ask(lookOf(box).isActive ? 'stop' : 'run', box);
}

function toggleFocus({ id, kind }: Box): void {
  if (kind !== 'package') explorer.focus(id === saved.focused?.id ? undefined : id);
}

function goBack(): void {
  change(() => {
    if (saved.query) query.value = saved.query = '';
    else if (saved.focused) explorer.focus(undefined);
    else saved.selected = undefined;
  });
}

function startSearch(): void {
  query.focus();
  query.select();
}

function matches(): GraphNode[] {
  return search(explorer.nodes, saved.query ?? '', (id) => statuses.get(id)?.text ?? '');
}

function goToMatch(step: 1 | -1): void {
  const found = matches();
  const index = found.findIndex(({ id }) => id === saved.selected);
  const next = found.at((index < 0 && step < 0 ? -1 : index + step) % found.length);
  if (next) explorer.goTo(next.id);
  draw();
}

function zoom(factor: number): void {
  move((view) => zoomed(view, factor, { x: canvas.clientWidth / 2, y: canvas.clientHeight / 2 }));
}

function fit(): void {
  explorer.fit();
  move((view) => view);
}

function move(next: (view: View) => View): void {
  if (explorer.shown.length) explorer.view = next(explorer.view);
  const { x, y, scale } = explorer.view;
  stage.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  host.setState(saved);
}

function lookOf({ id, kind, nodes }: Box): Look {
  if (kind !== 'package') return statuses.get(id) ?? { ...NO_STATUS, text: kind };
  const summary = summaryOf(nodes);
  const details = nodes.map((node) => `${node.name.slice(node.package.length)}: ${statuses.get(node.id)?.text ?? '…'}`);
  const tasks = nodes.filter((node) => node.kind === 'task').length;
  const size = tasks ? plural(tasks, 'task') : plural(nodes.length, 'service');
  return { ...summary, text: summary.text || size, details };
}

function summaryOf(nodes: GraphNode[]): Omit<Look, 'details'> {
  const known = nodes.flatMap(({ id }) => statuses.get(id) ?? []);
  return known.length ? summarise(known) : NO_STATUS;
}

function actionsOf(box: Box): Record<string, () => void> {
  const { id, kind, frame } = box;
  // The button may outlive this layout.
  const on = (action: (box: Box) => void) => () => change(() => action(explorer.box(id) ?? box));
  if (kind === 'package') return { [frame ? 'Collapse' : 'Expand']: on(open) };
  return {
    ...(canRun && { [lookOf(box).isActive ? 'Stop' : 'Run']: on(runOrStop) }),
    [id === saved.focused?.id ? 'Show All' : 'Focus']: on(toggleFocus),
    Log: () => ask('log', box),
    Reveal: () => ask('reveal', box),
  };
}

function draw(): void {
  const { scene, nodes, shown } = explorer;
  const found = saved.query?.trim() ? matches() : undefined;
  drawing.draw(scene, {
    lookOf,
    canRun,
    selected: saved.selected,
    focused: saved.focused?.id,
    found: found && new Set(found.flatMap(({ id }) => scene.boxOf.get(id) ?? [])),
  });
  const box = explorer.box(saved.selected);
  details.draw(box && { box, look: lookOf(box), actions: actionsOf(box) }, nodes);

  const position = (found?.findIndex(({ id }) => id === saved.selected) ?? -1) + 1;
  write('matches', found ? (position ? `${position} of ${found.length}` : `${found.length} found`) : '');
  const focused = nodes.find(({ id }) => id === saved.focused?.id);
  write('unfocus', focused ? `Focus: ${focused.name} ✕` : '');
  const hasPackages = scene.boxes.some(({ kind }) => kind === 'package');
  write('packages', hasPackages ? (scene.boxes.some(({ frame }) => frame) ? 'Collapse All' : 'Expand All') : '');
  const tasks = shown.filter(({ kind }) => kind === 'task');
  const summary = [
    plural(tasks.length, 'task'),
    summaryOf(tasks).text,
    scene.implied.length && `${plural(scene.implied.length, 'implied edge')} not drawn`,
  ];
  write('summary', summary.filter(Boolean).join(' · '));
  move((view) => view);
}

/** Only on a change, or a screen reader would say it again. */
function write(id: string, text: string): void {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}
