const SCALE = { least: 0.05, most: 3, fitAtMost: 1.25 };
const MARGIN = 24;

/** Pans by dragging and zooms by the wheel. */
export class Viewport {
  #view = { x: 0, y: 0, scale: 1 };
  #content = { width: 1, height: 1 };
  #isFitted = true;

  constructor(
    readonly canvas: SVGSVGElement,
    readonly scene: SVGGElement,
  ) {
    const onWheel = (event: WheelEvent) => {
      event.preventDefault();
      const { left, top } = canvas.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 400), { x: event.clientX - left, y: event.clientY - top });
    };
    canvas.addEventListener('wheel', onWheel, { passive: false });
    canvas.addEventListener('pointermove', ({ buttons, movementX, movementY }) => {
      if (buttons === 1) this.#move({ ...this.#view, x: this.#view.x + movementX, y: this.#view.y + movementY }, false);
    });
    new ResizeObserver(() => this.#isFitted && this.fit()).observe(canvas);
  }

  zoom(factor: number, around = { x: this.canvas.clientWidth / 2, y: this.canvas.clientHeight / 2 }): void {
    const { x, y, scale: before } = this.#view;
    const scale = Math.min(SCALE.most, Math.max(SCALE.least, before * factor));
    this.#move(
      { scale, x: around.x - ((around.x - x) * scale) / before, y: around.y - ((around.y - y) * scale) / before },
      false,
    );
  }

  fit(content = this.#content): void {
    this.#content = content;
    const { clientWidth, clientHeight } = this.canvas;
    const fitting = Math.min(
      SCALE.fitAtMost,
      (clientWidth - 2 * MARGIN) / content.width,
      (clientHeight - 2 * MARGIN) / content.height,
    );
    const scale = Math.max(SCALE.least, fitting);
    this.#move(
      { scale, x: (clientWidth - content.width * scale) / 2, y: (clientHeight - content.height * scale) / 2 },
      true,
    );
  }

  #move(view: { x: number; y: number; scale: number }, isFitted: boolean): void {
    this.#view = view;
    this.#isFitted = isFitted;
    this.scene.setAttribute('transform', `translate(${view.x} ${view.y}) scale(${view.scale})`);
  }
}
