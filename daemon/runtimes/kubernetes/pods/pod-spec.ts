// Pure functions from a task or service to the parts of a pod.

import type {
  V1Affinity,
  V1Container,
  V1EnvVar,
  V1NodeSelectorRequirement,
  V1ObjectMeta,
  V1PodSpec,
  V1ResourceRequirements,
  V1Volume,
  V1VolumeMount,
} from '@kubernetes/client-node';
import type { Placement, Target } from '../../../../schema/placement';
import { type Amounts, parseResources } from '../../../analysis/keys/fields';
import type { Work } from '../../../analysis/resolved';
import type { PlaceSpec } from '../../../engine/runtime/places';
import { LABEL } from '../../container/labels';
import type { PodUser } from '../client/namespace-rules';
import { overlaid } from './overlay';

export const MAIN = 'main';
export const HELPER = 'swage';
/** Stays beside a service in watch mode, since the helper is only its init container. */
export const SYNC_HELPER = 'swage-sync';
/** Where the helper sees the main container's volumes. */
export const HELPER_PREFIX = '/swage';

/** What the `restricted` level asks of each container. */
export const LOCKED = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

const OWN_HOST_NAME = 'swage';
const DO_NOT_EVICT = {
  'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
  'karpenter.sh/do-not-disrupt': 'true',
};

export interface Storage {
  volumes: V1Volume[];
  /** For the main container. */
  mounts: V1VolumeMount[];
}

/** Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`. */
export function literal(text: string): string {
  return text.replaceAll('$', () => '$$');
}

export function mainContainer(
  work: Work,
  { env, secretEnv }: { env: Record<string, string>; secretEnv: V1EnvVar[] },
  placement: Placement,
  storage: Storage,
  image: { name: string; pull: boolean },
): V1Container {
  const claims = (placement.claims ?? []).map(({ path, readOnly }, index) => ({
    name: `claim-${index}`,
    mountPath: path,
    readOnly,
  }));
  return {
    name: MAIN,
    image: image.name,
    imagePullPolicy: image.pull ? 'Always' : 'IfNotPresent',
    env: [
      ...Object.entries(env)
        .filter(([name]) => !secretEnv.some((secret) => secret.name === name))
        .map(([name, value]) => ({ name, value: literal(value) })),
      ...secretEnv,
    ],
    securityContext:
      work.privileged || work.capabilities.length
        ? { privileged: work.privileged, capabilities: { add: work.capabilities } }
        : undefined,
    ports: distinctPortsOf(work).map(({ port: containerPort, protocol }) => ({
      containerPort,
      ...(protocol && { protocol }),
    })),
    resources: resourcesOf(placement),
    volumeMounts: [...storage.mounts, ...claims],
  };
}

export function distinctPortsOf({ ports }: Work): { port: number; protocol?: 'UDP' }[] {
  const distinct = new Map(ports.map((port) => [`${port.container}/${port.protocol}`, port]));
  return [...distinct.values()].map(({ container: port, protocol }) =>
    protocol ? { port, protocol: 'UDP' } : { port },
  );
}

export function helperContainer(
  image: string,
  script: string,
  volumeMounts: V1VolumeMount[],
  extraBytes = 0,
): V1Container {
  // A namespace with a quota takes no container without all four.
  const resources = {
    requests: { cpu: '10m', memory: '16Mi' },
    limits: { cpu: '1', memory: String(128 * 2 ** 20 + extraBytes) },
  };
  return {
    name: HELPER,
    image,
    imagePullPolicy: 'IfNotPresent',
    command: ['sh', '-c', literal(script)],
    volumeMounts,
    resources,
  };
}

export function basePodSpec(
  { needs }: Pick<PlaceSpec, 'needs'>,
  placement: Placement,
  storage: Storage,
): Omit<V1PodSpec, 'containers'> {
  const targets = placement.targets ?? [];
  const claims = (placement.claims ?? []).map(({ name }, index) => ({
    name: `claim-${index}`,
    persistentVolumeClaim: { claimName: name },
  }));
  return {
    automountServiceAccountToken: placement.serviceAccountToken ?? false,
    enableServiceLinks: false,
    serviceAccountName: placement.serviceAccount,
    priorityClassName: placement.priorityClass,
    imagePullSecrets: placement.imagePullSecrets?.map((name) => ({ name })),
    ...(hostsFileOf(needs) ? { hostname: OWN_HOST_NAME } : { hostAliases: aliasesOf(needs) }),
    affinity: affinityOf(targets),
    tolerations: targets
      .filter(({ mode }) => mode === 'accepted')
      .map(({ key, value }) => (value === undefined ? { key, operator: 'Exists' } : { key, operator: 'Equal', value })),
    securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
    volumes: [...storage.volumes, ...claims],
  };
}

