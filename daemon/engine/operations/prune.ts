import fs from 'node:fs';
import type { Result } from '../../../schema/protocol';
import type { Settings } from '../../../schema/settings';
import { durationMs, sizeBytes } from '../../../schema/units';
import { resolve } from '../../analysis/resolve';
import { peekArchive } from '../../cache/archive';
import { FolderBackend } from '../../cache/backends';
import { beyond, bytesOf, evict, holdingsOf, type Retention } from '../../cache/eviction';
import { digestsOf } from '../../cache/key';
import { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { Plan } from '../plan/plan';

type Removed = Result<'cache.prune'>;

export async function listCache(store: Store, settings: Settings): Promise<Result<'cache.list'>> {
  const holdings = await holdingsOf(store);
  const entries = holdings.map((holding) => {
    const { key, task, createdAt, usedAt, files = 0 } = holding;
    return { key, task, createdAt, usedAt: Math.round(usedAt), bytes: bytesOf([holding]), files };
  });
  return { entries, bytes: bytesOf(holdings), limitBytes: sizeBytes(settings.cacheSize) };
}

/** With a plan, the `retention` of its build file applies first. */
export async function pruneCache(store: Store, limits: Retention, plan: Plan | undefined): Promise<Removed> {
  const removed = plan ? await applyRetention(store, plan) : [];
  removed.push(await evict(store, (holdings) => beyond(holdings, limits)));
  return removed.reduce((sum, { entries, bytes }) => ({ entries: sum.entries + entries, bytes: sum.bytes + bytes }));
}

/** Applies each cache's `retention` to its folder, or, if it has none, to its tasks' entries in the local cache. */
async function applyRetention(store: Store, { model, workspace, request: { caller } }: Plan): Promise<Removed[]> {
  const shared = new SharedCaches(store, model, caller, { warn: () => {} });
  const removed = [];
  for (const [name, { fields }] of model.caches) {
    if (!fields.retention) continue;
    const { maxAge, maxSize, keepPerTask } = fields.retention;
    const retention: Retention = {
      maxAgeMs: maxAge && durationMs(maxAge.value),
      maxBytes: maxSize && sizeBytes(maxSize.value),
      keepPerTask: keepPerTask?.value,
    };
    const backend = await shared.backend(name);
    if (backend instanceof FolderBackend) {
      const identityOf = async (file: string) => (await peekArchive(fs.createReadStream(file)))?.identity ?? file;
      removed.push(await backend.prune(retention, identityOf));
    } else {
      const tasks = [...model.tasks.values()].map((definition) => resolve(model, definition, caller));
      const own = new Set(
        tasks.filter(({ cache }) => cache.name === name).map((task) => digestsOf(task, workspace).identity),
      );
      removed.push(
        await evict(store, (holdings) =>
          beyond(
            holdings.filter(({ identity }) => own.has(identity)),
            retention,
          ),
        ),
      );
    }
  }
  return removed;
}
