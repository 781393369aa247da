export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

export type Rect = Point & Size;

/** Where the scene's origin is on the screen, and how large the scene is drawn. */
export interface View extends Point {
  scale: number;
}

const SCALE = { least: 0.05, most: 3, fitAtMost: 1.1, legible: 0.68, opening: 0.85 };
const MARGIN = 24;

export function moved<P extends Point>(point: P, by: Point): P {
  return { ...point, x: point.x + by.x, y: point.y + by.y };
}

export function centreOf({ x, y, width, height }: Rect): Point {
  return { x: x + width / 2, y: y + height / 2 };
}

/** An SVG path that leaves and meets each point level. */
export function pathThrough(points: Point[]): string {
  const step = ({ x, y }: Point, last: Point | undefined) => {
    if (!last) return `M${x} ${y}`;
    return last.y === y ? `H${x}` : `C${(last.x + x) / 2} ${last.y} ${(last.x + x) / 2} ${y} ${x} ${y}`;
  };
  return points.map((point, index) => step(point, points[index - 1])).join('');
}

export function zoomed({ x, y, scale: before }: View, factor: number, around: Point): View {
  const scale = Math.min(SCALE.most, Math.max(SCALE.least, before * factor));
  return { scale, x: around.x - ((around.x - x) * scale) / before, y: around.y - ((around.y - y) * scale) / before };
}

export function fitted(scene: Size, screen: Size): View {
  const fitting = Math.min((screen.width - 2 * MARGIN) / scene.width, (screen.height - 2 * MARGIN) / scene.height);
  const scale = Math.max(SCALE.least, Math.min(SCALE.fitAtMost, fitting));
  return { scale, x: (screen.width - scene.width * scale) / 2, y: (screen.height - scene.height * scale) / 2 };
}

/** All of the scene if that can be read, and otherwise as much as can be, around `start`. */
export function opening(scene: Size, screen: Size, start: Rect | undefined): View {
  const whole = fitted(scene, screen);
  if (whole.scale >= SCALE.legible || !start) return whole;
  const scale = SCALE.opening;
  const along = (centre: number, length: number, room: number) =>
    length * scale <= room - 2 * MARGIN
      ? (room - length * scale) / 2
      : Math.min(MARGIN, Math.max(room - MARGIN - length * scale, room / 2 - centre * scale));
  const { x, y } = centreOf(start);
  return { scale, x: along(x, scene.width, screen.width), y: along(y, scene.height, screen.height) };
}

/** Moves no further than it takes to show `rect`, or at least its top left corner. */
export function showing({ x, y, scale }: View, rect: Rect, screen: Size): View {
  const along = (origin: number, start: number, length: number, room: number) =>
    Math.max(MARGIN - start * scale, Math.min(origin, room - MARGIN - (start + length) * scale));
  return { scale, x: along(x, rect.x, rect.width, screen.width), y: along(y, rect.y, rect.height, screen.height) };
}

/** Puts `rect` in the middle, large enough to be read. */
export function centredOn(view: View, rect: Rect, screen: Size): View {
  const scale = view.scale < SCALE.legible ? SCALE.opening : view.scale;
  const { x, y } = centreOf(rect);
  return { scale, x: screen.width / 2 - x * scale, y: screen.height / 2 - y * scale };
}

/** The nearest of `others` in a direction, such as `{ x: 1, y: 0 }`. One straight ahead beats a nearer one aside. */
export function nextTowards<R extends Rect>(from: Rect, direction: Point, others: R[]): R | undefined {
  const gapOf = (a: number, aLength: number, b: number, bLength: number) =>
    Math.max(0, a - b - bLength, b - a - aLength);
  const costOf = (other: Rect) => {
    const [dx, dy] = [
      gapOf(from.x, from.width, other.x, other.width),
      gapOf(from.y, from.height, other.y, other.height),
    ];
    const [ahead, aside] = direction.x ? [dx, dy] : [dy, dx];
    const isThatWay = (other.x - from.x) * direction.x + (other.y - from.y) * direction.y > 0;
    const offCentre = Math.abs(direction.x ? other.y - from.y : other.x - from.x);
    return isThatWay && ahead ? ahead + 4 * aside + offCentre / 100 : Infinity;
  };
  return leastBy(others, costOf);
}

/** Undefined if every cost is infinite. */
export function leastBy<T>(items: T[], costOf: (item: T) => number): T | undefined {
  let best: { item?: T; cost: number } = { cost: Infinity };
  for (const item of items) {
    const cost = costOf(item);
    if (cost < best.cost) best = { item, cost };
  }
  return best.item;
}
