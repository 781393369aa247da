// Starts a task's container on shared trees.

import fs from 'node:fs';
import type { ContainerCreateOptions, MountSettings } from 'dockerode';
import type { PlaceSpec, Tree } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { isTaskEnd } from '../../../engine/runtime/task-end';
import { ignore, withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import type { Ledger } from '../../container/mirror';
import type { UserIds } from '../../container/tar';
import { NOT_IN_USE } from '../container-spec';
import type { DockerParts } from '../parts';
import type { TaskContainer } from '../tasks/task-container';
import { Overlay, type OverlaySpec } from './overlay';

/** The options of a mount have room for 4096 bytes. */
const MOST_TREES = 8;
const RESET_MS = 30_000;

export interface Recipe {
  spec: PlaceSpec;
  trees: Tree[];
  root: string;
  imageId: string;
  owner: UserIds;
  /** Whether its volume stays for the next run. */
  isKept: boolean;
  /** Whether a container that was started earlier is as good as one that is started now. */
  mayBeWarm: boolean;
  /** Each call gives another name. */
  optionsWith(mounts: MountSettings[]): ContainerCreateOptions;
  /** With its tools started. */
  start(options: ContainerCreateOptions, progress: Progress): Promise<TaskContainer>;
}

export interface StartedPlace {
  running: TaskContainer;
  shared: Tree[];
  ledger?: Ledger;
  release(reusable: boolean): Promise<void>;
}

/** Undefined if nothing can be shared, and the place needs copies. */
export async function startShared(
  parts: DockerParts,
  recipe: Recipe,
  progress: Progress,
): Promise<StartedPlace | undefined> {
  const { volumes, layers, warm } = parts;
  const { spec, root, imageId, owner } = recipe;
  const trees = recipe.trees.toSorted((a, b) => b.items.length - a.items.length).slice(0, MOST_TREES);
  const stacks = await Promise.all(trees.map((tree) => layers.stackFor({ tree, owner, imageId }, progress)));
  const shared = trees.filter((_, index) => stacks[index]);
  if (!shared.length) return undefined;
  const overlaySpec: OverlaySpec = {
    taskName: spec.task.name,
    placeId: recipe.isKept ? spec.id : undefined,
    root,
    stacks: stacks.filter((stack) => stack !== undefined),
  };
  const started = await startIntact(parts, recipe, overlaySpec, progress).catch((error) => {
    if (progress.signal.aborted || isTaskEnd(error)) throw error;
    return logFailure(`sharing files with ${spec.task.name}`)(error);
  });
  if (!started) return undefined;

  const { running, overlay } = started;
  const isKept = overlay.spec.placeId !== undefined;
  const record = isKept ? volumes.ledgerOf(overlay.name) : undefined;
  const release = async (reusable: boolean) => {
    const staysWarm = reusable && isKept && recipe.mayBeWarm && warm.isOn && !running.hasHelper;
    const { terminal } = running.commands;
    // Found now, a tree that the task has changed costs its next run no second start.
    const isSpoilt =
      !isKept ||
      (reusable &&
        (await withSignals([RESET_MS], (signal) => overlay.reset(running.tools, signal)).catch(ignore)) === false);
    try {
      await (staysWarm && !isSpoilt ? warm.retire(running) : running.remove());
    } finally {
      if (isSpoilt) await parts.client.pendingRemovals.attempt(() => overlay.remove());
      else record?.save();
    }
    if (!staysWarm) return;
    warm.plan(spec.id, async (signal) => {
      const options = recipe.optionsWith((await Overlay.open(volumes, overlaySpec)).mountsAt(root));
      const identity = identityOf(options);
      const next = await recipe.start({ ...options, name: options.name + NOT_IN_USE }, { signal, activity: ignore });
      identities.set(next, identity);
      await next.commands.prepare(terminal);
      return next;
    });
  };
  return { running, shared, ledger: record?.ledger, release };
}

/** As it was when a warm container was started. */
const identities = new WeakMap<TaskContainer, string>();

/** A bind mount keeps showing a file or folder that another has replaced. */
function identityOf(options: ContainerCreateOptions): string {
  const bound = (options.HostConfig?.Mounts ?? []).filter(({ Type }) => Type === 'bind');
  const inodes = bound.map(({ Source }) => fs.statSync(Source, { throwIfNoEntry: false })?.ino);
  return JSON.stringify([{ ...options, name: '' }, inodes]);
}

/** With a new overlay, if an earlier run has changed a tree in the task's. */
async function startIntact(
  parts: DockerParts,
  recipe: Recipe,
  spec: OverlaySpec,
  progress: Progress,
): Promise<{ running: TaskContainer; overlay: Overlay }> {
  const { volumes, warm } = parts;
  let running = await warm.take(recipe.spec.id);
  let overlay: Overlay | undefined;
  try {
    overlay = await Overlay.open(volumes, spec);
    const options = recipe.optionsWith(overlay.mountsAt(spec.root));
    if (
      running &&
      !(recipe.mayBeWarm && identities.get(running) === identityOf(options) && (await warm.wake(running)))
    ) {
      warm.discard(running);
      running = undefined;
    }
    running ??= await recipe.start(options, progress);
    if (overlay.isNew || (await overlay.reset(running.tools, progress.signal))) return { running, overlay };
  } catch (error) {
    await running?.remove().catch(logFailure('removing a container'));
    if (overlay?.isNew) await overlay.remove().catch(logFailure('removing a volume'));
    throw error;
  }
  await running.remove();
  // Another process may keep a failed container on it.
  return startIntact(parts, recipe, (await overlay.remove()) ? spec : { ...spec, placeId: undefined }, progress);
}
