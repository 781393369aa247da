// The graph's page. Names reach the document through `textContent` alone.
import { Graph, layout } from '@dagrejs/dagre';
import type { FromPage, GraphNode, NodeState, ToPage } from './messages';
import { Viewport } from './viewport';

interface Saved {
  file?: string;
  focus?: string;
}
declare function acquireVsCodeApi(): {
  postMessage(message: FromPage): void;
  getState(): Saved | undefined;
  setState(state: Saved): void;
};

const NODE = { height: 46, leastWidth: 170, characterWidth: 7.6, longestName: 40 };
/** Laying out more takes seconds and shows nothing legible. */
const MOST_NODES = 400;

const host = acquireVsCodeApi();
const byId = <T>(id: string) => document.getElementById(id) as T;
const [scene, picker, hint] = [byId<SVGGElement>('scene'), byId<HTMLSelectElement>('focus'), byId<HTMLElement>('hint')];
const viewport = new Viewport(byId('canvas'), scene);
const drawn = new Map<string, { group: SVGElement; detail: SVGElement; node: GraphNode }>();
let graph = { nodes: [] as GraphNode[], canRun: false };
let states: Record<string, NodeState> = {};
let saved = host.getState() ?? {};

window.addEventListener('message', ({ data: message }: MessageEvent<ToPage>) => {
  if (message.type === 'focus') return setFocus(message.id);
  if (message.type === 'states') {
    states = message.states;
    return paint();
  }
  const isSame = JSON.stringify([graph.nodes, graph.canRun]) === JSON.stringify([message.nodes, message.canRun]);
  graph = message;
  saved = { ...saved, file: message.file };
  if (!isSame || !message.nodes.length) setFocus(saved.focus);
});
picker.addEventListener('change', () => setFocus(picker.value));
byId<HTMLElement>('in').addEventListener('click', () => viewport.zoom(1.25));
byId<HTMLElement>('out').addEventListener('click', () => viewport.zoom(0.8));
byId<HTMLElement>('fit').addEventListener('click', () => viewport.fit());
host.postMessage({ type: 'ready' });

function setFocus(focus: string | undefined): void {
  saved = { ...saved, focus };
  host.setState(saved);
  const options = graph.nodes.map(
    ({ id, name, kind }) => new Option(kind === 'service' ? `${name} (service)` : name, id, false, id === focus),
  );
  picker.replaceChildren(new Option('All tasks', ''), ...options);
  const nodes = graph.nodes.some(({ id }) => id === focus) ? around(focus ?? '') : graph.nodes;
  hint.textContent =
    nodes.length > MOST_NODES
      ? `Showing ${MOST_NODES} of ${nodes.length}. Focus on a task to see its part.`
      : 'Click a task to reveal it in its file.';
  draw(nodes.slice(0, MOST_NODES));
}

/** What a node depends on, and what depends on it, nearest first. */
function around(id: string): GraphNode[] {
  const index = new Map(graph.nodes.map((node) => [node.id, node]));
  const [before, after] = [new Set([id]), new Set([id])];
  for (const current of before) for (const next of index.get(current)?.dependsOn ?? []) before.add(next);
  for (const current of after) for (const node of graph.nodes) if (node.dependsOn.includes(current)) after.add(node.id);
  return [...new Set([...before, ...after])].flatMap((each) => index.get(each) ?? []);
}

function draw(nodes: GraphNode[]): void {
  const placed = new Graph().setGraph({ rankdir: 'LR', nodesep: 18, ranksep: 56 });
  for (const node of nodes)
    placed.setNode(node.id, {
      height: NODE.height,
      width: Math.max(NODE.leastWidth, labelOf(node).length * NODE.characterWidth + 64),
    });
  for (const { id, dependsOn } of nodes)
    for (const before of dependsOn) if (placed.hasNode(before)) placed.setEdge(before, id, {});
  layout(placed);

  const edges = placed.edges().map((edge) => {
    const [from, to] = [placed.node(edge.v), placed.node(edge.w)];
    // dagre ends an edge anywhere on a box. Those points are dropped so that edges join the boxes' sides.
    const bends: { x: number; y: number }[] = placed.edge(edge).points.slice(2, -2);
    const points = [{ x: from.x + from.width / 2, y: from.y }, ...bends, { x: to.x - to.width / 2, y: to.y }];
    const curve = ({ x, y }: { x: number; y: number }, index: number) => {
      const last = points[index - 1];
      return last ? `C${(last.x + x) / 2} ${last.y} ${(last.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
    };
    return element('path', {
      class: `edge ${edge.v.split(' ')[0]}`,
      d: points.map(curve).join(''),
      'marker-end': 'url(#arrow)',
    });
  });
  drawn.clear();
  scene.replaceChildren(...edges, ...nodes.map((node) => drawNode(node, placed.node(node.id))));
  paint();
  const { width = 1, height = 1 } = nodes.length ? placed.graph() : {};
  viewport.fit({ width, height });
}

function drawNode(
  node: GraphNode,
  { x, y, width, height }: { x: number; y: number; width: number; height: number },
): SVGElement {
  const { kind, name } = node;
  const group = element('g', { transform: `translate(${x - width / 2} ${y - height / 2})` });
  const detail = element('text', { class: 'detail', x: 28, y: 36 });
  const body = button(`Reveal ${name}`, { type: 'reveal', kind, name }, [
    element('rect', { class: 'box', width, height, rx: kind === 'service' ? 16 : 4 }),
    element('circle', { class: 'dot', cx: 15, cy: 16, r: 4.5 }),
    element('text', { class: 'name', x: 28, y: 20 }, labelOf(node)),
    detail,
  ]);
  const run = button(`Run ${name}`, { type: 'run', kind, name }, [
    element('rect', { class: 'hit', x: width - 30, y: 5, width: 22, height: 22, rx: 4 }),
    element('path', { class: 'play', d: `M${width - 23} 10.5v11l9 -5.5z` }),
  ]);
  group.append(body, ...(graph.canRun ? [run] : []));
  drawn.set(node.id, { group, detail, node });
  return group;
}

function paint(): void {
  for (const [id, { group, detail, node }] of drawn) {
    const { tone, text } = states[id] ?? { tone: 'idle', text: node.kind === 'service' ? 'service' : 'not run yet' };
    group.setAttribute('class', `node ${tone}${id === saved.focus ? ' focused' : ''}`);
    detail.textContent = text.length > 24 ? `${text.slice(0, 23)}…` : text;
  }
}

function labelOf({ name }: GraphNode): string {
  return name.length > NODE.longestName ? `…${name.slice(1 - NODE.longestName)}` : name;
}

function button(label: string, message: FromPage, children: SVGElement[]): SVGElement {
  const group = element('g', { role: 'button', tabindex: 0, 'aria-label': label });
  group.append(element('title', {}, label), ...children);
  group.addEventListener('click', () => host.postMessage(message));
  group.addEventListener('keydown', ({ key }) => (key === 'Enter' || key === ' ') && host.postMessage(message));
  return group;
}

function element(tag: string, attributes: Record<string, string | number>, text = ''): SVGElement {
  const created = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, String(value));
  created.textContent = text;
  return created;
}
