import { randomUUID } from 'node:crypto';
import { durationMs } from '../../../../schema/units';
import type { ContainerForm } from '../../../analysis/resolved';
import { placementOf } from '../../../engine/runtime/placement';
import type { ServiceLifetime, ServiceSpec } from '../../../engine/runtime/services';
import { checkoutOf, identityLabel } from '../../container/labels';
import { mountContents } from '../../container/uploads';
import type { Cluster } from '../client/cluster';
import { planFiles } from '../pods/storage';
import { pinnedNeedsOf } from './peers';
import type { ServiceParts } from './service-objects';

/** A file's last page, and what the kernel keeps about it. */
const BYTES_PER_ENTRY = 8192;

/** All that a service's objects are made from. */
export async function partsOf(
  cluster: Cluster,
  spec: ServiceSpec,
  form: ContainerForm,
  { unit, lifetime, pull, isNew = false }: { unit: string; lifetime: ServiceLifetime; pull: boolean; isNew?: boolean },
): Promise<ServiceParts> {
  const { service, environment } = spec;
  const { workspaceId, checkoutId, settings } = cluster.context;
  const placement = placementOf(service, environment);
  const files = planFiles(
    service,
    { ...spec, isSandbox: !!checkoutId },
    { unit, workspaceId: checkoutOf(cluster.context), placement, extraRoots: [] },
  );
  const routes =
    environment.kind === 'kubernetes' ? environment.routes.filter((route) => route.service === service.name) : [];
  const addresses = pinnedNeedsOf(spec).map(({ endpoint }) => endpoint.address);
  // Mounts are copies here, so their content is part of what the service is.
  const items = await mountContents(files.copied, spec.itemsAt);
  const mounted = [...items].map(([path, { content }]) => path + content).sort();
  const isLive = isNew && spec.isWatched && files.roots.length > 0;
  // No label could say what files it will have, so nobody may adopt it.
  const identity = isLive
    ? randomUUID()
    : identityLabel(spec, placement, routes, addresses, files.secretData, spec.secrets.pepper, mounted);
  const metadata = cluster.metadata(unit, { kind: 'service', name: service.name, lifetime });
  const { helperImage, stopGrace } = settings();
  return {
    spec,
    form,
    placement,
    files,
    mountedBytes: [...items.values()].reduce((bytes, { size }) => bytes + size + BYTES_PER_ENTRY, 0),
    routes,
    metadata,
    identity,
    revision: pull ? randomUUID() : identity,
    isLive,
    workspaceId,
    namespace: cluster.namespace,
    helperImage,
    pull,
    graceSeconds: Math.ceil(durationMs(stopGrace) / 1000),
  };
}
