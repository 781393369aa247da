// What the user has made of the graph: the focus, the open packages, the selection and the view.
import { centredOn, centreOf, fitted, leastBy, opening, type Size, type View } from './geometry';
import { around, type GraphNode, idOf } from './model';
import { type Box, packagesOf, type Scene, sceneOf } from './scene';

/** With more nodes than this, packages start closed. */
const MOST_OPEN_NODES = 30;

interface Perspective {
  /** By package id. One that is not listed is as `areOpen` says. */
  open: Record<string, boolean>;
  /** Settled when the graph is first drawn, so that one more task does not close every package. */
  areOpen?: boolean;
  view?: View;
  /** How the view was made, for as long as the user has not moved it. It is made anew when the screen is resized. */
  framing?: 'opening' | 'fitted';
}

/** Plain data, which the editor keeps across reloads. */
export interface Saved {
  file?: string;
  overview?: Perspective;
  /** The overview is left as it is, for the way back. */
  focused?: Perspective & { id: string };
  selected?: string;
  query?: string;
}

export class Explorer {
  nodes: GraphNode[] = [];
  /** Those that the focus leaves. */
  shown: GraphNode[] = [];
  scene: Scene = sceneOf([], () => false);
  #boxes = new Map<string, Box>();

  constructor(
    readonly saved: Saved,
    readonly screen: () => Size,
  ) {}

  get view(): View {
    return this.#perspective.view ?? { x: 0, y: 0, scale: 1 };
  }

  set view(view: View) {
    const { x, y, scale } = this.view;
    if (view.x !== x || view.y !== y || view.scale !== scale)
      Object.assign(this.#perspective, { view, framing: undefined });
  }

  fit(): void {
    this.#perspective.framing = 'fitted';
    this.reframe();
  }

  /** After a resize. */
  reframe(): void {
    const [perspective, screen] = [this.#perspective, this.screen()];
    const start = this.box(this.saved.focused?.id) ?? leastBy(this.scene.boxes, ({ x }) => x);
    if (!start || !perspective.framing) return;
    perspective.view =
      perspective.framing === 'fitted' ? fitted(this.scene, screen) : opening(this.scene, screen, start);
  }

  box(id: string | undefined): Box | undefined {
    return id === undefined ? undefined : this.#boxes.get(id);
  }

  /** What is in the middle of the screen stays there. */
  setNodes(nodes: GraphNode[]): void {
    const before = this.scene.boxes;
    const perspective = this.#perspective;
    this.nodes = nodes;
    // A build file that does not parse for a moment has no nodes, and must not cost the user their place.
    if (nodes.length && !nodes.some(({ id }) => id === this.saved.focused?.id)) this.saved.focused = undefined;
    this.#layOut();
    if (perspective === this.#perspective) this.#holdStill(this.#mostCentral(before));
  }

  focus(id: string | undefined): void {
    const node = this.nodes.find((each) => each.id === id);
    this.saved.focused = node && { id: node.id, open: { [idOf('package', node.package)]: true } };
    if (node) this.saved.selected = node.id;
    this.#layOut();
    this.reframe();
    if (!this.box(this.saved.selected)) this.saved.selected = this.scene.boxOf.get(this.saved.selected ?? '');
  }

  /** The package's corner stays under the pointer. */
  toggle(id: string): void {
    const before = this.box(id);
    this.#perspective.open[id] = !before?.frame;
    this.#perspective.framing = undefined;
    this.#layOut();
    this.#holdStill(before);
  }

  openAll(areOpen: boolean): void {
    const before = this.scene.boxes;
    Object.assign(this.#perspective, { open: {}, areOpen });
    this.#layOut();
    this.#holdStill(this.#mostCentral(before));
  }

  /** Selects a node and goes there, opening its package, and leaving a focus that hides it. */
  goTo(id: string): void {
    if (!this.shown.some((node) => node.id === id)) this.focus(undefined);
    const holder = this.scene.boxOf.get(id);
    if (holder && holder !== id) this.toggle(holder);
    const box = this.box(id);
    if (!box) return;
    this.saved.selected = id;
    this.view = centredOn(this.view, box, this.screen());
  }

  get #perspective(): Perspective {
    this.saved.overview ??= { open: {} };
    return this.saved.focused ?? this.saved.overview;
  }

  #layOut(): void {
    const { focused } = this.saved;
    const perspective = this.#perspective;
    this.shown = focused ? around(this.nodes, focused.id) : this.nodes;
    if (this.shown.length)
      perspective.areOpen ??= this.shown.length <= MOST_OPEN_NODES || packagesOf(this.shown).size < 2;
    this.scene = sceneOf(this.shown, (id) => perspective.open[id] ?? perspective.areOpen ?? false);
    this.#boxes = new Map(this.scene.boxes.map((box) => [box.id, box]));
    if (perspective.view) return;
    perspective.framing = 'opening';
    this.reframe();
  }

  /** Of the boxes that are still there. */
  #mostCentral(boxes: Box[]): Box | undefined {
    const [{ x, y, scale }, { width, height }] = [this.view, this.screen()];
    const distanceOf = (box: Box) =>
      Math.hypot(x + centreOf(box).x * scale - width / 2, y + centreOf(box).y * scale - height / 2);
    const kept = leastBy(boxes, (box) => (this.box(box.id) ? distanceOf(box) : Infinity));
    if (!kept && boxes.length && this.shown.length) this.view = opening(this.scene, this.screen(), this.scene.boxes[0]);
    return kept;
  }

  #holdStill(before: Box | undefined): void {
    const after = this.box(before?.id);
    if (!before || !after) return;
    const { x, y, scale } = this.view;
    this.#perspective.view = { scale, x: x + (before.x - after.x) * scale, y: y + (before.y - after.y) * scale };
  }
}
