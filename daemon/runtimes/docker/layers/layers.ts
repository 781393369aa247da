import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type { VolumeInspectInfo } from 'dockerode';
import { containerPathOf, isWithin } from '../../../analysis/paths';
import type { Tree } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { SharedWork } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { lstatIfPresent } from '../../../system/files';
import { amountOf } from '../../../system/meter';
import { isAlive, SELF } from '../../../system/owner';
import { LABEL, objectName } from '../../container/labels';
import { LAYERS_LABEL, LEDGER_LABEL, type Volumes } from '../volumes';
import { canMount, fillLayer, type LayerRequest } from './layer-fill';
import { differenceFrom, type LayerContent, writeRecord } from './layer-record';
import { Overlay, type Stack } from './overlay';

const KIND = 'shared';
const DIGEST = 'swage.dev/digest';
const USER = 'swage.dev/user';
/** The layer that it lies on, if it holds only differences. */
const BASE = 'swage.dev/base';
const MAKER = 'swage.dev/maker';
/** Of a tree's files, and of its bytes. With more, the next change is better off with a whole new layer. */
const LARGEST_DIFFERENCE = 0.25;

type Layer = VolumeInspectInfo;

/** The volumes that hold trees: one for each content, never changed once it is filled. */
export class Layers {
  readonly #searches = new Map<string, { work: SharedWork<Layer[]>; waiting: Set<Progress> }>();
  #canOverlay: boolean | undefined;

  constructor(readonly volumes: Volumes) {}

  /** Undefined if the tree cannot be shared. The daemon's log then says why. */
  async stackFor(request: LayerRequest, progress: Progress): Promise<Stack | undefined> {
    if (this.#canOverlay === false) return undefined;
    const { tree, owner } = request;
    const key = JSON.stringify([tree.path, tree.digest, owner]);
    let search = this.#searches.get(key);
    if (!search || search.work.isAborted) {
      const waiting = new Set<Progress>();
      const activity: Progress['activity'] = (text) => {
        for (const each of waiting) each.activity(text);
      };
      const work: SharedWork<Layer[]> = new SharedWork((signal) =>
        this.#findOrMake(request, { signal, activity }).finally(() => {
          if (this.#searches.get(key)?.work === work) this.#searches.delete(key);
        }),
      );
      search = { work, waiting };
      this.#searches.set(key, search);
    }
    search.waiting.add(progress);
    try {
      return { target: containerPathOf(tree.path), layers: await search.work.wait(progress.signal) };
    } catch (error) {
      progress.signal.throwIfAborted();
      return logFailure(`sharing ${tree.path}`)(error);
    } finally {
      search.waiting.delete(progress);
    }
  }

