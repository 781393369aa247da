// Swage runs a pod as a user that its image does not know, and programs such as git, ssh and initdb ask for its name.
// An init container copies the image's users and groups and adds that one; the main container mounts the copies.

import type { V1Container, V1PodSpec, V1VolumeMount } from '@kubernetes/client-node';
import { contains } from '../../container/layout';
import { HELPER, helperContainer, MAIN } from './pod-spec';

/** The init container that has the main one's image and user. */
export const SETUP = `${HELPER}-setup`;
export const SETUP_FOLDER = '/.swage-setup';
export const SETUP_MOUNT = { name: SETUP, mountPath: SETUP_FOLDER };

const FILES = ['passwd', 'group'];

/** It needs no program but the shell. The ids are read from the kernel, since the cluster may have chosen them. */
export const NAME_USER = `while read -r key id _; do case $key in Uid:) uid=$id;; Gid:) gid=$id;; esac; done </proc/self/status
complete() {
  name=swage known=
  [ ! -r /etc/$1 ] || while IFS= read -r line || [ -n "$line" ]; do
    printf '%s\\n' "$line"
    case $line in swage:*) name=swage$2;; esac
    case \${line#*:*:} in "$2":*) known=1;; esac
  done </etc/$1
  [ -n "$known" ] || echo "$name:x:$2:$3"
}
complete passwd $uid "$gid::/tmp:/bin/sh" >${SETUP_FOLDER}/passwd && complete group $gid "" >${SETUP_FOLDER}/group || exit`;

export function mainOf({ containers, initContainers = [] }: V1PodSpec): V1Container | undefined {
  return [...containers, ...initContainers].find(({ name }) => name === MAIN);
}

/** False for root, for the image's own user, and where the user has mounted those files. */
export function needsName(pod: V1PodSpec): boolean {
  const main = mainOf(pod);
  const { runAsUser, runAsNonRoot } = { ...pod.securityContext };
  const uid = main?.securityContext?.runAsUser ?? runAsUser;
  const isMounted = main?.volumeMounts?.some(({ mountPath }) =>
    FILES.some((file) => contains(mountPath, `/etc/${file}`)),
  );
  return !isMounted && (uid === undefined ? !!runAsNonRoot : uid > 0);
}

export function setupContainer(pod: V1PodSpec, command: string[], mounts: V1VolumeMount[] = []): V1Container {
  const { image = '', imagePullPolicy, securityContext } = mainOf(pod) ?? {};
  const plain = helperContainer(image, '', [SETUP_MOUNT, ...mounts]);
  // The runtime would make the image's working directory, if that is missing.
  return { ...plain, name: SETUP, command, imagePullPolicy, securityContext, workingDir: '/' };
}

/** Puts `first` before the pod's other init containers. The copies are read-only, so a warm pod passes nothing on. */
export function withSetup(pod: V1PodSpec, first: V1Container[]): V1PodSpec {
  const copies = needsName(pod)
    ? FILES.map((file) => ({ name: SETUP, mountPath: `/etc/${file}`, subPath: file, readOnly: true }))
    : [];
  const mounting = (container: V1Container) =>
    container.name === MAIN
      ? { ...container, volumeMounts: [...(container.volumeMounts ?? []), ...copies] }
      : container;
  return {
    ...pod,
    volumes: [...(pod.volumes ?? []), { name: SETUP, emptyDir: {} }],
    initContainers: [...first, ...(pod.initContainers ?? []).map(mounting)],
    containers: pod.containers.map(mounting),
  };
}
