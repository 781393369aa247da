// Pure functions from a service's container options to the parts of its pod.
import type { V1Container, V1HostAlias, V1SecurityContext } from '@kubernetes/client-node';
import { publishedPorts } from '../../../analysis/keys/ports';
import type { ContainerForm, Service } from '../../../analysis/resolved';
import { contains } from '../../container/layout';
import { quantity } from '../pods/claims';
import { HELPER_PREFIX, helperContainer, type Storage } from '../pods/pod-spec';

const HOST_GATEWAY = ':host-gateway';

export function securityOf({ options = {} }: ContainerForm, base?: V1SecurityContext): V1SecurityContext | undefined {
  const { user, readOnly, capDrop, noNewPrivileges } = options;
  const [runAsUser, runAsGroup] = user?.split(':').map(Number) ?? [];
  if (!user && !readOnly && !capDrop?.length && !noNewPrivileges) return base;
  return {
    ...base,
    runAsUser,
    runAsGroup,
    readOnlyRootFilesystem: readOnly,
    allowPrivilegeEscalation: noNewPrivileges ? false : undefined,
    capabilities: { ...base?.capabilities, drop: capDrop },
  };
}

/**
 * Volumes that end with the pod. As on Docker, one without a name starts with what the image has there, which is how
 * an image's `node_modules` shows through a mount. Elsewhere the container's own files do as well.
 */
export function passingStorageOf(form: ContainerForm, roots: string[]): Storage & { fillers: V1Container[] } {
  const { tmpfs = [], shmSize, readOnly } = form.options ?? {};
  const isCovered = (folder: string) => roots.some((root) => contains(root, folder));
  const unnamed = form.volumes.filter(({ name, containerPath }) => !name && (readOnly || isCovered(containerPath)));
  const all = [
    ...unnamed.map(({ containerPath }) => ({ mountPath: containerPath, emptyDir: {} })),
    ...tmpfs.map((mountPath) => ({ mountPath, emptyDir: { medium: 'Memory' } })),
    ...(shmSize ? [{ mountPath: '/dev/shm', emptyDir: { medium: 'Memory', sizeLimit: quantity(shmSize) } }] : []),
  ].map((each, index) => ({ ...each, name: `passing-${index}` }));
  const fill = `[ ! -d "$1" ] || cp -a "$1/." ${HELPER_PREFIX} || cp -R "$1/." ${HELPER_PREFIX}`;
  return {
    volumes: all.map(({ name, emptyDir }) => ({ name, emptyDir })),
    mounts: all.map(({ name, mountPath }) => ({ name, mountPath })),
    fillers: all
      .slice(0, unnamed.length)
      .filter(({ mountPath }) => isCovered(mountPath))
      .map(({ name, mountPath }) => ({
        ...helperContainer(form.image, fill, [{ name, mountPath: HELPER_PREFIX }]),
        name: `fill-${name}`,
        args: ['sh', mountPath],
      })),
  };
}

export function withExtraHosts({ options }: ContainerForm, aliases: V1HostAlias[] = []): V1HostAlias[] {
  const namesByAddress = new Map(aliases.map(({ ip, hostnames = [] }) => [ip, hostnames]));
  for (const entry of options?.extraHosts ?? []) {
    const [, name = '', ip = ''] = /^([^:]*):(.*)$/.exec(entry) ?? [];
    if (!entry.endsWith(HOST_GATEWAY)) namesByAddress.set(ip, [...(namesByAddress.get(ip) ?? []), name]);
  }
  return [...namesByAddress].map(([ip, hostnames]) => ({ ip, hostnames }));
}

/** What works only on Docker. */
export function notesOn(service: Service, { options, healthcheck }: ContainerForm): string[] {
  const published = service.ports.filter(({ host }) => host !== undefined);
  return [
    published.length > publishedPorts(service).length && 'only TCP ports with a number of their own are forwarded',
    options?.extraHosts?.some((entry) => entry.endsWith(HOST_GATEWAY)) && 'a pod cannot reach "host-gateway"',
    healthcheck &&
      'isOfImage' in healthcheck &&
      "a cluster does not tell an image's own healthcheck, so it is ready once its first port is open, if it has one",
  ].filter((note) => typeof note === 'string');
}
