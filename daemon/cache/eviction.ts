import fs from 'node:fs';
import path from 'node:path';
import { listIfPresent, lstatIfPresent, readJson, writeAtomically } from '../system/files';
import { isOverdue, yieldToEventLoop } from '../system/pace';
import { blobsOf } from './entry';
import type { Store } from './store';

/** A blob without an entry may belong to a result that is still being written. */
const ORPHAN_GRACE_MS = 10 * 60_000;

export interface Retention {
  maxBytes?: number;
  maxAgeMs?: number;
  keepPerTask?: number;
}

export interface Holding {
  key: string;
  task: string;
  identity: string;
  createdAt: number;
  usedAt: number;
  /** Sizes by name. Holdings may share parts. */
  parts: Map<string, number>;
}

/** Most recently used first. Damaged entries are removed on the way. */
export async function holdingsOf(store: Store): Promise<Holding[]> {
  store.recordUse();
  const holdings: Holding[] = [];
  for (const name of listIfPresent(path.join(store.folder, 'entries'))) {
    if (isOverdue()) await yieldToEventLoop();
    if (!name.endsWith('.json')) continue;
    const key = path.basename(name, '.json');
    const [entry, stats] = [store.entry(key), lstatIfPresent(store.entryFile(key))];
    if (entry && stats) {
      const { task, identity, createdAt } = entry;
      holdings.push({
        key,
        task,
        identity,
        createdAt,
        usedAt: stats.mtimeMs,
        parts: blobsOf(entry).set(name, stats.size),
      });
    } else if (stats && Date.now() - stats.mtimeMs > ORPHAN_GRACE_MS) {
      store.removeEntry(key);
    }
  }
  return holdings.sort((a, b) => b.usedAt - a.usedAt);
}

export function bytesOf(holdings: Holding[]): number {
  let bytes = 0;
  for (const size of new Map(holdings.flatMap(({ parts }) => [...parts])).values()) bytes += size;
  return bytes;
}

/** Those that fall outside the limits. `holdings` come most recently used first. */
export function beyond<H extends Holding>(
  holdings: H[],
  { maxBytes = Infinity, maxAgeMs = Infinity, keepPerTask = Infinity }: Retention,
): H[] {
  const counted = new Set<string>();
  const perTask = new Map<string, number>();
  let bytes = 0;
  return holdings.filter((holding) => {
    perTask.set(holding.identity, (perTask.get(holding.identity) ?? 0) + 1);
    if (Date.now() - holding.usedAt >= maxAgeMs || (perTask.get(holding.identity) ?? 0) > keepPerTask) return true;
    // One result larger than the whole cache must not push all others out.
    if (bytesOf([holding]) > maxBytes) return true;
    for (const [part, size] of holding.parts) {
      if (!counted.has(part)) bytes += size;
      counted.add(part);
    }
    return bytes > maxBytes;
  });
}

export async function evict(
  store: Store,
  choose: (holdings: Holding[]) => Holding[],
): Promise<{ entries: number; bytes: number }> {
  const holdings = await holdingsOf(store);
  const evicted = new Set(choose(holdings));
  const kept = holdings.filter((holding) => !evicted.has(holding));
  for (const { key } of evicted) store.removeEntry(key);

  const partsOf = (some: Iterable<Holding>) => new Set([...some].flatMap(({ parts }) => [...parts.keys()]));
  const [wanted, freed] = [partsOf(kept), partsOf(evicted)];
  const blobs = path.join(store.folder, 'blobs');
  for (const shard of listIfPresent(blobs)) {
    for (const name of listIfPresent(path.join(blobs, shard)).filter((blob) => !wanted.has(blob))) {
      if (isOverdue()) await yieldToEventLoop();
      const file = path.join(blobs, shard, name);
      if (freed.has(name) || Date.now() - (lstatIfPresent(file)?.ctimeMs ?? 0) > ORPHAN_GRACE_MS)
        fs.rmSync(file, { force: true });
    }
  }
  const bytes = bytesOf(kept);
  writeAtomically(usageFile(store), String(bytes));
  return { entries: evicted.size, bytes: bytesOf(holdings) - bytes };
}

/** Keeps a running total, so that the whole cache is read only when it may be over its limit. */
export async function enforceLimit(store: Store, maxBytes: number): Promise<void> {
  if (!store.addedBytes) return;
  const before = readJson<number>(usageFile(store));
  const bytes = Number(before ?? 0) + store.addedBytes;
  store.addedBytes = 0;
  if (bytes <= maxBytes) writeAtomically(usageFile(store), String(bytes));
  else await evict(store, (holdings) => beyond(holdings, { maxBytes }));
}

function usageFile(store: Store): string {
  return path.join(store.folder, 'usage');
}
