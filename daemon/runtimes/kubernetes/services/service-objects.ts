// Pure functions from a service to its objects.

import type {
  KubernetesObject,
  V1Deployment,
  V1Ingress,
  V1ObjectMeta,
  V1PodSpec,
  V1Probe,
  V1Service,
} from '@kubernetes/client-node';
import type { Route } from '../../../../schema/environment';
import type { Placement } from '../../../../schema/placement';
import { publishedPorts } from '../../../analysis/keys/ports';
import type { ContainerForm, Service } from '../../../analysis/resolved';
import { shownImageOf } from '../../../analysis/shown';
import type { ServiceSpec } from '../../../engine/runtime/services';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL } from '../../container/labels';
import { PEERS_LABEL, type Resource, UNIT_LABEL } from '../client/cluster';
import type { PodUser } from '../client/namespace-rules';
import { volumeClaimName } from '../pods/claims';
import {
  basePodSpec,
  distinctPortsOf,
  finished,
  helperContainer,
  literal,
  mainContainer,
  podMetadata,
  SYNC_HELPER,
} from '../pods/pod-spec';
import { IMAGE_ANNOTATION, PORTS_ANNOTATION } from '../pods/pod-status';
import { FILES_VOLUME, type FilePlan } from '../pods/storage';
import { passingStorageOf, securityOf, withExtraHosts } from './container-options';
import { peerPodSpec, pinnedNeedsOf, subdomainOf } from './peers';

export const MARKS = '/.swage';
const IDLE = "trap 'exit 0' TERM; while :; do sleep 3600 & wait $!; done";

export interface ServiceParts {
  spec: ServiceSpec;
  form: ContainerForm;
  placement: Placement;
  files: FilePlan;
  /** The room that its mounts take. On a claim that is kept in memory, it counts against the helper that fills it. */
  mountedBytes: number;
  routes: Route[];
  metadata: V1ObjectMeta & { name: string };
  /** Goes on the Deployment only when its start is complete, so that a start that was cut short is done again. */
  identity: string;
  /** Tells its pods from those that they replace. */
  revision: string;
  /** A watch changes its files while it runs. */
  isLive: boolean;
  workspaceId: string;
  namespace: string;
  helperImage: string;
  pull: boolean;
  graceSeconds: number;
}

export type Deployment = V1Deployment & { spec: { template: { spec: V1PodSpec } } };

