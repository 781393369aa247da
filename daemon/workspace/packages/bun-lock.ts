import { parse } from 'jsonc-parser';
import { type Catalogs, catalogEntryOf } from '../../analysis/imports/catalogs';
import { edgesOf, type Lock, linkTo, memoised, rangesIn } from './lock';

type Ranges = Record<string, string>;
type Info = Partial<Record<'dependencies' | 'devDependencies' | 'optionalDependencies' | 'peerDependencies', Ranges>>;
interface LockFile extends Catalogs<string> {
  lockfileVersion?: number;
  workspaces?: Record<string, Info & { name?: string }>;
  packages?: Record<string, [id: string, ...rest: unknown[]]>;
  patchedDependencies?: unknown;
}

/** A package that is not hoisted stands under the names of those that lead to it: `a/b`. */
export function readBunLock(text: string): Lock | undefined {
  const lock = parse(text) as LockFile;
  const { workspaces, packages, lockfileVersion = 0, patchedDependencies } = lock;
  if (!workspaces || !packages || lockfileVersion > 2) return undefined;
  const at = memoised((key) => {
    const [id, ...rest] = Object.hasOwn(packages, key) ? (packages[key] ?? []) : [];
    if (!id || /@(workspace|link|file|root):/.test(id)) return id ? linkTo(id) : undefined;
    const info = (rest.find((each) => typeof each === 'object') ?? {}) as Info & {
      os?: string | string[];
      cpu?: string | string[];
    };
    const version = /@(\d[^@]*)$/.exec(id)?.[1];
    return {
      id: `${id} ${rest.findLast((each) => typeof each === 'string')}`,
      version,
      isUnversioned: !version,
      os: info.os ? [info.os].flat() : undefined,
      cpu: info.cpu ? [info.cpu].flat() : undefined,
      dependencies: () => edgesOf(info, (name) => seenFrom(key, name)),
    };
  });
  const seenFrom = (key: string, name: string) => {
    const chain = key.match(/(@[^/]+\/)?[^/]+/g) ?? [];
    for (let length = chain.length; length >= 0; length--) {
      const found = at([...chain.slice(0, length), name].join('/'));
      if (found) return found;
    }
    return undefined;
  };
  return {
    common: JSON.stringify(patchedDependencies),
    resolve(folder, name, range) {
      const owner = workspaces[folder];
      const isLocked = rangesIn(owner, name).some((each) => (catalogEntryOf(lock, name, each) ?? each) === range);
      return isLocked ? seenFrom(folder && (owner?.name ?? ''), name) : undefined;
    },
  };
}
