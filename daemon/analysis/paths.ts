import path from 'node:path';

/** Whether `inner` is `outer` or lies below it. Both are absolute and normalised. */
export function isWithin(outer: string, inner: string): boolean {
  if (!inner.startsWith(outer)) return false;
  return inner.length === outer.length || inner[outer.length] === path.sep || outer.endsWith(path.sep);
}

export function overlap(a: string, b: string): boolean {
  return isWithin(a, b) || isWithin(b, a);
}

/** A relative path with forward slashes, the same on every system. */
export function portablePath(from: string, to: string): string {
  const isBelow = to[from.length] === path.sep && to.startsWith(from);
  return forwardSlashes(isBelow ? to.slice(from.length + 1) : path.relative(from, to));
}

/** Has an empty, `.` or `..` part, or needs Windows' rules. */
const IRREGULAR = path.sep === '/' ? /(?:^|\/)\.{0,2}(?:\/|$)/ : /^/;

/** The reverse of `portablePath`. As `path.resolve`, but several times faster for the usual path. */
export function resolvePortable(from: string, portable: string): string {
  return IRREGULAR.test(portable) || from.length === 1 ? path.resolve(from, portable) : `${from}/${portable}`;
}

function forwardSlashes(hostPath: string): string {
  return path.sep === '/' ? hostPath : hostPath.replaceAll(path.sep, '/');
}

/** Where a host path appears in a container: at the same path, with `C:\` as `/c/`. */
export function containerPathOf(hostPath: string): string {
  return forwardSlashes(hostPath).replace(/^([A-Za-z]):/, (_, drive: string) => `/${drive.toLowerCase()}`);
}

export function* ancestorsOf(absolutePath: string): Generator<string> {
  for (let child = absolutePath, parent = path.dirname(child); parent !== child; parent = path.dirname(child)) {
    yield parent;
    child = parent;
  }
}

export function foldersAbove(absolutePaths: Iterable<string>): Set<string> {
  return new Set([...absolutePaths].flatMap((target) => [...ancestorsOf(target)]));
}
