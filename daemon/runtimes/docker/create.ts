import type { Container, ContainerCreateOptions, MountSettings } from 'dockerode';
import { TaskEnd } from '../../engine/runtime/task-end';
import type { Client } from './client/client';
import { traitsOf } from './client/traits';

/** Creates a container, with its mounts in the form that this engine needs. */
export async function createContainer(client: Client, spec: ContainerCreateOptions): Promise<Container> {
  const { Mounts: mounts = [], SecurityOpt = [] } = spec.HostConfig ?? {};
  const { isPodman, usesSelinux } = await traitsOf(client);
  const HostConfig = { ...spec.HostConfig };
  // The other way past SELinux is to label the user's files anew, which would lock other programs out of them for good.
  if (usesSelinux && mounts.some(({ Type }) => Type === 'bind'))
    HostConfig.SecurityOpt = [...SecurityOpt, 'label=disable'];
  // Podman joins a mount's fields with commas and parses them again, without quoting them.
  const odd = isPodman ? mounts.filter(({ Source, Target }) => /[,"\n]/.test(Source + Target)) : [];
  if (!odd.length) return client.docker.createContainer({ ...spec, HostConfig });
  HostConfig.Mounts = mounts.filter((mount) => !odd.includes(mount));
  HostConfig.Binds = odd.filter(({ Source }) => Source).map(asBind);
  const Volumes = Object.fromEntries(odd.filter(({ Source }) => !Source).map(({ Target }) => [Target, {}]));
  return client.docker.createContainer({ ...spec, HostConfig, Volumes });
}

function asBind({ Source, Target, ReadOnly, VolumeOptions }: MountSettings): string {
  const unfit = [Source, Target].find((each) => each.includes(':'));
  if (unfit)
    throw new TaskEnd(
      'scheduling-failed',
      `Podman cannot mount ${unfit}, since the mount has both a colon and a comma or quote. Rename the folder`,
    );
  return `${Source}:${Target}:${ReadOnly ? 'ro' : 'rw'}${VolumeOptions?.NoCopy ? ',nocopy' : ''}`;
}
