import { ApiError } from '../client/api';
import { fieldManagerOf } from './declared-fields';
import { deleteAll } from './pruning';
import { jsonForYaml } from './reading/json-text';
import { refuse } from './render';
import { rolloutOf } from './rollout';
import { asApplied, takeFields } from './stale-fields';
import type { Planner, Step } from './steps';

/** Carries out a step that has been checked. */
export async function applyStep(step: Step, planner: Planner): Promise<void> {
  const { action, ref, live, object, stale } = step;
  if (action === 'none' || action === 'refuse') return;
  const { discovery, inventory } = planner;
  const { api, signal } = discovery;
  try {
    const path = await discovery.pathOf(ref);
    if (action === 'replace' && path && live) {
      // A migration that an interrupted update left running must be gone before the next starts.
      const mayBeRunning = step.hook && rolloutOf(live, 'to its end').state === 'waiting';
      await deleteAll(inventory, discovery, [{ ref, path, live }], mayBeRunning ? 'Foreground' : 'Background');
    }
    await inventory.confirmLock();
    if (action === 'update' && path && stale?.length) await takeFields(discovery, path, object, stale);
    // Not forced where there was nothing at the check: somebody may have made it since.
    const query = { fieldManager: fieldManagerOf(object), force: live !== undefined };
    const collection = (await discovery.collectionOf(ref)) ?? '';
    step.live = await api.apply(collection, object, {
      body: jsonForYaml(asApplied(object, action === 'replace' ? undefined : live)),
      query,
      signal,
    });
  } catch (error) {
    if (error instanceof ApiError) refuse([planner.problemOf(step, error)]);
    throw error;
  }
}
