// What the graph shows, and where. A closed package is one box. An open one is a frame with a layout of its own, which
// links enter and leave through ports on its sides.
import { groupBy } from '../../schema/groups';
import { type Item, layOut } from './columns';
import { moved, type Point, type Rect, type Size } from './geometry';
import { type GraphNode, idOf } from './model';
import { impliedAmong, type Link, orderOf } from './order';

const BOX = { height: 44, leastWidth: 148, mostWidth: 320, characterWidth: 7.4, besideLabel: 60 };
const FRAME = { heading: 40, padding: 12 };
const GAP = { outer: { width: 48, height: 16 }, inner: { width: 24, height: 10 } };
/** Past this many edges, those that others imply hide more than they tell. */
const MOST_PLAIN_EDGES = 40;

/** A task, a service, a closed package, or the heading of an open one. */
export interface Box extends Rect {
  id: string;
  kind: GraphNode['kind'] | 'package';
  label: string;
  /** What it stands for. */
  nodes: GraphNode[];
  /** Set for an open package. */
  frame?: Rect;
}

/** Between two boxes. */
export interface Edge extends Link {
  isNeed: boolean;
  points: Point[];
}

export interface Scene extends Size {
  /** From left to right by dependency, with a package before its tasks. */
  boxes: Box[];
  edges: Edge[];
  /** Edges that are not drawn, since a longer way leads there too. */
  implied: Link[];
  /** The box that each node is in. */
  boxOf: Map<string, string>;
}

type Unplaced = Omit<Box, keyof Rect>;
type Wire = Omit<Edge, 'points'>;
/** A box or a frame in the outer layout, with all positions counted from its corner. */
interface Block extends Item {
  boxes: Box[];
  inner: Edge[];
  /** From the frame's side to a box, and from a box to the other side. */
  entries: Map<string, Point[]>;
  exits: Map<string, Point[]>;
}

/** The nodes of each package that is worth a box, by its id. */
export function packagesOf(nodes: GraphNode[]): Map<string, GraphNode[]> {
  const all = groupBy(nodes, (node) => (node.package ? [idOf('package', node.package)] : []));
  return new Map([...all].filter(([, members]) => members.length > 1));
}

export function sceneOf(nodes: GraphNode[], isOpen: (packageId: string) => boolean): Scene {
  const packages = packagesOf(nodes);
  const blockOf = new Map(nodes.map(({ id }) => [id, id]));
  const boxOf = new Map(blockOf);
  for (const [id, members] of packages) {
    blockOf.set(id, id);
    for (const member of members) blockOf.set(member.id, id);
    if (!isOpen(id)) for (const member of members) boxOf.set(member.id, id);
  }
  const { wires, implied } = wiresOf(nodes, boxOf);
  const blockIdOf = (id: string) => blockOf.get(id) ?? id;
  const isInner = ({ from, to }: Link) => blockIdOf(from) === blockIdOf(to);
  const outer = wires.filter((wire) => !isInner(wire));
  const members = groupBy(nodes, ({ id }) => [blockIdOf(id)]);
  // Packages may depend on each other both ways although no tasks do. Such a link is laid out from its other end.
  const order = orderOf(
    [...members.keys()],
    outer.map(({ from, to }) => ({ from: blockIdOf(from), to: blockIdOf(to) })),
  );
  const crossings = outer.map((wire) => forward(wire, (id) => order.get(blockIdOf(id))));
  const [entered, left] = [new Set(crossings.map(({ to }) => to)), new Set(crossings.map(({ from }) => from))];
  const inner = groupBy(wires.filter(isInner), ({ from }) => [blockIdOf(from)]);

  const tops = [...order.keys()].map((id): Unplaced => {
    const inside = members.get(id) ?? [];
    const [first] = inside as [GraphNode];
    return packages.has(id)
      ? { id, kind: 'package', label: first.package.slice(0, -1), nodes: inside }
      : { id, kind: first.kind, label: first.name, nodes: inside };
  });
  const isFrame = ({ id }: Unplaced) => packages.has(id) && isOpen(id);
  const size = sizeFor(tops.filter((top) => !isFrame(top)));
  const blocks = new Map(
    tops.map((top): [string, Block] => [
      top.id,
      isFrame(top)
        ? frameOf(top, inner.get(top.id) ?? [], entered, left)
        : {
            id: top.id,
            ...size,
            boxes: [{ ...top, x: 0, y: 0, ...size }],
            inner: [],
            entries: new Map(),
            exits: new Map(),
          },
    ]),
  );

  const connectors = crossings.map(({ from, to, edgeAlong }) => {
    const exit = blocks.get(blockIdOf(from))?.exits.get(from) ?? [];
    const entry = blocks.get(blockIdOf(to))?.entries.get(to) ?? [];
    return {
      from: blockIdOf(from),
      to: blockIdOf(to),
      fromY: exit.at(-1)?.y,
      toY: entry[0]?.y,
      exit,
      entry,
      edgeAlong,
    };
  });
  const { width, height, rects, routes } = layOut([...blocks.values()], connectors, GAP.outer);
  const within = <P extends Point>(block: string, points: P[]) =>
    points.map((point) => moved(point, rects.get(block) as Rect));
  const boxes = [...blocks].flatMap(([id, block]) =>
    within(id, block.boxes).map((box) => (box.frame ? { ...box, frame: rects.get(id) } : box)),
  );
  const edges = [
    ...[...blocks].flatMap(([id, block]) => block.inner.map((edge) => ({ ...edge, points: within(id, edge.points) }))),
    ...[...routes].map(([{ from, to, exit, entry, edgeAlong }, route]) =>
      edgeAlong([...within(from, exit), ...route, ...within(to, entry)]),
    ),
  ];
  return { width, height, boxes, edges, implied, boxOf };
}

