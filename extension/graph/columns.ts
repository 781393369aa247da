// Lays boxes out in columns, from left to right. A link crosses a column in a lane of its own and bends only between
// columns, so it never passes behind a box.
import { groupBy } from '../../schema/groups';
import type { Point, Rect, Size } from './geometry';
import type { Link } from './order';

/** A taller column spills into the next, unless there is so much to show that the whole would become a long strip. */
const COLUMN_HEIGHT = { least: 640, ofSquare: 0.7 };
const LANE_GAP = 7;
const SWEEPS = { sorting: 8, settling: 6 };

export interface Item extends Size {
  id: string;
  /** Puts it into a column before or after all others. */
  side?: 'first' | 'last';
}

export interface Connector extends Link {
  /** Where it meets its items, from their tops. The default is the middle. */
  fromY?: number;
  toY?: number;
}

/** An item or a lane, in its column. */
interface Slot extends Rect {
  column: number;
  /** `offset` is how far below the other's top this one's would be, were the link between them level. */
  before: { slot: Slot; offset: number }[];
  after: { slot: Slot; offset: number }[];
}

export interface Layout<C> extends Size {
  rects: Map<string, Rect>;
  routes: Map<C, Point[]>;
}

/** Every connector must lead from an earlier item to a later one. */
export function layOut<C extends Connector>(items: Item[], connectors: C[], gap: Size): Layout<C> {
  const outgoing = groupBy(connectors, ({ from }) => [from]);
  const incoming = groupBy(connectors, ({ to }) => [to]);
  const columnOf = assignColumns(items, incoming, outgoing, gap);
  const slots = new Map(items.map((item) => [item.id, slotOf(item, columnOf.get(item.id) ?? 0)]));
  const lanes = new Map<string, Slot>();

  const chains = connectors.map((connector) => {
    const [from, to] = [slots.get(connector.from) as Slot, slots.get(connector.to) as Slot];
    const { fromY = from.height / 2, toY = to.height / 2 } = connector;
    // Links that start or end at one point share their lanes. Those that share neither never do, or they would mislead.
    const fansOut = (outgoing.get(connector.from)?.length ?? 0) >= (incoming.get(connector.to)?.length ?? 0);
    const bundle = fansOut ? `from ${fromY} ${connector.from}` : `to ${toY} ${connector.to}`;
    const chain = [{ slot: from, y: fromY }];
    for (let column = from.column + 1; column <= to.column; column++) {
      const key = `${column} ${bundle}`;
      if (column < to.column && !lanes.has(key)) lanes.set(key, slotOf({ width: 0, height: 0 }, column));
      const [last, next] = [chain.at(-1), column < to.column ? { slot: lanes.get(key), y: 0 } : { slot: to, y: toY }];
      if (!last || !next.slot) continue;
      const offset = last.y - next.y;
      if (!next.slot.before.some((tie) => tie.slot === last.slot && tie.offset === offset)) {
        next.slot.before.push({ slot: last.slot, offset });
        last.slot.after.push({ slot: next.slot, offset: -offset });
      }
      chain.push({ slot: next.slot, y: next.y });
    }
    return { connector, chain };
  });

  const all = [...slots.values(), ...lanes.values()];
  const byColumn = groupBy(all, ({ column }) => [column]);
  const columns = [...byColumn].sort(([a], [b]) => a - b).map(([, column]) => column);
  arrange(columns, gap.height);
  const top = all.reduce((least, { y }) => Math.min(least, y), Infinity);
  const rightOf = new Map<number, number>();
  let x = 0;
  for (const column of columns) {
    const width = Math.max(...column.map((slot) => slot.width));
    for (const slot of column) {
      Object.assign(slot, { x, y: slot.y - top });
      rightOf.set(slot.column, x + width);
    }
    x += width + gap.width;
  }

  const routeOf = (chain: { slot: Slot; y: number }[]) =>
    chain.flatMap(({ slot, y }, index) => {
      const entry = { x: index ? slot.x : slot.x + slot.width, y: slot.y + y };
      return index === chain.length - 1 ? [entry] : [entry, { x: rightOf.get(slot.column) ?? 0, y: entry.y }];
    });
  return {
    width: Math.max(0, x - gap.width),
    height: all.reduce((most, { y, height }) => Math.max(most, y + height), 0),
    rects: new Map([...slots].map(([id, { x, y, width, height }]) => [id, { x, y, width, height }])),
    routes: new Map(chains.map(({ connector, chain }) => [connector, routeOf(chain)])),
  };
}

