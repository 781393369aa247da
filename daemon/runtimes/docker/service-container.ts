import fs from 'node:fs';
import type { Container, MountSettings } from 'dockerode';
import { containerPathOf } from '../../analysis/paths';
import type { ContainerForm } from '../../analysis/resolved';
import type { ServiceSpec } from '../../engine/runtime/services';
import { LABEL } from '../container/labels';
import { mountContents } from '../container/uploads';
import { bindMount, bindsInPlace, containerSpec, distinctMounts } from './container-spec';
import { extendedVariables } from './image-variables';
import { refuseSecretsIn } from './lasting-mounts';
import { launch, splitMounts } from './launch';
import type { DockerParts } from './parts';
import { stageSecrets, withSecrets } from './secrets';

/** Ends a container's name until its `init` has passed. The name is all that can be changed on a container. */
export const OWES_INIT = '-before-init';

export async function launchService(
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
  if (client.engine.isLocal)
    mounts.unshift(
      ...bindsInPlace(
        spec.paths.filter((hostPath) => fs.existsSync(hostPath)),
        mounts,
      ),
    );
  else for (const item of await spec.items()) items.set(containerPathOf(item.path), item);

  const base = containerSpec(service, {
    ...given,
    env: { ...(await extendedVariables(client, given.image, spec)), ...env },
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

export function hasSecretVariables({ secrets }: ServiceSpec): boolean {
  return Object.keys(secrets.env).length > 0;
}
