import type { RemovalOptions } from '../../../engine/runtime/deployer';
import { isTaskEnd, TaskEnd } from '../../../engine/runtime/task-end';
import { ignore } from '../../../system/async';
import { deleteHooksIn, hookRecordOf } from './charts/hook-record';
import { HookRunner } from './charts/hook-runner';
import { type HookEvent, hooksAt } from './charts/hooks';
import { without } from './deployment';
import { Discovery } from './discovery';
import type { HookRecord, Inventory, Listed } from './inventory';
import { NAMESPACE, typeOf } from './objects';
import { deleteAll, keptNote, leftoversAmong } from './pruning';
import { Planner, type Step } from './steps';

const LAST_LINES = 10;
const MOST_LOG_CHARACTERS = 8000;

/** Returns a note for each object that stays. Those stay listed, so that a later flag can still delete them. */
export async function takeDown(inventory: Inventory, options: RemovalOptions): Promise<string[]> {
  const { cluster, contents } = inventory;
  const discovery = new Discovery(cluster.api);
  const record = options.hooks === false ? undefined : await hookRecordOf(inventory);
  const remove = async (listed: Listed[]) => {
    const leftovers = await leftoversAmong(listed, inventory, discovery, options);
    await deleteAll(
      inventory,
      discovery,
      leftovers.filter(({ isKept }) => !isKept),
      'Foreground',
    );
    return leftovers.filter(({ isKept }) => isKept);
  };

  // A take-down that failed after these does not repeat them, since what they need may be gone.
  const before = contents.isUp ? await runHooks('pre-delete', record, inventory, discovery) : [];
  if (record?.removal) await inventory.save({ ...contents, isUp: false }, inventory.lifetime);
  // With Helm, the hooks that come afterwards still find what other hooks have made.
  const late = record?.removal ? contents.objects.filter(({ hook, ref }) => hook || typeOf(ref) === NAMESPACE) : [];
  const kept = await remove(without(contents.objects, late));
  const after = await runHooks('post-delete', record, inventory, discovery);
  kept.push(...(await remove(without(late, [...before, ...after]))));

  if (kept.length) await inventory.save({ isUp: false, objects: kept.map(({ ref }) => ({ ref })) }, 'up');
  else await inventory.delete();
  return kept.map((each) => keptNote(each, cluster.namespace));
}

/** Returns those that ran. */
async function runHooks(
  event: HookEvent,
  record: HookRecord | undefined,
  inventory: Inventory,
  discovery: Discovery,
): Promise<Step[]> {
  const manifests = record ? hooksAt(event, deleteHooksIn(record)) : [];
  if (!record || !manifests.length) return [];
  let log = '';
  const output = (data: Uint8Array) => {
    log = (log + Buffer.from(data)).slice(-MOST_LOG_CHARACTERS);
  };
  const progress = { signal: new AbortController().signal, activity: ignore, output };
  // The policy has judged them when they were deployed.
  const planner = new Planner({ objectionTo: ignore }, inventory, discovery);
  try {
    const hooks = await planner.plan(manifests);
    await new HookRunner(planner, { timeoutMs: record.timeoutMs, restarts: 2 }, progress, ignore).run(event, hooks);
    return hooks;
  } catch (error) {
    if (!isTaskEnd(error)) throw error;
    // It is left to `down`, or every sweep would run the hook again.
    await inventory.save(inventory.contents, 'up');
    const lines = log.split('\n').filter(Boolean).slice(-LAST_LINES);
    const told = [
      `service ${inventory.service} was not removed: ${error.message}`,
      ...(lines.length ? ['Its last lines:', ...lines.map((line) => `  ${line}`)] : []),
      '"swage down --no-hooks" removes it without its hooks',
    ];
    throw new TaskEnd(error.phase, told.join('\n'));
  }
}
