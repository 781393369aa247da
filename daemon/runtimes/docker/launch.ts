import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import net from 'node:net';
import type { Container, ContainerCreateOptions } from 'dockerode';
import type { Workload } from '../../../schema/reports';
import type { ReachedService } from '../../engine/runtime/spec';
import { TaskEnd } from '../../engine/runtime/task-end';
import { ignore } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import { newStagingPath } from '../../system/staging';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { objectName } from '../container/labels';
import { type UserIds, writeTar } from '../container/tar';
import type { Client } from './client/client';
import { busyPortOf } from './client/errors';
import { askPodman } from './client/podman';
import { traitsOf } from './client/traits';
import { containerOf, isForwarded, KEEP_OWNERS } from './container-spec';
import { createContainer } from './create';
import { refuseLinkedSecretsIn } from './services/lasting-mounts';

interface Launch {
  needs?: ReachedService[];
  /** One more network, which it joins with the names that it has on its own. */
  alsoOn?: string;
  /** Those that it publishes, as the build file has them. */
  ports?: Workload['ports'];
  /** Copied in before the start, by container path. `secretPaths` are among them. It is corrected to what was sent. */
  files?: { items: Map<string, FileEntry>; owner: UserIds; secretPaths: string[] };
  signal: AbortSignal;
}

/** Creates and starts a container, or leaves nothing. */
export async function launch(
  client: Client,
  spec: ContainerCreateOptions,
  { needs = [], alsoOn, ports = [], files, signal }: Launch,
): Promise<Container> {
  signal.throwIfAborted();
  // By its name it can be removed even if the answer to its creation is lost.
  const name = spec.name ?? objectName('helper', randomUUID());
  try {
    const container = await createContainer(client, { ...spec, name });
    for (const network of new Set([alsoOn, ...needs.map((need) => containerOf(need)?.network)])) {
      const EndpointConfig =
        network === alsoOn ? spec.NetworkingConfig?.EndpointsConfig?.[spec.HostConfig?.NetworkMode ?? ''] : undefined;
      if (network && network !== spec.HostConfig?.NetworkMode)
        await client.docker.getNetwork(network).connect({ Container: container.id, EndpointConfig });
    }
    if (files?.items.size) {
      await refuseLinkedSecretsIn(container, spec.HostConfig?.Mounts ?? [], files.secretPaths);
      await copyIn(client, container, files);
    }
    await reachForwards(client, container, needs);
    signal.throwIfAborted();
    await container.start();
    return container;
  } catch (error) {
    await client.remove(name).catch(logFailure(`removing ${name}`));
    throw busyPortOf(error, ports) ?? error;
  }
}

async function copyIn(
  client: Client,
  container: Container,
  { items, owner }: NonNullable<Launch['files']>,
): Promise<void> {
  const file = newStagingPath(client.context.stateFolder);
  try {
    const contents = await writeTar(file, items, owner);
    for (const [target, item] of items) {
      const content = contents.get(target);
      if (content === undefined) items.delete(target);
      else if (content !== item.content) items.set(target, { ...item, content });
    }
    await container.putArchive(fs.createReadStream(file), { path: '/', ...KEEP_OWNERS });
  } finally {
    fs.rmSync(file, { force: true });
  }
}

/** On Linux a container reaches the host at the bridge's address, where a forward on 127.0.0.1 does not listen. */
export async function reachForwards(client: Client, container: Container, needs: ReachedService[]): Promise<void> {
  const { engine } = client;
  const forwards = needs.filter(({ endpoint }) => isForwarded(endpoint));
  const onHost = forwards.find(({ endpoint }) => endpoint.kind === 'host')?.service.name;
  if (onHost !== undefined && !engine.isLocal)
    throw new TaskEnd(
      'scheduling-failed',
      `it needs ${onHost}, which runs on this machine, where a container on ${engine.url} cannot reach it. Give ${onHost} an image`,
    );
  if (!forwards.length || !engine.isLocal) return;
  for (const gateway of await gatewaysOf(client, container))
    for (const { forwarder } of forwards) await forwarder?.listen(gateway);
}

/** What `host-gateway` may stand for. */
async function gatewaysOf(client: Client, container: Container): Promise<(string | undefined)[]> {
  if (!(await traitsOf(client)).isPodman) {
    const bridge = (await client.docker.getNetwork('bridge').inspect().catch(ignore))?.IPAM?.Config?.[0];
    return [bridge?.Gateway ?? bridge?.Subnet?.replace(/0\/\d+$/, '1')];
  }
  // Podman takes the gateway of one of the container's networks, which exists only once a container is set up on it.
  if (!(await container.inspect()).State.Running) await askPodman(client, 'POST', `/containers/${container.id}/init`);
  const networks = Object.values((await container.inspect()).NetworkSettings.Networks);
  return networks.map(({ Gateway }) => (net.isIP(Gateway) ? Gateway : undefined));
}