export function deploymentOf(parts: ServiceParts, restrictedTo: PodUser | undefined): Deployment {
  const { spec, form, placement, files, metadata, revision, workspaceId } = parts;
  const hasFiles = files.roots.length > 0;
  const named = form.volumes.filter(({ name }) => name);
  const passing = passingStorageOf(form, files.roots);
  const storage = {
    volumes: [
      ...(hasFiles ? [{ name: FILES_VOLUME, persistentVolumeClaim: { claimName: metadata.name } }] : []),
      ...files.storage.volumes,
      ...passing.volumes,
      ...named.map(({ name }, index) => ({
        name: `volume-${index}`,
        persistentVolumeClaim: { claimName: volumeClaimName(name, workspaceId) },
      })),
    ],
    mounts: [
      ...files.storage.mounts,
      ...passing.mounts,
      ...named.map(({ containerPath, readOnly }, index) => ({
        name: `volume-${index}`,
        mountPath: containerPath,
        readOnly,
      })),
    ],
  };
  const plain = mainContainer(spec.service, { env: spec.env, secretEnv: files.secretEnv }, placement, storage, {
    name: form.image,
    pull: parts.pull,
  });
  const { completes, openStdin } = form.options ?? {};
  // A cluster takes an empty entrypoint for none given.
  const [command, args] = form.entrypoint?.length === 0 ? [form.command] : [form.entrypoint, form.command];
  const main = {
    ...plain,
    securityContext: securityOf(form, plain.securityContext),
    stdin: openStdin,
    command: command?.map(literal),
    args: args?.map(literal),
    workingDir: form.workdir,
    readinessProbe: completes ? undefined : probeOf(spec.service, form),
  };
  // The files are on a claim, so a pod that is made again later finds them there, with the mark that they are whole.
  const waitForFiles = `trap exit TERM; until [ -e ${MARKS}/${revision} ]; do sleep 0.1; done`;
  const helper = helperContainer(
    parts.helperImage,
    waitForFiles,
    [...files.helperMounts, { name: FILES_VOLUME, mountPath: MARKS, subPath: 'marks' }],
    parts.mountedBytes,
  );

  const matchLabels = { [UNIT_LABEL]: metadata.name };
  const needs = pinnedNeedsOf(spec);
  const base = basePodSpec({ needs }, placement, storage);
  const subdomain = subdomainOf(spec, workspaceId);
  const peerLabels = subdomain ? { [PEERS_LABEL]: subdomain } : undefined;
  const idle = { ...helperContainer(parts.helperImage, IDLE, files.helperMounts), name: SYNC_HELPER };
  // A Deployment would start a main container again when it ends, but not an init container.
  const initContainers = [...(hasFiles ? [helper] : []), ...passing.fillers, ...(completes ? [main] : [])];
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
    ...(subdomain && peerPodSpec(spec, subdomain, parts.namespace)),
    ...(form.options?.extraHosts && { hostAliases: withExtraHosts(form, base.hostAliases) }),
    affinity,
    terminationGracePeriodSeconds: parts.graceSeconds,
    containers: completes ? [idle] : parts.isLive ? [main, idle] : [main],
    // As the first process of its container, a program without a handler would ignore the SIGTERM of a restart.
    shareProcessNamespace: (parts.isLive && !spec.service.continuous) || undefined,
    initContainers: initContainers.length ? initContainers : undefined,
  };
  const pinned = Object.fromEntries(needs.map(({ service, endpoint }) => [service.name, endpoint.address]));
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...peerLabels, [LABEL.identity]: 'starting' },
      annotations: { ...metadata.annotations, [LABEL.pinned]: JSON.stringify(pinned) },
    },
    spec: {
      replicas: form.replicas,
      // Two versions must never have one volume open.
      strategy: { type: 'Recreate' },
      revisionHistoryLimit: 0,
      selector: { matchLabels },
      template: {
        metadata: podMetadata(
          {
            labels: { ...metadata.labels, ...peerLabels, [LABEL.identity]: revision },
            annotations: {
              ...metadata.annotations,
              [PORTS_ANNOTATION]: JSON.stringify(publishedPorts(spec.service)),
              ...imageAnnotationOf(spec),
            },
          },
          placement,
        ),
        spec: finished(pod, placement.podSpec, plain.securityContext ? undefined : restrictedTo),
      },
    },
  };
}

/** The engine reads the log for a `log` check. */
function probeOf({ ports }: Service, { healthcheck: check }: ContainerForm): V1Probe | undefined {
  if (!check || 'log' in check) return undefined;
  const pace = {
    periodSeconds: 1,
    timeoutSeconds: Math.ceil((check.attemptMs ?? 2000) / 1000),
    ...(check.retries && { failureThreshold: check.retries }),
  };
  if ('isOfImage' in check) {
    const port = ports.find(({ protocol }) => !protocol)?.container;
    return port ? { tcpSocket: { port }, ...pace } : undefined;
  }
  if ('command' in check) return { exec: { command: check.command.map(literal) }, ...pace };
  const { port, path } = check;
  return { ...(path ? { httpGet: { port, path } } : { tcpSocket: { port } }), ...pace };
}

/** By service: the addresses that a Deployment's pods have for their needs. */
export function pinnedBy({ metadata }: KubernetesObject): Record<string, string> {
  return JSON.parse(metadata?.annotations?.[LABEL.pinned] ?? '{}');
}

export function serviceOf({ spec, form, metadata }: ServiceParts): V1Service {
  const ports = distinctPortsOf(spec.service).map((each) => ({
    name: `${each.protocol ? 'udp' : 'tcp'}-${each.port}`,
    ...each,
  }));
  // An address of its own would lead only to the declared ports, and a peer may use any.
  const isHeadless = !ports.length || !!form.peers;
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: {
      selector: { [UNIT_LABEL]: metadata.name },
      ...(ports.length > 0 && { ports }),
      ...(isHeadless && { clusterIP: 'None' }),
    },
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
