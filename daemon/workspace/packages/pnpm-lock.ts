import { FAILSAFE_SCHEMA, loadAll } from 'js-yaml';
import { type Catalogs, catalogEntryOf } from '../../analysis/imports/catalogs';
import { edgesOf, type Lock, linkTo, memoised } from './lock';

type Importer = Partial<
  Record<
    'dependencies' | 'devDependencies' | 'optionalDependencies',
    Record<string, { specifier: string; version: string }>
  >
>;
type Snapshot = Partial<Record<'dependencies' | 'optionalDependencies', Record<string, string>>>;
interface LockFile extends Importer, Catalogs<{ specifier: string }> {
  lockfileVersion?: string;
  overrides?: Record<string, string>;
  patchedDependencies?: unknown;
  importers?: Record<string, Importer>;
  packages?: Record<string, Snapshot & { resolution?: object; version?: string; os?: string[]; cpu?: string[] }>;
  snapshots?: Record<string, Snapshot>;
}

/** Versions 6 and 9. A version there is followed by its peers and its patch, in brackets. */
export function readPnpmLock(text: string): Lock | undefined {
  // A first document may lock pnpm itself.
  const lock = loadAll(text, null, { schema: FAILSAFE_SCHEMA }).at(-1) as LockFile;
  if (!/^[69]\./.test(lock.lockfileVersion ?? '')) return undefined;
  const { packages = {}, snapshots = packages, importers = { '.': lock }, overrides = {} } = lock;
  const at = memoised((key) => {
    const snapshot = snapshots[key];
    const bare = key.replace(/\(.*/, '');
    const entry = packages[key] ?? packages[bare];
    if (!snapshot || !entry) return undefined;
    const { resolution, os, cpu, version } = entry;
    const { dependencies, optionalDependencies } = snapshot;
    return {
      id: `${key} ${JSON.stringify(resolution)}`,
      version: version ?? bare.slice(bare.lastIndexOf('@') + 1),
      isUnversioned: version !== undefined || key.includes('patch_hash'),
      os,
      cpu,
      dependencies: () => edgesOf({ dependencies, optionalDependencies }, find),
    };
  });
  const find = (name: string, version: string) =>
    version.startsWith('link:')
      ? linkTo(version)
      : (at(`${name}@${version}`) ?? at(`/${name}@${version}`) ?? at(version));
  return {
    resolve(folder, name, range) {
      const { dependencies, devDependencies, optionalDependencies } = importers[folder || '.'] ?? {};
      const locked = optionalDependencies?.[name] ?? dependencies?.[name] ?? devDependencies?.[name];
      if (!locked) return undefined;
      const specifier = catalogEntryOf(lock, name, locked.specifier)?.specifier ?? locked.specifier;
      return specifier === range || locked.specifier === overrides[name] ? find(name, locked.version) : undefined;
    },
  };
}
