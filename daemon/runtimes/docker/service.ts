import fs from 'node:fs';
import type { Container, MountSettings } from 'dockerode';
import { durationMs, formatDuration } from '../../../schema/units';
import { containerPathOf } from '../../analysis/paths';
import type { ContainerForm } from '../../analysis/resolved';
import {
  type LoggedProgress,
  type Progress,
  type ServiceHandle,
  type ServiceSpec,
  TaskEnd,
} from '../../engine/runtime/runtime';
import { ignore, orTimeout, sleep, withSignals } from '../../system/async';
import { shortHash } from '../../system/hash';
import { LABEL } from '../container/labels';
import { mountContents } from '../container/uploads';
import { bindMount, bindsInPlace, containerSpec, distinctMounts } from './container-spec';
import { runExec } from './exec';
import { refuseSecretsIn } from './lasting-mounts';
import { launch, splitMounts } from './launch';
import { followLog } from './logs';
import { NetworkLimit, removeNetworkLimitsOf } from './network-limit';
import type { DockerParts } from './parts';
import { stageSecrets, withSecrets } from './secrets';

const ATTEMPT_MS = 2000;
const LONGEST_PAUSE_MS = 1000;
/** Ends a container's name until its `init` has passed. The name is all that can be changed on a container. */
const OWES_INIT = '-before-init';

export async function startService(
  parts: DockerParts,
  spec: ServiceSpec,
  form: ContainerForm,
  start: LoggedProgress,
): Promise<ServiceHandle> {
  const { client, images, networks } = parts;
  const image = await images.ensure(form.image, { pull: false }, start);
  // A need's new container may have the old one's address, but shares none of its network limits.
  const reached = spec.needs.map(({ handle }) => [handle.address, handle.container]);
  const identity = shortHash(JSON.stringify([spec.identity, image.id, reached]), 32);

  const standing = await client.containers({
    [LABEL.kind]: 'service',
    [LABEL.name]: spec.service.name,
    [LABEL.lifetime]: 'up',
  });
  const equal = standing.find(({ State, Labels }) => State === 'running' && Labels[LABEL.identity] === identity);
  for (const { Id } of standing.filter((other) => other !== equal)) await stopContainer(parts, Id);
  if (standing.length && !equal) await removeNetworkLimitsOf(parts, spec.service.name);
  // What `up` started stays up, also when a run has to replace it.
  const lifetime = standing.some(({ State }) => State === 'running') ? 'up' : spec.lifetime;
  if (standing.length && lifetime === 'run') await networks.removeUpIfUnused();

  const following = new AbortController();
  const fenceOptions = { lifetime, publishes: true, output: start.output };
  const limit =
    spec.service.allowedHosts && !equal
      ? await NetworkLimit.create(parts, spec.service, spec.needs, fenceOptions, start)
      : undefined;
  const network = spec.service.allowedHosts
    ? {
        name: limit?.network ?? equal?.HostConfig.NetworkMode ?? '',
        release: () => (limit ? limit.remove() : removeNetworkLimitsOf(parts, spec.service.name)),
      }
    : await networks.acquire(lifetime);
  let container = equal && client.docker.getContainer(equal.Id);
  const stop = async () => {
    following.abort();
    await (container && stopContainer(parts, container.id))?.catch(ignore);
    await network.release();
  };
  try {
    const labels = { ...client.labels('service', spec.service.name, lifetime), [LABEL.identity]: identity };
    const fenced = limit ? { ...spec, needs: limit.needs, env: { ...spec.env, ...limit.env } } : spec;
    container ??= await launchService(
      parts,
      fenced,
      form,
      { image: image.id, labels, network: network.name },
      start.signal,
    );
    const logged = followLog(container, {
      tail: equal ? 50 : undefined,
      follow: true,
      output: start.output,
      signal: following.signal,
    });
    const crashed = crashOf(container, logged, following.signal);
    const { Id, Name, Config, NetworkSettings } = await container.inspect();
    const owesInit = Name.endsWith(OWES_INIT);
    const address = NetworkSettings.Networks[network.name]?.IPAddress;
    const { healthcheck } = form;
    const check =
      healthcheck && hasSecretVariables(spec)
        ? { ...healthcheck, command: withSecrets(healthcheck.command, Config.Env) }
        : healthcheck;
    await awaitHealth(container, { ...form, healthcheck: check }, crashed, start);
    if (!address) throw new TaskEnd('failed', `it ${await crashed}`);
    return {
      isNew: !equal || owesInit,
      async noteInit() {
        if (owesInit) await client.docker.getContainer(Id).rename({ name: Name.slice(1, -OWES_INIT.length) });
      },
      lifetime,
      image: image.digest,
      address,
      container: container.id,
      network: network.name,
      crashed,
      stop,
      detach() {
        following.abort();
        limit?.stopFollowing();
      },
    };
  } catch (error) {
    if (equal) following.abort();
    else await stop().catch(ignore);
    throw error;
  }
}

