import type { V1Deployment, V1Pod, V1Service } from '@kubernetes/client-node';
import { publishedPorts } from '../../../analysis/keys/ports';
import type { ForwardForm } from '../../../analysis/resolved';
import type { ServiceDriver, ServiceSpec } from '../../../engine/runtime/services';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ConnectionLost } from '../client/api';
import type { Cluster } from '../client/cluster';
import { Forwarder } from '../client/forwarder';
import { selectorText } from '../client/selector';
import { isReady } from '../pods/pod-status';

/** A `selector` service: local ports that lead to something that is in the cluster already. Nothing there is changed. */
export function forwardDriver(cluster: Cluster, { service }: ServiceSpec, { selector }: ForwardForm): ServiceDriver {
  const forwarder = forwarderTo(cluster, publishedPorts(service), selector);
  return {
    found: { isUp: false, isEqual: false, owesInit: false },
    create: async () => {},
    async untilReady() {
      const { pod, service: target } = await findTarget(cluster, selector);
      if (!pod) throw new TaskEnd('scheduling-failed', `the ${selector.type} "${selector.name}" has no ready pod`);
      await forwarder.listen();
      const pods = { namespace: cluster.namespace, labels: pod.metadata?.labels ?? {} };
      return {
        endpoint: {
          kind: 'cluster',
          address: clusterAddressOf(target) ?? pod.status?.podIP ?? '',
          pods,
          isForwarded: true,
        },
        // It exists in this process alone, with or without ports.
        forwarder: { listen: (alsoOn) => forwarder.listen(alsoOn), isListening: true },
      };
    },
    markInitialised: async () => {},
    detach: () => forwarder.close(),
    remove: async () => forwarder.close(),
  };
}

/** Undefined for a headless Service. */
export function clusterAddressOf(service: V1Service | undefined): string | undefined {
  const address = service?.spec?.clusterIP;
  return address && address !== 'None' ? address : undefined;
}

export function forwarderTo(cluster: Cluster, ports: Forwarder['ports'], selector: ForwardForm['selector']): Forwarder {
  return new Forwarder(cluster, ports, async (port) => {
    const { pod, service } = await findTarget(cluster, selector);
    if (!pod) throw new ConnectionLost(`${selector.type} ${selector.name} has no ready pod`);
    return { pod: pod.metadata?.name ?? '', port: podPortOf(port, pod, service) };
  });
}

async function findTarget(
  cluster: Cluster,
  { type, name }: ForwardForm['selector'],
): Promise<{ pod?: V1Pod; service?: V1Service }> {
  const object = await cluster.api.get(cluster.path(`${type}s`, name));
  if (!object)
    throw new TaskEnd('scheduling-failed', `there is no ${type} "${name}" in the namespace ${cluster.namespace}`);
  if (type === 'pod') return { pod: [object as V1Pod].find(isReady) };
  const service = type === 'service' ? (object as V1Service) : undefined;
  const labelSelector = selectorText(
    service ? { matchLabels: service.spec?.selector } : (object as V1Deployment).spec?.selector,
  );
  const pods = labelSelector ? await cluster.api.list<V1Pod>(cluster.path('pods'), { labelSelector }) : [];
  return { pod: pods.find(isReady), service };
}

/** A Service's port may lead to another port of the pod, by number or by name. */
function podPortOf(port: number, pod: V1Pod, service: V1Service | undefined): number {
  const target = service?.spec?.ports?.find((candidate) => candidate.port === port)?.targetPort ?? port;
  if (typeof target === 'number') return target;
  return (
    pod.spec?.containers.flatMap(({ ports = [] }) => ports).find(({ name }) => name === target)?.containerPort ?? port
  );
}
