// Sources of which only a part counts: a package's slice of the lock file, and a manifest without its scripts.
import { isDeepStrictEqual } from 'node:util';
import type { Part, SourcePattern, SourceSet } from '../../analysis/patterns/sources';
import { patternCovers } from '../../analysis/patterns/sources';
import { tryOrUndefined } from '../../system/async';
import { sha256 } from '../../system/hash';
import { type ScannedEntry, Snapshot } from '../scan/snapshot';
import type { Lock, Locked } from './lock';
import { parseLock, readIfSame, readLock } from './read-lock';

const bySnapshot = new WeakMap<Snapshot, { sources: SourceSet['includes']; parted: Promise<Snapshot> }>();
const ofManifests = new WeakMap<ScannedEntry, string | undefined>();
const ofClosures = new WeakMap<Locked, string | undefined>();

/** With the digest of each part in place of its file's. A file that cannot be taken apart counts whole. */
export function withParts(snapshot: Snapshot, { includes }: SourceSet): Promise<Snapshot> | Snapshot {
  const patterns = includes.filter(({ part }) => part);
  if (!patterns.length) return snapshot;
  const known = bySnapshot.get(snapshot);
  const isSame = (other: SourcePattern, index: number) =>
    other === patterns[index] || isDeepStrictEqual(other.part, patterns[index]?.part);
  if (known?.sources.length === patterns.length && known.sources.every(isSame)) return known.parted;
  const parts = partsOf({ includes });
  const partOf = async (item: ScannedEntry) => {
    const part = item.kind === 'file' ? parts.get(item.path) : undefined;
    const content = part && (await digestOf(item, part));
    return content ? { ...item, content } : item;
  };
  const parted = Promise.all(snapshot.items.map((item) => (parts.has(item.path) ? partOf(item) : item))).then((items) =>
    Object.assign(new Snapshot(snapshot.base, items), { gaps: snapshot.gaps }),
  );
  bySnapshot.set(snapshot, { sources: patterns, parted });
  return parted;
}

/** By path. */
export function partsOf({ includes }: Pick<SourceSet, 'includes'>): Map<string, Part | undefined> {
  const patterns = includes.filter(({ part }) => part);
  // A file that the user has named too is meant whole.
  const named = includes.filter(({ isImplied }) => !isImplied);
  return new Map(
    patterns
      .filter(({ base }) => !named.some((each) => patternCovers(each, base)))
      .map(({ base, part }) => [base, part]),
  );
}

/** For a text that is not on disk. A digest is undefined if the text cannot be taken apart. */
export async function partDigester(file: string, text: string, of: Part['of']) {
  const lock = of === 'lock' && text ? await parseLock(file, text) : undefined;
  return (part: Part) =>
    tryOrUndefined(() => (part.of === 'lock' ? lock && sliceOf(lock, part) : withoutScripts(text)));
}

function withoutScripts(manifest: string): string {
  return sha256(JSON.stringify({ ...JSON.parse(manifest.trim()), scripts: undefined }));
}

async function digestOf(item: ScannedEntry, part: Part): Promise<string | undefined> {
  if (part.of === 'lock') {
    const lock = await readLock(item.path, item.content);
    return lock && tryOrUndefined(() => sliceOf(lock, part));
  }
  if (!ofManifests.has(item)) {
    ofManifests.set(
      item,
      tryOrUndefined(() => withoutScripts(`${readIfSame(item.path, item.content)}`)),
    );
  }
  return ofManifests.get(item);
}

function sliceOf(lock: Lock, { packages }: Part & { of: 'lock' }): string | undefined {
  const lines = packages.flatMap(({ folder, external, others }) => {
    const outside = Object.entries(others).filter(([name, range]) => lock.resolve(folder, name, range)?.version);
    return [...Object.entries(external), ...outside].map(([name, range]) => {
      const locked = lock.resolve(folder, name, range);
      const closure = locked && closureOf(locked);
      return closure && `${folder} ${name} ${closure}`;
    });
  });
  return lines.every(Boolean) ? sha256([lock.common, ...lines.sort()].join('\n')) : undefined;
}

/** Of a package and all that it brings. Undefined if some of that is missing from the lock file. */
function closureOf(start: Locked): string | undefined {
  if (ofClosures.has(start)) return ofClosures.get(start);
  const reached = new Set([start]);
  const lines = new Set([start.id]);
  let isWhole = true;
  for (const each of reached)
    for (const { name, target, isOptional } of each.dependencies()) {
      if (target) reached.add(target);
      isWhole &&= !!target || isOptional;
      lines.add(`${each.id} > ${name} ${target?.id}`);
    }
  ofClosures.set(start, isWhole ? sha256([...lines].sort().join('\n')) : undefined);
  return ofClosures.get(start);
}
