// Whether `node_modules` holds what the lock file asks for, whoever put it there.
import fs from 'node:fs';
import path from 'node:path';
import { PACKAGE_MANIFEST } from '../../../schema/discovery';
import type { Install } from '../../analysis/imports/imported';
import { ancestorsOf, isWithin } from '../../analysis/paths';
import { tryOrUndefined } from '../../system/async';
import { lstatIfPresent } from '../../system/files';
import { isSettled } from '../../system/stamps';
import type { ScannedEntry, Snapshot } from '../scan/snapshot';
import type { Lock, Locked } from './lock';
import { keepsTo } from './pins';
import { readLock } from './read-lock';

/** What each package manager writes last, so an install that was cut short has none. Bun writes nothing of the kind. */
const RECEIPTS: Record<string, string[]> = {
  'package-lock.json': ['.package-lock.json'],
  'npm-shrinkwrap.json': ['.package-lock.json'],
  'pnpm-lock.yaml': ['.modules.yaml'],
  'yarn.lock': ['.yarn-integrity', '.yarn-state.yml', '.store'],
  'bun.lock': ['.'],
};
/** An install writes the lock file and its receipt in either order. */
const SAME_INSTALL_MS = 5000;

const lastByFolder = new Map<string, { state: string; isInstalled: boolean }>();

const lockedBySources = new WeakMap<Snapshot, boolean>();

/** Whether the lock file has every dependency that the manifests ask for. `sources` are the install's. */
export async function isLocked(install: Install, sources: Snapshot): Promise<boolean> {
  const { lockFile = '' } = install;
  if (!lockedBySources.has(sources)) {
    const content = sources.get(lockFile)?.content;
    const lock = content ? await readLock(lockFile, content) : undefined;
    lockedBySources.set(sources, !!lock && !!tryOrUndefined(() => hasAll(install, lock)));
  }
  return lockedBySources.get(sources) ?? false;
}

function hasAll({ packages, pins }: Install, lock: Lock): boolean {
  const direct = [...packages].flatMap(([folder, { external }]) =>
    Object.entries(external).map(([name, range]) => ({ name, target: lock.resolve(folder, name, range) })),
  );
  return direct.every(({ target }) => target) && (!pins.length || keepsTo(pins, direct));
}

/** `sources` are the install's. The answer is remembered for as long as they and the `node_modules` folders' stamps hold. */
export async function isInstalled(install: Install, sources: Snapshot, platform: string): Promise<boolean> {
  const { folder, lockFile = '', packages } = install;
  const locked = sources.get(lockFile);
  const modules = path.join(folder, 'node_modules');
  const receipt = (RECEIPTS[path.basename(lockFile)] ?? [])
    .map((name) => lstatIfPresent(path.join(modules, name)))
    .find(Boolean);
  if (!locked || !receipt || !(await isLocked(install, sources))) return false;
  // No version tells whether a patch or a setting has been applied.
  const isSetting = ({ kind, path: file }: ScannedEntry) =>
    kind === 'file' && file !== lockFile && path.basename(file) !== PACKAGE_MANIFEST;
  if (sources.items.some((item) => isSetting(item) && item.mtimeMs > receipt.mtimeMs)) return false;
  const stamps = [
    receipt,
    ...[...packages.keys()].map((each) => lstatIfPresent(path.join(folder, each, 'node_modules'))),
  ];
  const state = [sources.digest, platform, ...stamps.map((stamp) => `${stamp?.ino} ${stamp?.ctimeMs}`)].join();
  const last = lastByFolder.get(folder);
  if (last?.state === state) return last.isInstalled;
  const isLasting = stamps.every((stamp) => !stamp || isSettled(stamp, Date.now()));
  const lock = await readLock(lockFile, locked.content);
  const isLockNewer = locked.mtimeMs > receipt.mtimeMs + SAME_INSTALL_MS;
  const answer = !!lock && !!tryOrUndefined(() => holdsAll(install, lock, { platform, isLockNewer }));
  if (isLasting) lastByFolder.set(folder, { state, isInstalled: answer });
  return answer;
}

/** Looks for each dependency as Node would. */
function holdsAll(
  { folder: root, packages }: Install,
  lock: Lock,
  { platform, isLockNewer }: { platform: string; isLockNewer: boolean },
): boolean {
  const places = new Map<string, { folder: string; version: unknown } | undefined>();
  const at = (place: string) => {
    if (!places.has(place)) places.set(place, packageAt(place));
    return places.get(place);
  };
  const find = (from: string, name: string) => {
    for (const above of [from, ...ancestorsOf(from)]) {
      const found =
        isWithin(root, above) || !isWithin(root, from) ? at(path.join(above, 'node_modules', name)) : undefined;
      if (found) return found;
    }
    return undefined;
  };
  const wanted: { from: string; name: string; isOptional: boolean; target: Locked | undefined }[] = [];
  for (const [folder, { external, linked, optional }] of packages) {
    const from = path.join(root, folder);
    if (!linked.every((name) => find(from, name))) return false;
    for (const [name, range] of Object.entries(external)) {
      const target = lock.resolve(folder, name, range);
      if (!target) return false;
      wanted.push({ from, name, isOptional: optional.includes(name), target });
    }
  }
  const seen = new Set<string>();
  for (const { from, name, isOptional, target } of wanted) {
    const found = find(from, name);
    // Of a tool's binaries for each system, that for this one must be there.
    const isForHere = target?.os?.includes(platform) && target.cpu?.includes(process.arch) && !/musl|gnu/.test(name);
    if (!found) {
      if (!isOptional || isForHere) return false;
    } else if (target && !seen.has(found.folder + target.id)) {
      seen.add(found.folder + target.id);
      if (
        target.isUnversioned
          ? isLockNewer
          : target.version && target.version !== `${found.version}`.replace(/^v|\+.*/g, '')
      )
        return false;
      for (const edge of target.dependencies()) wanted.push({ ...edge, from: found.folder });
    }
  }
  return true;
}

function packageAt(place: string): { folder: string; version: unknown } | undefined {
  const stats = lstatIfPresent(place);
  if (!stats) return undefined;
  return tryOrUndefined(() => {
    const folder = stats.isSymbolicLink() ? fs.realpathSync.native(place) : place;
    return { folder, version: JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8').trim()).version };
  });
}
