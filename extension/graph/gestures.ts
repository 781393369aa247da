import { moved, type Point, type View, zoomed } from './geometry';

/** A press that moves further than this many pixels is a pan, and no click. */
const CLICK_SLACK = 4;
const LINE_PIXELS = 20;

/** Pans by dragging or scrolling, and zooms by pinching or by scrolling with Ctrl. */
export function followGestures(canvas: HTMLElement, change: (next: (view: View) => View) => void): void {
  let last: Point | undefined;
  let hasPanned = false;
  canvas.addEventListener('pointerdown', ({ button, clientX, clientY }) => {
    last = button === 0 ? { x: clientX, y: clientY } : undefined;
    hasPanned = false;
  });
  canvas.addEventListener('pointermove', ({ buttons, clientX, clientY, pointerId }) => {
    if (!last || buttons !== 1) return;
    const by = { x: clientX - last.x, y: clientY - last.y };
    if (!hasPanned && Math.hypot(by.x, by.y) <= CLICK_SLACK) return;
    hasPanned = true;
    canvas.setPointerCapture(pointerId);
    last = { x: clientX, y: clientY };
    change((view) => moved(view, by));
  });
  window.addEventListener('pointerup', () => {
    last = undefined;
  });
  for (const type of ['click', 'dblclick'] as const)
    canvas.addEventListener(type, (event) => hasPanned && event.detail && event.stopImmediatePropagation(), true);

  const onWheel = (event: WheelEvent) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
    const [x, y] = [-event.deltaX * unit, -event.deltaY * unit];
    const { left, top } = canvas.getBoundingClientRect();
    // A pinch comes in small steps, and a mouse's wheel in large ones.
    const factor = Math.exp(Math.max(-25, Math.min(25, y)) / 120);
    if (event.ctrlKey || event.metaKey)
      change((view) => zoomed(view, factor, { x: event.clientX - left, y: event.clientY - top }));
    else change((view) => moved(view, event.shiftKey && !x ? { x: y, y: 0 } : { x, y }));
  };
  canvas.addEventListener('wheel', onWheel, { passive: false });
}
