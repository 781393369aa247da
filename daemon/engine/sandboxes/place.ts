// What lasting sandboxes share with the one that `swage shell` opens and throws away.

import { UserError } from '../../../schema/errors';
import type { Task } from '../../analysis/resolved';
import { ignore, onAbort } from '../../system/async';
import type { CleanupStack } from '../../system/cleanup';
import type { OpenPlace } from '../places/open-place';
import type { PlaceOpener } from '../places/opener';
import type { PlanImages } from '../results/images';
import type { Scheduler } from '../run/scheduler';
import type { Progress } from '../runtime/progress';
import type { ServiceLeases } from '../services/service-leases';

/** A run that has been started to prepare a sandbox. */
export interface Preparation {
  scheduler: Scheduler;
  services: ServiceLeases;
  places: PlaceOpener;
  images: PlanImages;
}

/** Throws its first error, unless it succeeds. */
export async function untilPrepared({ scheduler }: Preparation, signal: AbortSignal): Promise<void> {
  const run = await scheduler.run.ended.finally(onAbort(signal, () => scheduler.cancel()));
  signal.throwIfAborted();
  if (run.phase === 'succeeded') return;
  const service = run.services.find(({ error }) => error);
  const task = run.tasks.find(({ error, phase }) => error && phase !== 'canceled');
  const ofTask = task && `${task.name} failed: ${task.error}. "swage logs ${task.name}" prints its log`;
  throw new UserError(service?.error ?? ofTask ?? 'its services did not start');
}

/** The task's image, files, variables and services, without its commands. Nothing comes back from a container. */
export async function openSandboxPlace(
  preparation: Preparation,
  task: Task,
  held: CleanupStack,
  progress: Progress,
): Promise<OpenPlace> {
  const { services, places, images } = preparation;
  await untilPrepared(preparation, progress.signal);
  const needs = await services.reach(task, { signal: progress.signal, activity: ignore, held });
  if (task.image) await images.identify(task, progress);
  const opened = await places.open(task, { needs, held, isSandbox: true }, progress);
  await places.sendFiles(task, opened, progress);
  return opened;
}