  /** Those of these outputs, and with `unused` also those that no task's volume lies on. */
  async remove(outputs: string[], { unused }: { unused: boolean }): Promise<void> {
    const all = await this.volumes.list();
    const used = new Set(all.flatMap(({ Labels }) => Labels[LAYERS_LABEL]?.split(',') ?? []));
    for (const layer of all.filter((each) => isLayer(each) && !this.#isBeingMade(each))) {
      if (outputs.some((output) => isWithin(output, layer.Labels[LABEL.name] ?? '')))
        await this.volumes.removeOne(layer.Name);
      else if (unused && !used.has(layer.Name)) await this.volumes.removeUnlessUsed(layer.Name);
    }
  }

  /** Removes what dead processes left half made. */
  async sweep(): Promise<void> {
    for (const layer of (await this.volumes.list()).filter(isLayer))
      if (!this.#usedAt(layer) && !this.#isBeingMade(layer)) await this.volumes.removeUnlessUsed(layer.Name);
  }

  async #findOrMake(request: LayerRequest, progress: Progress): Promise<Layer[]> {
    const { tree, owner } = request;
    const user = `${owner.uid}:${owner.gid}`;
    const complete = (await this.volumes.list())
      .filter((each) => isLayer(each) && each.Labels[LABEL.name] === tree.path && each.Labels[USER] === user)
      .filter((layer) => this.#usedAt(layer))
      .sort((a, b) => this.#usedAt(b) - this.#usedAt(a) || Number(BASE in b.Labels) - Number(BASE in a.Labels));
    const stacks = complete.flatMap((layer) => {
      const base = complete.find(({ Name }) => Name === layer.Labels[BASE]);
      return base ? [[layer, base]] : layer.Labels[BASE] ? [] : [[layer]];
    });
    let stack = stacks.find(([top]) => top?.Labels[DIGEST] === tree.digest);
    if (!stack) {
      stack = await this.#make(request, { [DIGEST]: tree.digest, [USER]: user }, stacks[0]?.at(-1), progress);
      // The content before stays, since a change of branch often brings it back.
      const kept = [...stack, ...(stacks[0] ?? [])];
      for (const { Name } of complete.filter((layer) => !kept.includes(layer)))
        await this.volumes.removeUnlessUsed(Name).catch(logFailure(`removing ${Name}`));
    }
    const now = new Date();
    for (const { Name } of stack) fs.utimesSync(this.volumes.recordOf(Name), now, now);
    return stack;
  }

  async #make(
    request: LayerRequest,
    labels: Record<string, string>,
    latest: Layer | undefined,
    progress: Progress,
  ): Promise<Layer[]> {
    const { volumes } = this;
    const { tree } = request;
    const difference = latest && (await differenceFrom(volumes.recordOf(latest.Name), tree));
    const base = difference && isSmall(difference, tree) ? latest : undefined;
    const content = (base && difference) ?? { items: tree.items, hidden: [] };
    // A name of its own, so that two processes never fill one volume.
    const Name = objectName(path.basename(tree.path), randomUUID());
    const Labels = {
      ...volumes.client.labels(KIND, tree.path, 'up'),
      ...labels,
      ...(base && { [BASE]: base.Name }),
      [MAKER]: SELF,
      [LEDGER_LABEL]: volumes.recordOf(Name),
    };
    try {
      const layer = await volumes.create({ Name, Labels });
      this.#canOverlay ??= await this.#tryOverlay(layer, request);
      if (!this.#canOverlay) throw new Error('this engine mounts no overlay as a volume');
      await fillLayer(volumes.client, Name, content, request, progress);
      writeRecord(volumes.recordOf(Name), tree.path, base ? [] : tree.items);
      return base ? [layer, base] : [layer];
    } catch (error) {
      await volumes.client.pendingRemovals.attempt(() => volumes.removeOne(Name)).catch(logFailure(`removing ${Name}`));
      throw error;
    }
  }

  /** Before much is sent to an engine that cannot use it. */
  async #tryOverlay(layer: Layer, request: LayerRequest): Promise<boolean> {
    const stacks = [{ target: '/', layers: [layer] }];
    const trial = await Overlay.open(this.volumes, { taskName: 'trial', root: '/', stacks });
    return canMount(this.volumes.client, request, trial.mountsAt('/swage-trial')).finally(() => trial.remove());
  }

  /** Zero for one that is not complete. */
  #usedAt({ Name }: Layer): number {
    return lstatIfPresent(this.volumes.recordOf(Name))?.mtimeMs ?? 0;
  }

  #isBeingMade(layer: Layer): boolean {
    return !this.#usedAt(layer) && isAlive(layer.Labels[MAKER] ?? '');
  }
}

function isLayer({ Labels }: VolumeInspectInfo): boolean {
  return Labels[LABEL.kind] === KIND;
}

function isSmall({ items, hidden }: LayerContent, tree: Tree): boolean {
  return (
    items.length + hidden.length <= tree.items.length * LARGEST_DIFFERENCE &&
    bytesOf(items) <= bytesOf(tree.items) * LARGEST_DIFFERENCE
  );
}

function bytesOf(items: Tree['items']): number {
  return amountOf(items.filter(({ kind }) => kind !== 'folder')).bytes;
}
