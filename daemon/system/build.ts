import type { Build } from '../../schema/reports';

declare const __SWAGE_BUILD__: Build;

/** Filled in by the bundler. */
export const BUILD: Build = typeof __SWAGE_BUILD__ === 'undefined' ? { version: '0.0.0', builtAt: 0 } : __SWAGE_BUILD__;

export function isOlder(a: Build, b: Build): boolean {
  const [ours, theirs] = [a, b].map(({ version, builtAt }) => [
    ...version.split('.', 3).map((part) => Number.parseInt(part, 10)),
    builtAt,
  ]);
  const index = ours?.findIndex((part, i) => part !== theirs?.[i]) ?? -1;
  return index >= 0 && (ours?.[index] ?? 0) < (theirs?.[index] ?? 0);
}
