import fs from 'node:fs';
import path from 'node:path';
import type { Mount } from '../../analysis/keys/fields';
import { containerPathOf } from '../../analysis/paths';
import type { Work } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import type { Tree } from '../../engine/runtime/places';
import { TaskEnd } from '../../engine/runtime/task-end';

const { posix } = path;

/** Where things are inside a container. All paths in it are container paths. */
export interface Layout {
  /** The folder that the private volume is mounted at; undefined if a mount covers it. */
  root: string | undefined;
  workdir: string;
  /** Hidden by something else that is mounted there. Syncing must never list or remove anything in them. */
  mounted: string[];
  /** Folders to make although no file needs them. */
  folders: string[];
}

export function layoutOf(
  work: Work,
  { paths, unexportedPaths }: { paths: string[]; unexportedPaths: string[] },
  mountPoints: string[],
): Layout {
  const workdir = containerPathOf(work.directory);
  let root = workdir;
  for (const hostPath of [...paths, ...unexportedPaths]) {
    const target = containerPathOf(hostPath);
    while (!contains(root, target)) root = posix.dirname(root);
    if (root === '/') {
      throw new TaskEnd(
        'scheduling-failed',
        `${shownPath(work, hostPath)} is too far from the task directory to be copied into a container; list it in "mounts"`,
      );
    }
  }
  const outputs = work.kind === 'task' ? work.outputs.filter((output) => output.export !== false) : [];
  const mounted = [...mountPoints, ...unexportedPaths.map(containerPathOf)];
  return {
    root: mounted.some((point) => contains(point, root)) ? undefined : root,
    workdir,
    mounted,
    folders: [
      workdir,
      ...outputs.map((output) =>
        containerPathOf(output.isFolder || output.pattern.glob ? output.path : path.dirname(output.path)),
      ),
      ...mounted.map((point) => posix.dirname(point)),
    ],
  };
}

/** The trees that lie in the private volume, and have nothing mounted in or over them. */
export function shareableIn({ root, mounted }: Layout, trees: readonly Tree[]): Tree[] {
  return trees.filter(({ path: hostPath }) => {
    const target = containerPathOf(hostPath);
    return root && !mounted.some((point) => contains(point, target) || contains(target, point));
  });
}

/** With the trees out of a sync's reach, and the folders above them kept. */
export function aroundTrees(layout: Layout, trees: readonly Pick<Tree, 'path'>[]): Layout {
  const targets = trees.map((tree) => containerPathOf(tree.path));
  return {
    ...layout,
    mounted: [...layout.mounted, ...targets],
    folders: [...layout.folders, ...targets.map((target) => posix.dirname(target))],
  };
}

export function contains(outer: string, inner: string): boolean {
  return outer === '/' || inner === outer || inner.startsWith(`${outer}/`);
}

export function hostPathOf(containerPath: string): string {
  return process.platform === 'win32'
    ? path.resolve(containerPath.replace(/^\/([a-z])(\/|$)/, (_, drive) => `${drive.toUpperCase()}:/`))
    : containerPath;
}

/** The format asks for a missing host path to be made, as a file if its name has an extension. */
export function ensureMountSource({ hostPath }: Mount): fs.Stats {
  if (!fs.existsSync(hostPath)) {
    const isFile = path.extname(hostPath) !== '';
    fs.mkdirSync(isFile ? path.dirname(hostPath) : hostPath, { recursive: true });
    if (isFile) fs.writeFileSync(hostPath, '');
  }
  return fs.statSync(hostPath);
}

/** The paths that lie in no other. */
export function outermost(paths: string[]): string[] {
  return [...new Set(paths)].filter((inner) => !paths.some((outer) => outer !== inner && contains(outer, inner)));
}

export function secretPathOf({ directory }: Work, written: string): string {
  return posix.resolve(containerPathOf(directory), written);
}
