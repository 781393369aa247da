import fs from 'node:fs';
import type { Caller } from '../../../schema/protocol';
import { durationMs, sizeBytes } from '../../../schema/units';
import type { Model } from '../../analysis/model';
import { resolve } from '../../analysis/resolve';
import { peekArchive } from '../../cache/archive';
import { FolderBackend } from '../../cache/backends';
import { beyond, evict, type Retention } from '../../cache/eviction';
import { digestsOf } from '../../cache/key';
import { SharedCaches } from '../../cache/shared';
import type { Parts } from '../parts';

/** Applies each cache's `retention` to its folder, or, if it has none, to its tasks' entries in the local cache. */
export async function applyRetention(
  parts: Parts,
  model: Model,
  caller: Caller,
): Promise<{ entries: number; bytes: number }[]> {
  const shared = new SharedCaches(parts.store, model, caller, { warn: () => {} });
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
        tasks.filter(({ cache }) => cache.name === name).map((task) => digestsOf(task, parts.workspace).identity),
      );
      removed.push(
        await evict(parts.store, (holdings) =>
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
