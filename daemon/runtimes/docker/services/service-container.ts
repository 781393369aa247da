import fs from 'node:fs';
import type { Container, ContainerCreateOptions, MountSettings } from 'dockerode';
import { sizeBytes } from '../../../../schema/units';
import type { Mount } from '../../../analysis/keys/fields';
import { publishedPorts } from '../../../analysis/keys/ports';
import { containerPathOf } from '../../../analysis/paths';
import type { ContainerForm, Service } from '../../../analysis/resolved';
import type { Copies } from '../../../engine/runtime/copies';
import type { ServiceSpec } from '../../../engine/runtime/services';
import type { ReachedService } from '../../../engine/runtime/spec';
import { LABEL, objectName } from '../../container/labels';
import { LiveCopy } from '../../container/live-copy';
import { mountContents } from '../../container/uploads';
import { proxiesFor } from '../client/proxies';
import { traitsOf } from '../client/traits';
import { bindMount, bindsInPlace, containerOf, containerSpec, distinctMounts, OWN_NETWORK } from '../container-spec';
import { toolsIn } from '../exec-tools';
import { extendedVariables } from '../images/image-variables';
import { launch } from '../launch';
import type { DockerParts } from '../parts';
import { stageSecrets, withSecrets } from '../secrets';
import { refuseSecretsIn } from './lasting-mounts';

/** Ends a container's name until its `init` has passed. The name is all that can be changed on a container. */
export const OWES_INIT = '-before-init';

const NANOSECONDS_PER_MS = 1e6;
const LONGEST_START_MS = 3_600_000;

/** What the engine can mount of a service's files. The rest is copied. */
export interface ServiceFiles {
  seesSources: boolean;
  bound: Mount[];
  copied: Mount[];
  holdsCopies: boolean;
}

export async function filesOf(
  { disk }: DockerParts,
  { paths, service }: ServiceSpec,
  image: string,
): Promise<ServiceFiles> {
  const [seesSources, mounts] = await Promise.all([disk.sees(paths, image), disk.split(service.mounts, image)]);
  return { seesSources, ...mounts, holdsCopies: (!seesSources && paths.length > 0) || mounts.copied.length > 0 };
}

export function lastingAliasOf({ name }: Pick<Service, 'name'>): string {
  return objectName(name, 'alias');
}

