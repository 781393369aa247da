import { messageOf, UserError } from '../../../schema/errors';
import type { Result } from '../../../schema/protocol';
import type { Settings } from '../../../schema/settings';
import { durationMs, plural, sizeBytes } from '../../../schema/units';
import { resolve } from '../../analysis/resolve';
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

/** With a plan, the `retention` of its build file applies first. A cache that fails keeps no other from its turn. */
export async function pruneCache(store: Store, limits: Retention, plan: Plan | undefined): Promise<Removed> {
  const failures: string[] = [];
  const removed = plan ? await applyRetention(store, plan, failures) : [];
  removed.push(await evict(store, (holdings) => beyond(holdings, limits)));
  const total = removed.reduce((sum, { entries, bytes }) => ({
    entries: sum.entries + entries,
    bytes: sum.bytes + bytes,
  }));
  if (failures.length)
    throw new UserError([...failures, `Removed ${plural(total.entries, 'result')} elsewhere.`].join('\n'));
  return total;
}

/** Applies each cache's `retention` to its backend, or, if that cannot be pruned, to its tasks' local entries. */
async function applyRetention(store: Store, plan: Plan, failures: string[]): Promise<Removed[]> {
  const { model, workspace } = plan;
  const { caller } = plan.request;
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
    const pruneLocally = () => {
      const tasks = [...model.tasks.values()].map((definition) => resolve(model, definition, caller));
      const own = new Set(
        tasks.filter(({ cache }) => cache.name === name).map((task) => digestsOf(task, workspace).identity),
      );
      return evict(store, (holdings) =>
        beyond(
          holdings.filter(({ identity }) => own.has(identity)),
          retention,
        ),
      );
    };
    try {
      const backend = await shared.backend(name);
      removed.push(await (backend?.prune?.(retention) ?? pruneLocally()));
    } catch (error) {
      failures.push(`cannot prune the cache "${name}": ${messageOf(error)}`);
    }
  }
  return removed;
}
