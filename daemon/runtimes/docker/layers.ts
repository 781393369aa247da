import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type { Container, VolumeInspectInfo } from 'dockerode';
import { formatSize, plural } from '../../../schema/units';
import { containerPathOf, isWithin } from '../../analysis/paths';
import type { Tree } from '../../engine/runtime/places';
import type { Progress } from '../../engine/runtime/progress';
import { ignore, SharedWork, withSignals } from '../../system/async';
import { CleanupStack, logFailure } from '../../system/cleanup';
import { lstatIfPresent } from '../../system/files';
import { isAlive, SELF } from '../../system/owner';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { LABEL, objectName } from '../container/labels';
import type { UserIds } from '../container/tar';
import { canPack, packTree, type TreeContent } from '../container/tree-tar';
import { statusOf } from './errors';
import { differenceFrom, writeRecord } from './layer-record';
import { Overlay, type Stack } from './overlay';
import { LAYERS_LABEL, LEDGER_LABEL, type Volumes, volumeMount } from './volumes';

const KIND = 'shared';
const DIGEST = 'swage.dev/digest';
const USER = 'swage.dev/user';
/** The layer that it lies on, if it holds only differences. */
const BASE = 'swage.dev/base';
const MAKER = 'swage.dev/maker';
const [FILLED, TRIED] = ['/swage-layer', '/swage-overlay'];
/** Of a tree's files, and of its bytes. With more, the next change is better off with a whole new layer. */
const LARGEST_DIFFERENCE = 0.25;

type Layer = VolumeInspectInfo;

export interface LayerRequest {
  tree: Tree;
  owner: UserIds;
  /** Any image that the engine has. Nothing is run in it. */
  imageId: string;
}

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
    if (!tree.items.every(canPack)) throw new Error('it holds a name that is not UTF-8');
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
      await this.#fill(layer, content, request, progress);
      await writeRecord(volumes.recordOf(Name), tree.path, base ? [] : tree.items);
      return base ? [layer, base] : [layer];
    } catch (error) {
      await volumes.client.pendingRemovals.attempt(() => volumes.removeOne(Name)).catch(logFailure(`removing ${Name}`));
      throw error;
    }
  }

  /** The engine unpacks into a container that is never started. */
  async #fill(layer: Layer, content: TreeContent, request: LayerRequest, progress: Progress): Promise<void> {
    const { client } = this.volumes;
    const name = objectName('helper', randomUUID());
    const cleanup = new CleanupStack('a shared copy');
    try {
      const stacks = [{ target: '/', layers: [layer] }];
      const trial = this.#canOverlay
        ? undefined
        : await Overlay.open(this.volumes, { taskName: 'trial', root: '/', stacks });
      cleanup.add(() => trial?.remove());
      cleanup.add(() => client.remove(name));
      const container = await client.docker.createContainer({
        name,
        Image: request.imageId,
        Entrypoint: ['none'],
        Labels: client.labels('helper', request.tree.path, 'run'),
        HostConfig: {
          NetworkMode: 'none',
          Mounts: [volumeMount(layer.Name, FILLED), ...(trial?.mountsAt(TRIED) ?? [])],
        },
      });
      if (trial) this.#canOverlay = await isThere(container, TRIED);
      if (!this.#canOverlay) throw new Error('this engine mounts no overlay as a volume');
      await send(container, content, request, progress);
      // An engine in a user namespace passes over devices without a word.
      const [hidden] = content.hidden;
      if (hidden && !(await isThere(container, FILLED + containerPathOf(hidden))))
        throw new Error('this engine cannot hide a file of a layer');
    } finally {
      await cleanup.run();
    }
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

function isSmall({ items, hidden }: TreeContent, tree: Tree): boolean {
  return (
    items.length + hidden.length <= tree.items.length * LARGEST_DIFFERENCE &&
    bytesOf(items) <= bytesOf(tree.items) * LARGEST_DIFFERENCE
  );
}

function bytesOf(items: readonly FileEntry[]): number {
  return items.reduce((sum, { kind, size }) => sum + (kind === 'file' ? size : 0), 0);
}

function send(
  container: Container,
  content: TreeContent,
  { tree, owner }: LayerRequest,
  progress: Progress,
): Promise<void> {
  const { items } = content;
  const files = plural(items.filter(({ kind }) => kind !== 'folder').length, 'file');
  const what = `sending ${files} of ${path.basename(tree.path)} (${formatSize(bytesOf(items))})`;
  let shown = 0;
  progress.activity(what);
  const archive = packTree(content, owner, (count) => {
    const percent = 5 * Math.floor((20 * count) / items.length);
    if (percent > shown) progress.activity(`${what}: ${percent}%`);
    shown = percent;
  });
  // The engine takes an archive that ends between two files for a whole one.
  const failed = new Promise<never>((_, reject) => archive.on('error', reject));
  return withSignals([progress.signal], async (abortSignal) => {
    await Promise.race([failed, container.putArchive(archive, { path: FILLED, abortSignal })]);
    if (!archive.readableEnded) throw new Error('the engine did not take all of it');
  }).finally(() => archive.destroy());
}

/** False also if the engine cannot mount the container's volumes. */
async function isThere(container: Container, target: string): Promise<boolean> {
  const response = await container
    .infoArchive({ path: target })
    .catch((error) => (statusOf(error) ? ignore() : Promise.reject(error)));
  response?.resume();
  return response !== undefined;
}