function wiresOf(nodes: GraphNode[], boxOf: Map<string, string>): { wires: Wire[]; implied: Link[] } {
  const services = new Set(nodes.filter(({ kind }) => kind === 'service').map(({ id }) => id));
  const byEnds = new Map<string, Wire>();
  for (const { id, dependsOn } of nodes) {
    for (const before of dependsOn) {
      const [from, to] = [boxOf.get(before), boxOf.get(id)];
      if (!from || !to || from === to) continue;
      const ends = `${from}\0${to}`;
      byEnds.set(ends, { from, to, isNeed: services.has(before) && (byEnds.get(ends)?.isNeed ?? true) });
    }
  }
  const wires = [...byEnds.values()];
  // A need is not handed on as a dep is, so it implies nothing.
  const deps = wires.length > MOST_PLAIN_EDGES ? wires.filter(({ isNeed }) => !isNeed) : [];
  const implied = impliedAmong([...new Set(boxOf.values())], deps);
  return { wires: wires.filter((wire) => !implied.has(wire)), implied: [...implied] };
}

/** The wire's ends from left to right, and a way to turn a route between them into its edge. */
function forward(wire: Wire, positionOf: (id: string) => number | undefined) {
  const isBack = (positionOf(wire.from) ?? 0) > (positionOf(wire.to) ?? 0);
  const [from, to] = isBack ? [wire.to, wire.from] : [wire.from, wire.to];
  return { from, to, edgeAlong: (route: Point[]): Edge => ({ ...wire, points: isBack ? route.toReversed() : route }) };
}

function frameOf(heading: Unplaced, wires: Wire[], entered: Set<string>, left: Set<string>): Block {
  const boxes = new Map(
    heading.nodes.map((node): [string, Unplaced] => [
      node.id,
      { id: node.id, kind: node.kind, label: node.name.slice(node.package.length), nodes: [node] },
    ]),
  );
  const order = orderOf([...boxes.keys()], wires);
  const ids = [...order.keys()];
  const size = sizeFor([...boxes.values()]);
  const inner = wires.map((wire) => forward(wire, (id) => order.get(id)));
  const entries = ids.filter((id) => entered.has(id)).map((id) => ({ from: `in ${id}`, to: id }));
  const exits = ids.filter((id) => left.has(id)).map((id) => ({ from: id, to: `out ${id}` }));
  const layout = layOut<Link>(
    [
      ...entries.map(({ from }): Item => ({ id: from, width: 0, height: 0, side: 'first' })),
      ...ids.map((id) => ({ id, ...size })),
      ...exits.map(({ to }): Item => ({ id: to, width: 0, height: 0, side: 'last' })),
    ],
    [...entries, ...inner, ...exits],
    GAP.inner,
  );
  const corner = { x: entries.length ? 0 : FRAME.padding, y: FRAME.heading + FRAME.padding };
  const routeOf = (link: Link) => (layout.routes.get(link) ?? []).map((point) => moved(point, corner));
  const width = Math.max(sizeFor([heading]).width, corner.x + layout.width + (exits.length ? 0 : FRAME.padding));
  const frame = { x: 0, y: 0, width, height: corner.y + layout.height + FRAME.padding };
  return {
    ...frame,
    id: heading.id,
    boxes: [
      { ...heading, ...frame, height: FRAME.heading, frame },
      ...ids.map((id) => ({ ...(boxes.get(id) as Unplaced), ...moved(layout.rects.get(id) as Rect, corner) })),
    ],
    inner: inner.map((link) => link.edgeAlong(routeOf(link))),
    entries: new Map(entries.map((link) => [link.to, routeOf(link)])),
    exits: new Map(exits.map((link) => [link.from, routeOf(link)])),
  };
}

/** Boxes that stand together have one size. */
function sizeFor(boxes: Unplaced[]): Size {
  const longest = boxes.reduce((most, { label }) => Math.max(most, label.length), 0);
  const width = Math.round(longest * BOX.characterWidth + BOX.besideLabel);
  return { width: Math.min(BOX.mostWidth, Math.max(BOX.leastWidth, width)), height: BOX.height };
}
