// Fills a layer. The engine unpacks into containers that are never started, so no image needs any tool for it.

import { randomUUID } from 'node:crypto';
import os from 'node:os';
import path from 'node:path';
import type { Readable } from 'node:stream';
import type { Container, MountSettings } from 'dockerode';
import { formatSize, plural } from '../../../../schema/units';
import { containerPathOf, isWithin } from '../../../analysis/paths';
import type { Tree } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { withSignals } from '../../../system/async';
import { CleanupStack } from '../../../system/cleanup';
import { advance, amountOf, type Meter, metered } from '../../../system/meter';
import { objectName } from '../../container/labels';
import type { UserIds } from '../../container/tar';
import { type Member, packMembers } from '../../container/tree-tar';
import type { Client } from '../client/client';
import { statusOf } from '../client/errors';
import { askPodman } from '../client/podman';
import { traitsOf } from '../client/traits';
import { KEEP_OWNERS } from '../container-spec';
import { volumeMount } from '../volumes';
import type { LayerContent } from './layer-record';

const FILLED = '/swage-layer';
/** The engine unpacks one archive at a time for each container, on one core. */
const MOST_STREAMS = 4;
const FEWEST_ITEMS_FOR_A_STREAM = 2000;

export interface LayerRequest {
  tree: Tree;
  owner: UserIds;
  /** Any image that the engine has. Nothing is run in it. */
  imageId: string;
}

export function fillLayer(
  client: Client,
  volume: string,
  content: LayerContent,
  request: LayerRequest,
  progress: Progress,
): Promise<void> {
  const amount = amountOf(content.items.filter(({ kind }) => kind !== 'folder'));
  const name = path.basename(request.tree.path);
  progress.activity(`sending ${plural(amount.files, 'file')} of ${name} (${formatSize(amount.bytes)})`);
  return metered(progress, 'sending', amount, (meter) => send(client, volume, content, request, meter));
}

async function send(
  client: Client,
  volume: string,
  { items, hidden }: LayerContent,
  request: LayerRequest,
  meter: Meter,
): Promise<void> {
  const { tree, owner } = request;
  const wanted = Math.min(MOST_STREAMS, os.availableParallelism(), items.length / FEWEST_ITEMS_FOR_A_STREAM);
  const length = Math.ceil(items.length / Math.max(1, Math.floor(wanted)));
  const starts = Array.from({ length: Math.ceil(items.length / length) }, (_, index) => index * length);
  const parent = path.posix.dirname(containerPathOf(tree.path));
  const nameOf = (hostPath: string) => containerPathOf(hostPath).slice(parent.length + 1);
  function* membersFrom(start: number): Generator<Member> {
    for (const item of items.slice(start, start + length)) {
      yield { name: nameOf(item.path), item };
      if (item.kind !== 'folder') advance(meter.count, { files: 1, bytes: item.size });
    }
  }

  // The folders that several streams write to come first, or two might make one at once.
  const steps = parent.slice(1).split('/');
  const firsts = starts.map((start) => items[start]?.path ?? '');
  const above = items.filter((item) => item.kind === 'folder' && firsts.some((first) => isWithin(item.path, first)));
  const folders: Member[] = [
    ...steps.map((_, index): Member => ({ name: steps.slice(0, index + 1).join('/'), item: 'folder' })),
    ...above.map((item) => ({ name: containerPathOf(item.path).slice(1), item })),
  ];
  await withContainers(client, request, [volumeMount(volume, FILLED)], starts.length, (containers) =>
    withSignals(meter.signal ? [meter.signal] : [], async (signal) => {
      const [first] = containers as [Container];
      const put = (container: Container, members: Iterable<Member>, into = FILLED + parent) =>
        putArchive(container, packMembers(members, owner), into, signal);
      await put(first, folders, FILLED);
      await Promise.all(containers.map((container, index) => put(container, membersFrom(index * length))));
      if (!hidden[0]) return;
      await put(
        first,
        hidden.map((hostPath) => ({ name: nameOf(hostPath), item: 'whiteout' })),
      );
      // An engine in a user namespace passes over devices without a word.
      if (!(await isThere(first, FILLED + containerPathOf(hidden[0]))))
        throw new Error('this engine cannot hide a file of a layer');
    }),
  );
}

export function canMount(client: Client, request: LayerRequest, mounts: MountSettings[]): Promise<boolean> {
  return withContainers(client, request, mounts, 1, async (containers) => {
    const [container] = containers as [Container];
    if (!(await traitsOf(client)).isPodman) return isThere(container, mounts[0]?.Target ?? '');
    // Podman mounts nothing just to look at a path.
    return isAccepted(askPodman(client, 'POST', `/containers/${container.id}/init`));
  });
}

async function withContainers<T>(
  client: Client,
  { imageId, tree }: LayerRequest,
  Mounts: MountSettings[],
  count: number,
  action: (containers: Container[]) => Promise<T>,
): Promise<T> {
  const names = Array.from({ length: count }, () => objectName('helper', randomUUID()));
  const Labels = client.labels('helper', tree.path, 'run');
  // With the engine's init as its program, it can be set up although the image has none.
  const HostConfig = { NetworkMode: 'none', Mounts, Init: true };
  const options = { Image: imageId, Entrypoint: ['none'], StopSignal: 'SIGKILL', Labels, HostConfig };
  const created = names.map((name) => client.docker.createContainer({ ...options, name }));
  const cleanup = new CleanupStack('a shared copy');
  cleanup.add(() => Promise.allSettled(created).then(() => Promise.all(names.map((name) => client.remove(name)))));
  return Promise.all(created)
    .then(action)
    .finally(() => cleanup.run());
}

async function putArchive(
  container: Container,
  archive: Readable,
  into: string,
  abortSignal: AbortSignal,
): Promise<void> {
  // The engine takes an archive that ends between two files for a whole one.
  const failed = new Promise<never>((_, reject) => archive.on('error', reject));
  await Promise.race([failed, container.putArchive(archive, { path: into, abortSignal, ...KEEP_OWNERS })]).finally(() =>
    archive.destroy(),
  );
}

/** False also if the engine cannot mount the container's volumes. */
function isThere(container: Container, target: string): Promise<boolean> {
  return isAccepted(container.infoArchive({ path: target }).then((response) => response.resume()));
}

function isAccepted(request: Promise<unknown>): Promise<boolean> {
  return request.then(
    () => true,
    (error) => (statusOf(error) === undefined ? Promise.reject(error) : false),
  );
}
