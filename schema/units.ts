const MS_PER_UNIT: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

export const DURATION = /^(\d+(\.\d+)?(ms|s|m|h|d))+$/;
export const SIZE = /^(\d+(?:\.\d+)?)(?:([kKMGT])(i?))?$/;
export const CPUS = /^(\d+(?:\.\d+)?|\.\d+)(m?)$/;

/** The longest delay that a timer takes; a longer one would fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `1h30m` in milliseconds. The text must match DURATION. */
export function durationMs(text: string): number {
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(DURATION_PART)) total += Number(amount) * (MS_PER_UNIT[unit] ?? 0);
  return total;
}

/** `512Mi` or `2G` in bytes. The text must match SIZE. */
export function sizeBytes(text: string): number {
  const [, amount, prefix, binary] = SIZE.exec(text) ?? [];
  const power = prefix ? 'KMGT'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
}

/** `500m` or `0.5` in cores. The text must match CPUS. */
export function cpuCores(text: string): number {
  const [, amount, milli] = CPUS.exec(text) ?? [];
  return Number(amount) / (milli ? 1000 : 1);
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h${Math.floor((seconds % 3600) / 60)}m`;
}

export function formatSize(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatAge(time: number): string {
  return `${formatDuration(Math.max(1, Math.round((Date.now() - time) / 1000)) * 1000)} ago`;
}
