// Pure functions from a service to its objects.

import type {
  KubernetesObject,
  V1Deployment,
  V1Ingress,
  V1ObjectMeta,
  V1Probe,
  V1Service,
} from '@kubernetes/client-node';
import type { Route } from '../../../../schema/environment';
import type { Placement } from '../../../../schema/placement';
import { publishedPorts } from '../../../analysis/ports';
import type { ContainerForm } from '../../../analysis/resolved';
import { shownImageOf } from '../../../analysis/shown';
import type { ServiceSpec } from '../../../engine/runtime/services';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL } from '../../container/labels';
import { type Resource, UNIT_LABEL } from '../client/cluster';
import { volumeClaimName } from '../pods/claims';
import {
  basePodSpec,
  finished,
  helperContainer,
  literal,
  mainContainer,
  SYNC_HELPER,
  unprivilegedUser,
} from '../pods/pod-spec';
import { IMAGE_ANNOTATION, PORTS_ANNOTATION } from '../pods/pod-status';
import { FILES_VOLUME, type FilePlan } from '../pods/storage';

export const MARKS = '/.swage';
const IDLE = "trap 'exit 0' TERM; while :; do sleep 3600 & wait $!; done";

export interface ServiceParts {
  spec: ServiceSpec;
  form: ContainerForm;
  placement: Placement;
  files: FilePlan;
  routes: Route[];
  metadata: V1ObjectMeta & { name: string };
  /** Goes on the Deployment only when its start is complete, so that a start that was cut short is done again. */
  identity: string;
  /** Tells its pods from those that they replace. */
  revision: string;
  /** A watch changes its files while it runs. */
  isLive: boolean;
  workspaceId: string;
  helperImage: string;
  pull: boolean;
  graceSeconds: number;
}

export function deploymentOf(parts: ServiceParts, { isRestricted }: { isRestricted: boolean }): V1Deployment {
  const { spec, form, placement, files, metadata, revision, workspaceId } = parts;
  const hasFiles = files.roots.length > 0;
  const storage = {
    volumes: [
      ...(hasFiles ? [{ name: FILES_VOLUME, persistentVolumeClaim: { claimName: metadata.name } }] : []),
      ...files.storage.volumes,
      ...form.volumes.map(({ name }, index) => ({
        name: `volume-${index}`,
        persistentVolumeClaim: { claimName: volumeClaimName(name, workspaceId) },
      })),
    ],
    mounts: [
      ...files.storage.mounts,
      ...form.volumes.map(({ containerPath, readOnly }, index) => ({
        name: `volume-${index}`,
        mountPath: containerPath,
        readOnly,
      })),
    ],
  };
  const main = {
    ...mainContainer(spec.service, { env: spec.env, secretEnv: files.secretEnv }, placement, storage, {
      name: form.image,
      pull: parts.pull,
    }),
    command: form.entrypoint?.map(literal),
    args: form.command?.map(literal),
    workingDir: form.workdir,
    readinessProbe: probeOf(form),
  };
  // The files are on a claim, so a pod that is made again later finds them there, with the mark that they are whole.
  const waitForFiles = `trap exit TERM; until [ -e ${MARKS}/${revision} ]; do sleep 0.1; done`;
  const helper = helperContainer(parts.helperImage, waitForFiles, [
    ...files.helperMounts,
    { name: FILES_VOLUME, mountPath: MARKS, subPath: 'marks' },
  ]);

  const matchLabels = { [UNIT_LABEL]: metadata.name };
  const base = basePodSpec(spec, placement, storage);
  const onOneNode = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels } };
  // Its claims are ReadWriteOnce, so a replica on another node could never mount them.
  const mustShareNode = form.replicas > 1 && storage.volumes.some((volume) => volume.persistentVolumeClaim);
  const together = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [onOneNode] } };
  const apart = {
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: onOneNode }] },
  };
  const affinity =
    mustShareNode || form.spread ? { ...base.affinity, ...(mustShareNode ? together : apart) } : base.affinity;
  const pod = {
    ...base,
    affinity,
    terminationGracePeriodSeconds: parts.graceSeconds,
    containers: parts.isLive
      ? [main, { ...helperContainer(parts.helperImage, IDLE, files.helperMounts), name: SYNC_HELPER }]
      : [main],
    // As the first process of its container, a program without a handler would ignore the SIGTERM of a restart.
    shareProcessNamespace: (parts.isLive && !spec.service.continuous) || undefined,
    initContainers: hasFiles ? [helper] : undefined,
  };
  const pinned = Object.fromEntries(spec.needs.map(({ service, endpoint }) => [service.name, endpoint.address]));
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, [LABEL.identity]: 'starting' },
      annotations: { ...metadata.annotations, [LABEL.pinned]: JSON.stringify(pinned) },
    },
    spec: {
      replicas: form.replicas,
      // Two versions must never have one volume open.
      strategy: { type: 'Recreate' },
      revisionHistoryLimit: 0,
      selector: { matchLabels },
      template: {
        metadata: {
          labels: { ...placement.podLabels, ...metadata.labels, [LABEL.identity]: revision },
          annotations: {
            ...metadata.annotations,
            [PORTS_ANNOTATION]: JSON.stringify(publishedPorts(spec.service)),
            ...imageAnnotationOf(spec),
          },
        },
        spec: finished(pod, placement.podSpec, isRestricted && !main.securityContext ? unprivilegedUser() : undefined),
      },
    },
  };
}