export async function stopContainer({ client }: DockerParts, id: string): Promise<void> {
  const t = Math.ceil(durationMs(client.context.settings().stopGrace) / 1000);
  await client.docker.getContainer(id).stop({ t }).catch(ignore);
  await client.remove(id);
}

async function launchService(
  { client, volumes }: DockerParts,
  spec: ServiceSpec,
  form: ContainerForm,
  given: { image: string; labels: Record<string, string>; network: string },
  signal: AbortSignal,
): Promise<Container> {
  const { service, env, needs } = spec;
  const { bound, copied } = splitMounts(client, service.mounts);
  const named = form.volumes.map(
    ({ name, containerPath, readOnly }): MountSettings => ({
      Type: 'volume',
      Source: name,
      Target: containerPath,
      ReadOnly: readOnly,
    }),
  );
  const mounts = [...(await volumes.unexportedMounts(spec.unexportedPaths)), ...named, ...bound.map(bindMount)];
  const items = await mountContents(copied, spec.itemsAt);
  if (client.endpoint.isLocal)
    mounts.unshift(
      ...bindsInPlace(
        spec.paths.filter((hostPath) => fs.existsSync(hostPath)),
        mounts,
      ),
    );
  else for (const item of await spec.items()) items.set(containerPathOf(item.path), item);

  const base = containerSpec(service, {
    ...given,
    env,
    needs,
    mounts: distinctMounts(mounts),
    publishes: !service.allowedHosts,
  });
  const options = { ...base, Entrypoint: form.entrypoint, Cmd: form.command, WorkingDir: form.workdir };
  if (service.definition.init && given.labels[LABEL.lifetime] === 'up') options.name += OWES_INIT;
  if (hasSecretVariables(spec)) {
    // Variables given to the engine show in `docker inspect`, so a shell reads them from a file and starts the image's program.
    const { Entrypoint, Cmd, Env } = (await client.docker.getImage(given.image).inspect()).Config;
    Object.assign(options, {
      Entrypoint: withSecrets([form.entrypoint ?? Entrypoint ?? []].flat(), [...(Env ?? []), ...(base.Env ?? [])]),
      Cmd: form.command ?? (form.entrypoint ? [] : (Cmd ?? [])),
    });
  }
  // Copied, not mounted: a service that is up outlives this process and its files.
  const secrets = stageSecrets(service, spec.secrets, client.context.runtimeFolder);
  try {
    const secretPaths = secrets.mounts.map(({ containerPath }) => containerPath);
    refuseSecretsIn(mounts, secretPaths);
    for (const [path, item] of await mountContents(secrets.mounts, spec.itemsAt)) items.set(path, item);
    return await launch(client, options, { needs, files: { items, owner: { uid: 0, gid: 0 }, secretPaths }, signal });
  } finally {
    secrets.remove();
  }
}

/** Never resolves once following has stopped. */
async function crashOf(container: Container, logged: Promise<void>, signal: AbortSignal): Promise<string> {
  logged.catch(ignore);
  const exit: { StatusCode: number } | undefined = await container.wait({ abortSignal: signal }).catch(ignore);
  if (signal.aborted) return new Promise(() => {});
  await orTimeout(1000, logged.catch(ignore));
  if (!exit) return 'was lost with the connection to Docker';
  const state = (await container.inspect().catch(ignore))?.State;
  return state?.OOMKilled ? 'ran out of memory and was killed' : `exited with code ${exit.StatusCode}`;
}

async function awaitHealth(
  container: Container,
  { healthcheck }: ContainerForm,
  crashed: Promise<string>,
  { signal, activity }: Progress,
): Promise<void> {
  if (!healthcheck) return;
  activity('waiting for its healthcheck');
  const deadline = Date.now() + healthcheck.timeoutMs;
  let said = '';
  for (let pauseMs = 50; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    const result = await withSignals([signal, ATTEMPT_MS], (each) =>
      runExec(container, { Cmd: healthcheck.command }, { signal: each }),
    ).catch(ignore);
    if (result?.code === 0) return;
    said = result?.text.split('\n').at(-1) || said;
    const cause = await Promise.race([crashed, sleep(Math.max(0, Math.min(pauseMs, deadline - Date.now())), signal)]);
    if (cause) throw new TaskEnd('failed', `it ${cause}`);
    if (Date.now() >= deadline) {
      const what = `its healthcheck \`${healthcheck.command.join(' ')}\` did not pass within ${formatDuration(healthcheck.timeoutMs)}`;
      throw new TaskEnd('failed', said ? `${what}, and last said: ${said}` : what);
    }
  }
}

function hasSecretVariables({ secrets }: ServiceSpec): boolean {
  return Object.keys(secrets.env).length > 0;
}
