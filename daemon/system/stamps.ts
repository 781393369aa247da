/** What `lstat` tells of a file without reading it. No program can set `ctimeMs`, so every write shows. */
export interface Stamp {
  size: number;
  mtimeMs: number;
  ctimeMs: number;
  ino: number;
  mode: number;
}

export function sameStamp(a: Stamp, b: Stamp): boolean {
  return (
    a.ctimeMs === b.ctimeMs && a.mtimeMs === b.mtimeMs && a.size === b.size && a.ino === b.ino && a.mode === b.mode
  );
}

/** Kernels stamp files from a clock that ticks every 1 to 16 ms. */
const FINE_TICK_MS = 20;
/** FAT, HFS+ and some network file systems keep whole seconds, or even pairs of them. */
const COARSE_TICK_MS = 2000;

/** A second write within one tick of the clock leaves the stamp as it was, so a stamp that new proves nothing. */
export function isSettled({ ctimeMs, mtimeMs }: Stamp, nowMs: number): boolean {
  const tickMs = ctimeMs % 1000 === 0 ? COARSE_TICK_MS : FINE_TICK_MS;
  return ctimeMs < nowMs - tickMs && Math.abs(mtimeMs - nowMs) > tickMs;
}