function slotOf({ width, height }: Size, column: number): Slot {
  return { x: 0, y: 0, width, height, column, before: [], after: [] };
}

function assignColumns(
  items: Item[],
  incoming: Map<string, Link[]>,
  outgoing: Map<string, Link[]>,
  gap: Size,
): Map<string, number> {
  const inner = items.filter(({ side }) => !side);
  const area = inner.reduce((sum, { width, height }) => sum + (width + gap.width) * (height + gap.height), 0);
  const limit = Math.max(COLUMN_HEIGHT.least, Math.sqrt(area) * COLUMN_HEIGHT.ofSquare);
  const columnOf = new Map(items.filter(({ side }) => side === 'first').map(({ id }) => [id, -1]));
  const filled: number[] = [];
  const fill = (column: number, { height }: Item, sign: 1 | -1) => {
    filled[column] = (filled[column] ?? 0) + sign * (height + gap.height);
  };
  const hasRoom = (column: number, { height }: Item) => !filled[column] || filled[column] + height <= limit;

  const isLinked = ({ id }: Item) => incoming.has(id) || outgoing.has(id);
  for (const item of [...inner.filter(isLinked), ...inner.filter((each) => !isLinked(each))]) {
    let column = Math.max(0, ...(incoming.get(item.id) ?? []).map(({ from }) => (columnOf.get(from) ?? 0) + 1));
    while (!hasRoom(column, item)) column++;
    columnOf.set(item.id, column);
    fill(column, item, 1);
  }
  // What depends on nothing, such as a service, moves up to what needs it.
  for (const item of inner.filter(({ id }) => !incoming.has(id))) {
    const wanted = Math.min(...(outgoing.get(item.id) ?? []).map(({ to }) => columnOf.get(to) ?? Infinity)) - 1;
    const now = columnOf.get(item.id) ?? 0;
    if (wanted === Infinity || wanted <= now || !hasRoom(wanted, item)) continue;
    fill(now, item, -1);
    fill(wanted, item, 1);
    columnOf.set(item.id, wanted);
  }
  for (const { id, side } of items) if (side === 'last') columnOf.set(id, filled.length);
  return columnOf;
}

/** Goes to and fro, and moves each slot level with its neighbours, which also untangles the links. */
function arrange(columns: Slot[][], gap: number): void {
  for (const column of columns) stack(column, () => 0, gap);
  for (let sweep = 0; sweep <= SWEEPS.sorting + SWEEPS.settling; sweep++) {
    const [isSorting, isBack] = [sweep <= SWEEPS.sorting, sweep % 2 === 1];
    for (const column of isBack ? columns.toReversed() : columns) {
      const wanted = new Map<Slot, number>();
      for (const slot of column) {
        const near = isBack ? slot.after : slot.before;
        const ties = near.length ? near : isBack ? slot.before : slot.after;
        const sum = ties.reduce((total, tie) => total + tie.slot.y + tie.offset, 0);
        if (ties.length) wanted.set(slot, sum / ties.length);
      }
      const middleOf = (slot: Slot) => (wanted.get(slot) ?? Number.MAX_SAFE_INTEGER) + slot.height / 2;
      if (isSorting) column.sort((a, b) => middleOf(a) - middleOf(b));
      stack(column, (slot) => wanted.get(slot) ?? 0, gap);
    }
  }
}

/** Keeps the order, and puts each slot as near to where it is wanted as the others allow. */
function stack(column: Slot[], wantedOf: (slot: Slot) => number, gap: number): void {
  // Slots that touch move as one block, by the mean of what they ask for. `y` is first their place with no slack.
  const blocks: { count: number; shift: number }[] = [];
  for (const [index, slot] of column.entries()) {
    const above = column[index - 1];
    slot.y = above ? above.y + above.height + (above.height && slot.height ? gap : LANE_GAP) : 0;
    const block = { count: 1, shift: wantedOf(slot) - slot.y };
    for (let last = blocks.at(-1); last && last.shift >= block.shift; last = blocks.at(-1)) {
      block.shift = (block.shift * block.count + last.shift * last.count) / (block.count + last.count);
      block.count += last.count;
      blocks.pop();
    }
    blocks.push(block);
  }
  const shifts = blocks.flatMap(({ count, shift }) => Array<number>(count).fill(Math.round(shift)));
  for (const [index, slot] of column.entries()) slot.y += shifts[index] ?? 0;
}
