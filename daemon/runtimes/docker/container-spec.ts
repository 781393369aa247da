import { randomUUID } from 'node:crypto';
import type { ContainerCreateOptions, MountSettings } from 'dockerode';
import { type Mount, type Port, parseResources } from '../../analysis/keys/fields';
import { publishedPorts } from '../../analysis/keys/ports';
import { containerPathOf } from '../../analysis/paths';
import type { Work } from '../../analysis/resolved';
import type { PlaceSpec } from '../../engine/runtime/places';
import type { Endpoint, ReachedService } from '../../engine/runtime/spec';
import { objectName } from '../container/labels';
import { contains, outermost } from '../container/layout';

/** The name that a container with a network limit has for the relay of its ports. */
export const INSIDE = 'swage-inside';

/** A label with the ports that its proxy publishes for it. */
export const RELAYED_PORTS = 'swage.dev/ports';

/** A label with the network that it was made for, which Podman does not tell apart from those that it joined. */
export const OWN_NETWORK = 'swage.dev/network';

/** For an archive that is sent. Podman would otherwise give its files to the container's user. */
export const KEEP_OWNERS = { copyUIDGID: false };

/** Ends the name of a task's container while it is warm, or used and about to be removed. */
export const NOT_IN_USE = '-idle';

/** Waits for input that never comes. It outlives the SIGTERM that stops the task's own processes. */
export const IDLE = {
  Cmd: ['-c', "trap '' TERM; read _"],
  OpenStdin: true,
  // An engine that shuts down would otherwise wait for it.
  StopSignal: 'SIGKILL',
  Healthcheck: { Test: ['NONE'] },
};

export interface Ingredients extends Pick<PlaceSpec, 'env' | 'needs'> {
  image: string;
  labels: Record<string, string>;
  mounts: MountSettings[];
  network: string | undefined;
  /** On the network of its limit, where that has no DNS. */
  address?: string;
  publishes: boolean;
}

/** What the containers of tasks and of services have in common. */
export function containerSpec(
  work: Work,
  { image, labels, env, needs, mounts, network, address, publishes }: Ingredients,
): ContainerCreateOptions {
  const { requests, limits } = parseResources(work.placement.resources);
  const bindings: Record<string, { HostIp: string; HostPort: string }[]> = {};
  const nameOf = ({ container, protocol }: Port) => `${container}/${protocol ?? 'tcp'}`;
  for (const port of work.ports.filter(({ host }) => publishes && host !== undefined)) {
    bindings[nameOf(port)] = [
      ...(bindings[nameOf(port)] ?? []),
      { HostIp: '127.0.0.1', HostPort: String(port.host || '') },
    ];
  }
  const endpoint = address ? { IPAMConfig: { IPv4Address: address } } : { Aliases: [INSIDE] };
  return {
    name: objectName(work.name, randomUUID()),
    Image: image,
    Labels: work.allowedHosts ? { ...labels, [RELAYED_PORTS]: JSON.stringify(publishedPorts(work)) } : labels,
    Env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
    ExposedPorts: Object.fromEntries(work.ports.map((port) => [nameOf(port), {}])),
    NetworkingConfig: work.allowedHosts && network ? { EndpointsConfig: { [network]: endpoint } } : undefined,
    HostConfig: {
      Init: true,
      CapAdd: work.capabilities,
      Privileged: work.privileged,
      // Older engines answer any name for an internal network, which would be a way out.
      Dns: work.allowedHosts && ['127.0.0.1'],
      // Podman leaves IPv6 on, and the host's side of the bridge has a link-local address.
      Sysctls: address ? { 'net.ipv6.conf.eth0.disable_ipv6': '1' } : undefined,
      Mounts: mounts,
      NetworkMode: network,
      PortBindings: bindings,
      // Host entries, not network aliases, because each dependent may call a service by a name of its own.
      ExtraHosts: needs.map(
        ({ hostName, endpoint }) => `${hostName}:${isForwarded(endpoint) ? 'host-gateway' : endpoint.address}`,
      ),
      NanoCpus: limits.cores && Math.round(limits.cores * 1e9),
      CpuShares: requests.cores && Math.max(2, Math.round(requests.cores * 1024)),
      Memory: limits.memoryBytes,
      MemorySwap: limits.memoryBytes,
      MemoryReservation: requests.memoryBytes,
    },
  };
}

/** Whether a container reaches it through a port of this machine. */
export function isForwarded(endpoint: Endpoint): boolean {
  return endpoint.kind === 'host' || (endpoint.kind === 'cluster' && endpoint.isForwarded);
}

export function containerOf({ endpoint }: ReachedService): (Endpoint & { kind: 'container' }) | undefined {
  return endpoint.kind === 'container' ? endpoint : undefined;
}

export function bindMount({ hostPath, containerPath, readOnly }: Omit<Mount, 'text'>): MountSettings {
  return { Type: 'bind', Source: hostPath, Target: containerPath, ReadOnly: readOnly };
}

/** Host paths at their own place, except where another mount already is. */
export function bindsInPlace(hostPaths: string[], others: MountSettings[]): MountSettings[] {
  const byTarget = new Map(hostPaths.map((hostPath) => [containerPathOf(hostPath), hostPath]));
  return outermost([...byTarget.keys()])
    .filter((target) => !others.some(({ Target }) => contains(Target, target)))
    .map((containerPath) => bindMount({ hostPath: byTarget.get(containerPath) ?? '', containerPath, readOnly: false }));
}

/** Of two mounts at one place, the later wins, as an extending task's does over its base's. */
export function distinctMounts(mounts: MountSettings[]): MountSettings[] {
  return [...new Map(mounts.map((mount) => [mount.Target, mount])).values()];
}