export async function launchService(
  { client, volumes, networks }: DockerParts,
  spec: ServiceSpec,
  form: ContainerForm,
  given: { image: string; labels: Record<string, string>; network: string; address?: string; files: ServiceFiles },
  signal: AbortSignal,
): Promise<{ container: Container; copies: Pick<Copies, 'mounts' | 'current'> }> {
  const { service, env, needs } = spec;
  const { seesSources, bound, copied } = given.files;
  const { isPodman } = await traitsOf(client);
  const named: MountSettings[] = [];
  for (const { name, containerPath, readOnly } of form.volumes)
    named.push({ Type: 'volume', Source: await volumes.named(name), Target: containerPath, ReadOnly: readOnly });
  const mounts = [...(await volumes.unexportedMounts(spec.unexportedPaths)), ...named, ...bound.map(bindMount)];
  const items = await mountContents(copied, spec.itemsAt);
  if (seesSources)
    mounts.unshift(
      ...bindsInPlace(
        spec.paths.filter((hostPath) => fs.existsSync(hostPath)),
        mounts,
      ),
    );
  else for (const item of await spec.items()) items.set(containerPathOf(item.path), item);

  // A link is looked up at each use, so it follows a need that is restarted. A host entry would keep the old address.
  const aliasOf = (need: ReachedService) => containerOf(need)?.network === given.network && containerOf(need)?.alias;
  const isLasting = given.labels[LABEL.lifetime] === 'up' && !service.allowedHosts;
  // Podman has no links.
  const linked = isLasting && !isPodman ? needs.filter(aliasOf) : [];
  const pinned = needs.filter((need) => !linked.includes(need));
  const peers = (!service.allowedHosts && form.peers) || [];
  const direct = [
    ...needs.map(({ hostName }) => hostName),
    ...peers.flatMap(({ hostNames }) => hostNames),
    ...(form.healthcheck && 'command' in form.healthcheck ? ['localhost', '127.0.0.1'] : []),
  ];
  const base = containerSpec(service, {
    ...given,
    env: {
      ...proxiesFor(client.engine, service, direct),
      ...(await extendedVariables(client, given.image, spec)),
      ...env,
    },
    needs: pinned,
    labels: {
      ...given.labels,
      [OWN_NETWORK]: given.network,
      [LABEL.pinned]: JSON.stringify(
        Object.fromEntries(pinned.map((need) => [need.service.name, containerOf(need)?.id])),
      ),
    },
    mounts: distinctMounts(mounts),
    publishes: !service.allowedHosts,
  });
  // The engine takes an empty list for none given.
  const Entrypoint = form.entrypoint?.length === 0 ? [''] : form.entrypoint;
  const options = { ...withOptions(base, form), Entrypoint, Cmd: form.command, WorkingDir: form.workdir };
  if (service.definition.fields.healthcheck?.image?.value === false) options.Healthcheck = { Test: ['NONE'] };
  if (isPodman && peers.length) {
    // The domain keeps apart the peers of two files that use the same names.
    const domain = objectName('peers', service.definition.instance.prefix);
    const Aliases = peers.find(({ name }) => name === service.name)?.hostNames.map((name) => `${name}.${domain}`);
    options.NetworkingConfig = { EndpointsConfig: { [given.network]: { Aliases } } };
    options.HostConfig = { ...options.HostConfig, DnsSearch: [domain] };
  } else if (!isPodman && (isLasting || peers.length)) {
    const targets = new Map([
      ...peers.flatMap((peer) => peer.hostNames.map((hostName) => [hostName, lastingAliasOf(peer)] as const)),
      ...linked.map((need) => [need.hostName, aliasOf(need)] as const),
    ]);
    const Links = [...targets].map(([hostName, alias]) => `${alias}:${hostName}`);
    options.NetworkingConfig = { EndpointsConfig: { [given.network]: { Aliases: [lastingAliasOf(service)], Links } } };
  }
  let check = form.healthcheck && 'command' in form.healthcheck ? form.healthcheck.command : undefined;
  if (service.definition.init && given.labels[LABEL.lifetime] === 'up') options.name += OWES_INIT;
  if (hasSecretVariables(spec)) {
    // Variables given to the engine show in `docker inspect`, so a shell reads them from a file and starts the image's program.
    const { Entrypoint, Cmd, Env } = (await client.docker.getImage(given.image).inspect()).Config;
    Object.assign(options, {
      Entrypoint: withSecrets([form.entrypoint ?? Entrypoint ?? []].flat(), [...(Env ?? []), ...(base.Env ?? [])]),
      Cmd: form.command ?? (form.entrypoint ? [] : (Cmd ?? [])),
    });
    check &&= withSecrets(check, [...(Env ?? []), ...(base.Env ?? [])]);
  }
  if (check) {
    const StartPeriod = Math.min(Math.ceil(form.healthcheck?.timeoutMs ?? 0), LONGEST_START_MS) * NANOSECONDS_PER_MS;
    const { intervalMs = 3000, attemptMs = 5000, retries: Retries = 2 } = form.healthcheck ?? {};
    const [Interval, Timeout] = [intervalMs, attemptMs].map((ms) => Math.ceil(ms) * NANOSECONDS_PER_MS);
    // After the start the engine repeats the healthcheck, and sends an event when the outcome changes.
    options.Healthcheck = { Interval, Timeout, Retries, Test: ['CMD', ...check], StartPeriod };
  }
  // Copied, not mounted: a service that is up outlives this process and its files.
  const secrets = stageSecrets(service, spec.secrets, client.context.runtimeFolder);
  try {
    const secretPaths = secrets.mounts.map(({ containerPath }) => containerPath);
    refuseSecretsIn(mounts, secretPaths);
    for (const [path, item] of await mountContents(secrets.mounts, spec.itemsAt)) items.set(path, item);
    const container = await launch(client, options, {
      needs,
      alsoOn: peers.length && !isLasting ? await networks.findUp() : undefined,
      ports: publishedPorts(service),
      files: { items, owner: { uid: 0, gid: 0 }, secretPaths },
      signal,
    });
    const copy = new LiveCopy({
      tools: toolsIn(container),
      roots: ['/'],
      mounted: [...mounts.map(({ Target }) => Target), ...secretPaths],
      owner: { uid: 0, gid: 0 },
      isRoot: true,
      stateFolder: client.context.stateFolder,
      held: items,
    });
    return { container, copies: { mounts: copied, current: () => [copy] } };
  } finally {
    secrets.remove();
  }
}

function withOptions(base: ContainerCreateOptions, { options }: ContainerForm): ContainerCreateOptions {
  if (!options) return base;
  // Ours say whose container it is, and who may remove it.
  const labels = Object.entries(options.containerLabels ?? {}).filter(([name]) => !name.startsWith('swage.dev/'));
  return {
    ...base,
    User: options.user,
    Hostname: options.hostname,
    StopSignal: options.stopSignal,
    OpenStdin: options.openStdin,
    Labels: { ...Object.fromEntries(labels), ...base.Labels },
    HostConfig: {
      ...base.HostConfig,
      Init: options.initProcess ?? true,
      ReadonlyRootfs: options.readOnly,
      CapDrop: options.capDrop,
      SecurityOpt: options.noNewPrivileges ? ['no-new-privileges'] : undefined,
      Tmpfs: Object.fromEntries((options.tmpfs ?? []).map((folder) => [folder, 'exec'])),
      ShmSize: options.shmSize ? sizeBytes(options.shmSize) : undefined,
      ExtraHosts: [...(base.HostConfig?.ExtraHosts ?? []), ...(options.extraHosts ?? [])],
    },
  };
}

export function hasSecretVariables({ secrets }: ServiceSpec): boolean {
  return Object.keys(secrets.env).length > 0;
}
