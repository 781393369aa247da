// The scene as elements: frames at the back, then the edges, then the boxes.
import type { Status } from '../../schema/status';
import { element } from '../pages/dom';
import { pathThrough, type Rect } from './geometry';
import type { Box, Scene } from './scene';

export type Look = Pick<Status, 'tone' | 'text' | 'details' | 'isActive'>;

export interface Marks {
  lookOf(box: Box): Look;
  canRun: boolean;
  selected?: string;
  focused?: string;
  /** The boxes that hold a match, while there is a search. */
  found?: Set<string>;
}

export class Drawing {
  #scene: Scene | undefined;
  #boxes = new Map<string, { box: Box; item: HTMLElement; look: string }>();
  readonly #edges = document.createElementNS('http://www.w3.org/2000/svg', 'svg');
  #traced: string | undefined;

  constructor(readonly root: HTMLElement) {}

  /** Touches only what has changed. */
  draw(scene: Scene, marks: Marks): void {
    const isNew = scene !== this.#scene;
    if (isNew) this.#build(scene);
    if (isNew || marks.selected !== this.#traced) this.#drawEdges(scene, marks.selected);
    const near = new Set(
      [...scene.edges, ...scene.implied].flatMap(({ from, to }) =>
        from === marks.selected ? [to] : to === marks.selected ? [from] : [],
      ),
    );
    const tabStop = this.#boxes.has(marks.selected ?? '') ? marks.selected : scene.boxes[0]?.id;
    for (const [id, drawn] of this.#boxes) {
      const { box, item } = drawn;
      const look = marks.lookOf(box);
      const classes = Object.entries({
        open: box.frame,
        selected: id === marks.selected,
        focused: id === marks.focused,
        near: near.has(id),
        found: marks.found?.has(id),
        faded: marks.found && !marks.found.has(id) && !near.has(id) && id !== marks.selected && !box.frame,
      }).flatMap(([name, isSet]) => (isSet ? name : []));
      const all = JSON.stringify([look, classes, marks.canRun, id === tabStop]);
      if (all === drawn.look) continue;
      drawn.look = all;
      item.className = ['node', box.kind, look.tone, ...classes].join(' ');
      paint(item, box, look, { canRun: marks.canRun, isTabStop: id === tabStop });
    }
  }

  /** Gives a box the keyboard. */
  focus(id: string | undefined): void {
    this.#boxes
      .get(id ?? '')
      ?.item.querySelector<HTMLElement>('.body')
      ?.focus({ preventScroll: true });
  }

  #build(scene: Scene): void {
    this.#scene = scene;
    this.#boxes = new Map(scene.boxes.map((box) => [box.id, { box, item: itemOf(box), look: '' }]));
    this.root.replaceChildren(
      ...scene.boxes.flatMap(({ frame }) => (frame ? placed(element('div', 'frame'), frame) : [])),
      this.#edges,
      ...[...this.#boxes.values()].map(({ item }) => item),
    );
  }

  #drawEdges({ edges }: Scene, selected: string | undefined): void {
    this.#traced = selected;
    const paths = edges.map(({ from, to, isNeed, points }) => {
      const isTraced = from === selected || to === selected;
      const path = document.createElementNS('http://www.w3.org/2000/svg', 'path');
      path.setAttribute('class', `edge${isNeed ? ' need' : ''}${isTraced ? ' traced' : ''}`);
      path.setAttribute('d', pathThrough(points));
      path.setAttribute('marker-end', `url(#${isTraced ? 'traced-arrow' : 'arrow'})`);
      return { path, isTraced };
    });
    // Edges share lanes, so the selected box's go on top.
    this.#edges.replaceChildren(
      ...paths.sort((a, b) => Number(a.isTraced) - Number(b.isTraced)).map(({ path }) => path),
    );
  }
}

export function nameOf({ kind, label, nodes }: Box): string {
  return kind === 'package' ? label : (nodes[0]?.name ?? label);
}

function itemOf(box: Box): HTMLElement {
  const body = element(
    'div',
    'body',
    element('span', 'dot'),
    element('span', 'name', box.label),
    element('span', 'name status dim'),
  );
  body.role = 'button';
  if (box.kind === 'package') body.ariaExpanded = String(!!box.frame);
  const item = element('div', '', body, element('button', 'action'));
  item.dataset.id = box.id;
  return placed(item, box);
}

function paint(
  item: HTMLElement,
  box: Box,
  look: Look,
  { canRun, isTabStop }: { canRun: boolean; isTabStop: boolean },
): void {
  const [body, action] = [...item.children] as [HTMLElement, HTMLElement];
  const name = nameOf(box);
  body.lastElementChild?.replaceChildren(look.text);
  body.tabIndex = isTabStop ? 0 : -1;
  body.ariaLabel = `${name}, ${box.kind}, ${look.text}`;
  body.title = [name, look.text, ...look.details].join('\n');
  const verb = box.kind === 'package' ? (box.frame ? 'Collapse' : 'Expand') : look.isActive ? 'Stop' : 'Run';
  action.className = `action ${verb.toLowerCase()}`;
  action.hidden = box.kind !== 'package' && !canRun;
  action.tabIndex = -1;
  action.ariaLabel = `${verb} ${name}`;
  action.title = action.ariaLabel;
}

function placed(item: HTMLElement, { x, y, width, height }: Rect): HTMLElement {
  Object.assign(item.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  return item;
}
