import type { V1Container, V1ObjectMeta, V1PodSpec, V1PodTemplateSpec } from '@kubernetes/client-node';
import type { Placement } from '../../../../schema/placement';
import type { NamespaceRules } from '../client/namespace-rules';
import { withinLimits } from './limit-ranges';
import { basePodSpec, finished, HELPER, MAIN, podMetadata } from './pod-spec';

/** The parts of an overlay that describe the user's own program. */
const OF_THE_PROGRAM =
  /^((init|ephemeral)?containers|volumes|resources|resourceClaims|readinessGates|restartPolicy|hostname|subdomain|host(Network|PID|IPC))$/i;

/**
 * A pod of Swage's own that serves a task or service. It takes their placement and overlay, so that a cluster that
 * admits them admits it too, but none of their containers and storage, and it is never root.
 */
export function companionPod(
  container: V1Container,
  metadata: V1ObjectMeta,
  placement: Placement,
  { user, limits }: NamespaceRules,
): V1PodTemplateSpec {
  const { securityContext, containers } = (placement.podSpec ?? {}) as Partial<V1PodSpec>;
  const isWanted = (key: string) =>
    !OF_THE_PROGRAM.test(key) && !(key === 'securityContext' && securityContext?.runAsUser === 0);
  const overlay = Object.fromEntries(Object.entries(placement.podSpec ?? {}).filter(([key]) => isWanted(key)));
  const ofHelper = Array.isArray(containers) && containers.find((each) => each?.name === HELPER)?.securityContext;
  if (ofHelper && ofHelper.runAsUser !== 0) overlay.containers = [{ name: MAIN, securityContext: ofHelper }];
  const own = { ...placement, claims: [], serviceAccountToken: false };
  const pod = {
    ...basePodSpec({ needs: [] }, own, { volumes: [], mounts: [] }),
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    containers: [{ ...container, name: MAIN }],
  };
  return {
    metadata: podMetadata({ labels: metadata.labels }, placement),
    spec: withinLimits(finished(pod, overlay, user), limits, () => true),
  };
}