/** `hostAliases` takes only strict DNS names. For another, such as `my_db`, the pod gets an /etc/hosts of ours. */
export function hostsFileOf(needs: PlaceSpec['needs']): string | undefined {
  const aliases = aliasesOf(needs);
  const labels = aliases.flatMap(({ hostnames }) => hostnames).flatMap((name) => name.split('.'));
  if (labels.every((label) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(label))) return undefined;
  return `127.0.0.1 localhost ${OWN_HOST_NAME}\n::1 localhost\n${hostsLinesOf(needs)}`;
}

export function hostsLinesOf(needs: PlaceSpec['needs']): string {
  return aliasesOf(needs)
    .map(({ ip, hostnames }) => `${ip} ${hostnames.join(' ')}\n`)
    .join('');
}

/** One entry an address, since that is the list's key. */
function aliasesOf(needs: PlaceSpec['needs']): { ip: string; hostnames: string[] }[] {
  const namesByAddress = new Map<string, string[]>();
  for (const {
    hostName,
    endpoint: { address: ip },
  } of needs) {
    namesByAddress.set(ip, [...(namesByAddress.get(ip) ?? []), hostName.toLowerCase()]);
  }
  return [...namesByAddress].map(([ip, hostnames]) => ({ ip, hostnames }));
}

/** Meets the `restricted` Pod Security level, unless the overlay asks for root. The overlay is laid on last. */
export function finished(spec: V1PodSpec, overlay: Placement['podSpec'], restrictedTo: PodUser | undefined): V1PodSpec {
  const wantsRoot = (overlay as V1PodSpec | undefined)?.securityContext?.runAsUser === 0;
  if (!restrictedTo || wantsRoot) return overlaid(spec, overlay) as V1PodSpec;
  const lock = (container: V1Container) => ({
    ...container,
    securityContext: { ...container.securityContext, ...LOCKED },
  });
  const securityContext = {
    ...spec.securityContext,
    runAsNonRoot: true,
    ...restrictedTo,
    fsGroupChangePolicy: 'OnRootMismatch',
  };
  return overlaid(
    { ...spec, securityContext, containers: spec.containers.map(lock), initContainers: spec.initContainers?.map(lock) },
    overlay,
  ) as V1PodSpec;
}

/** Swage's own labels and annotations win. A pod that ends with its run asks autoscalers to leave its node alone. */
export function podMetadata({ labels, annotations }: V1ObjectMeta, placement: Placement): V1ObjectMeta {
  const staying = labels?.[LABEL.lifetime] === 'run' ? DO_NOT_EVICT : {};
  return {
    labels: { ...placement.podLabels, ...labels },
    annotations: { ...staying, ...placement.podAnnotations, ...annotations },
  };
}

export function resourcesOf({ resources }: Placement): V1ResourceRequirements {
  const quantities = ({ cores, memoryBytes }: Amounts) => ({
    ...(cores !== undefined && { cpu: `${Math.round(cores * 1000)}m` }),
    ...(memoryBytes !== undefined && {
      memory: memoryBytes % 2 ** 20 ? String(memoryBytes) : `${memoryBytes / 2 ** 20}Mi`,
    }),
  });
  const { requests, limits } = parseResources(resources);
  return { requests: quantities(requests), limits: quantities(limits) };
}

/** Several values of one key are alternatives. */
function affinityOf(targets: Target[]): V1Affinity | undefined {
  const requirements = (wanted: Target['mode']): V1NodeSelectorRequirement[] => {
    const chosen = targets.filter(({ mode = 'required' }) => mode === wanted);
    return [...new Set(chosen.map(({ key }) => key))].map((key) => {
      const values = chosen.filter((target) => target.key === key).map(({ value }) => value);
      return values.includes(undefined)
        ? { key, operator: 'Exists' }
        : { key, operator: 'In', values: values as string[] };
    });
  };
  const [required, preferred] = [requirements('required'), requirements('preferred')];
  if (!required.length && !preferred.length) return undefined;
  return {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: required.length
        ? { nodeSelectorTerms: [{ matchExpressions: required }] }
        : undefined,
      preferredDuringSchedulingIgnoredDuringExecution: preferred.map((requirement) => ({
        weight: 50,
        preference: { matchExpressions: [requirement] },
      })),
    },
  };
}
