import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../system/async';
import { listIfPresent, lstatIfPresent, readJson, writeAtomically } from '../system/files';
import { isOverdue, yieldToEventLoop } from '../system/pace';
import type { Entry } from './entry';
import { blobsOf } from './entry';
import type { Store } from './store';
import { diskBytes } from './store';

/** A blob without an entry may belong to a result that is still being written. */
const ORPHAN_GRACE_MS = 10 * 60_000;

/** Making room for more than one result spares the builds that follow an eviction each. */
const FILL_AFTER_EVICTION = 0.9;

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
  files?: number;
  /** Bytes of disk by name. Holdings may share parts. */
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
        files: entry.outputs.filter(({ kind }) => kind === 'file').length,
        parts: partsOf(entry).set(name, diskBytes(stats.size)),
      });
    } else if (stats && Date.now() - stats.mtimeMs > ORPHAN_GRACE_MS) {
      store.removeEntry(key);
    }
  }
  return holdings.sort((a, b) => b.usedAt - a.usedAt);
}

/** Its blobs, and the folders that they lie in. */
function partsOf(entry: Entry): Map<string, number> {
  const parts = new Map<string, number>();
  for (const [hash, size] of blobsOf(entry)) parts.set(hash, diskBytes(size)).set(hash.slice(0, 2), diskBytes(1));
  return parts;
}

export function bytesOf(holdings: Holding[]): number {
  let bytes = 0;
  const counted = new Set<string>();
  for (const { parts } of holdings)
    for (const [part, size] of parts) {
      if (!counted.has(part)) bytes += size;
      counted.add(part);
    }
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

  const namesOf = (some: Iterable<Holding>) => new Set([...some].flatMap(({ parts }) => [...parts.keys()]));
  const [wanted, freed] = [namesOf(kept), namesOf(evicted)];
  const blobs = path.join(store.folder, 'blobs');
  let orphanBytes = 0;
  for (const shard of listIfPresent(blobs)) {
    for (const name of listIfPresent(path.join(blobs, shard)).filter((blob) => !wanted.has(blob))) {
      if (isOverdue()) await yieldToEventLoop();
      const file = path.join(blobs, shard, name);
      const stats = lstatIfPresent(file);
      if (freed.has(name) || Date.now() - (stats?.ctimeMs ?? 0) > ORPHAN_GRACE_MS) fs.rmSync(file, { force: true });
      else orphanBytes += diskBytes(stats?.size ?? 0);
    }
    // It stays if anything is in it.
    if (!wanted.has(shard)) tryOrUndefined(() => fs.rmdirSync(path.join(blobs, shard)));
  }
  const bytes = bytesOf(kept);
  writeAtomically(usageFile(store), String(bytes + orphanBytes));
  return { entries: evicted.size, bytes: bytesOf(holdings) - bytes };
}

/** Keeps a running total, so that the whole cache is read only when it may be over its limit. */
export async function enforceLimit(store: Store, maxBytes: number): Promise<void> {
  if (!store.addedBytes) return;
  const before = readJson<number>(usageFile(store));
  const bytes = Number(before ?? 0) + store.addedBytes;
  store.addedBytes = 0;
  if (before !== undefined && bytes <= maxBytes) return void writeAtomically(usageFile(store), String(bytes));
  const isOver = (holdings: Holding[]) => before !== undefined || bytesOf(holdings) > maxBytes;
  await evict(store, (holdings) =>
    isOver(holdings) ? beyond(holdings, { maxBytes: maxBytes * FILL_AFTER_EVICTION }) : [],
  );
}

function usageFile(store: Store): string {
  return path.join(store.folder, 'disk-usage');
}
