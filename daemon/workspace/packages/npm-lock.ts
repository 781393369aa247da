import { edgesOf, type Lock, linkTo, memoised, rangesIn, upFrom } from './lock';

type Ranges = Record<string, string>;
interface Entry {
  version?: string;
  resolved?: string;
  integrity?: string;
  link?: boolean;
  os?: string[];
  cpu?: string[];
  dependencies?: Ranges;
  devDependencies?: Ranges;
  optionalDependencies?: Ranges;
  peerDependencies?: Ranges;
}

/** Versions 2 and 3, which list each folder of `node_modules`. */
export function readNpmLock(text: string): Lock | undefined {
  const { packages, lockfileVersion } = JSON.parse(text) as {
    packages?: Record<string, Entry>;
    lockfileVersion?: number;
  };
  if (!packages || ![2, 3].includes(lockfileVersion ?? 0)) return undefined;
  const at = memoised((folder) => {
    const entry = packages[folder];
    if (!entry || entry.link) return entry && linkTo(entry.resolved ?? '');
    const { version, resolved = '', integrity, os, cpu } = entry;
    return {
      id: `${version} ${integrity ?? resolved}`,
      version,
      isUnversioned: /^(git|file)/.test(resolved),
      os,
      cpu,
      dependencies: () => edgesOf(entry, (name) => seenFrom(folder, name)),
    };
  });
  const seenFrom = (folder: string, name: string) => {
    for (const above of upFrom(folder)) {
      const found = at(`${above && `${above}/`}node_modules/${name}`);
      if (found) return found;
    }
    return undefined;
  };
  return {
    resolve(folder, name, range) {
      return rangesIn(packages[folder], name).includes(range) ? seenFrom(folder, name) : undefined;
    },
  };
}