/** The engine reads the log for a `log` check. */
function probeOf({ healthcheck: check }: ContainerForm): V1Probe | undefined {
  if (!check || 'log' in check) return undefined;
  const pace = { periodSeconds: 1, timeoutSeconds: 2 };
  if ('command' in check) return { exec: { command: check.command.map(literal) }, ...pace };
  const { port, path } = check;
  return { ...(path ? { httpGet: { port, path } } : { tcpSocket: { port } }), ...pace };
}

/** By service: the addresses that a Deployment's pods have for their needs. */
export function pinnedBy({ metadata }: KubernetesObject): Record<string, string> {
  return JSON.parse(metadata?.annotations?.[LABEL.pinned] ?? '{}');
}

export function serviceOf({ spec, metadata }: ServiceParts): V1Service {
  const ports = [...new Set(spec.service.ports.map(({ container }) => container))].map((port) => ({
    name: `tcp-${port}`,
    port,
  }));
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: { selector: { [UNIT_LABEL]: metadata.name }, ...(ports.length ? { ports } : { clusterIP: 'None' }) },
  };
}

export function routesOf({
  spec: { service },
  routes,
  metadata,
}: ServiceParts): { resource: Resource; object: KubernetesObject }[] {
  return routes.map((route, index) => {
    const port = route.servicePort ?? service.ports[0]?.container;
    if (!port)
      throw new TaskEnd(
        'scheduling-failed',
        `the route for ${route.host} needs a port, and ${service.name} declares none`,
      );
    const named = { ...metadata, name: `${metadata.name}-${index}` };
    if (route.kind !== 'httproute')
      return { resource: 'ingresses', object: ingressOf(route, named, { name: metadata.name, port }) };
    const rules = [
      {
        matches: [{ path: { type: 'PathPrefix', value: route.path ?? '/' } }],
        backendRefs: [{ name: metadata.name, port }],
      },
    ];
    const routeSpec = {
      parentRefs: [{ name: route.gateway, namespace: route.gatewayNamespace }],
      hostnames: [route.host],
      rules,
    };
    return {
      resource: 'httproutes',
      object: { apiVersion: 'gateway.networking.k8s.io/v1', kind: 'HTTPRoute', metadata: named, spec: routeSpec },
    };
  });
}

function ingressOf(
  { host, path = '/' }: Route,
  metadata: V1ObjectMeta,
  { name, port }: { name: string; port: number },
): V1Ingress {
  const paths = [{ path, pathType: 'Prefix', backend: { service: { name, port: { number: port } } } }];
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata,
    spec: { rules: [{ host, http: { paths } }] },
  };
}

function imageAnnotationOf({ service }: ServiceSpec): Record<string, string> {
  const shown = shownImageOf(service.definition);
  return shown?.includes('$') ? { [IMAGE_ANNOTATION]: shown } : {};
}
