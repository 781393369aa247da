// How tasks reach a release: through its Service.

import type { V1Service } from '@kubernetes/client-node';
import { publishedPorts } from '../../../analysis/keys/ports';
import type { Release } from '../../../engine/runtime/deployer';
import type { Endpoint } from '../../../engine/runtime/spec';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { slugOf } from '../../container/labels';
import type { Cluster } from '../client/cluster';
import type { Forwarder } from '../client/forwarder';
import { clusterAddressOf, forwarderTo } from '../services/forward-service';
import { type AnyObject, typeOf } from './objects';

type Reach = { endpoint?: Endpoint; forwarder?: Forwarder };

/** The Service that is named like the release's service, or else its only one. */
export function reachOf(cluster: Cluster, release: Release, objects: AnyObject[]): Reach {
  const services = objects.filter((object) => typeOf(object) === 'Service') as V1Service[];
  const name = slugOf(release.definition.key.value);
  const service =
    services.find(({ metadata }) => metadata?.name === name) ?? (services.length === 1 ? services[0] : undefined);
  const ports = publishedPorts(release);
  if (!service) {
    if (ports.length) throw new TaskEnd('failed', `"ports" needs one Service among its objects, or one named ${name}`);
    return {};
  }
  const { metadata: { namespace = '', name: target = '' } = {}, spec } = service;
  const address = clusterAddressOf(service);
  const pods = spec?.selector && { namespace, labels: spec.selector };
  return {
    endpoint: address ? { kind: 'cluster', address, pods, isForwarded: ports.length > 0 } : undefined,
    forwarder: forwarderTo(cluster.at(namespace), ports, { type: 'service', name: target }),
  };
}
