import { type ContainerOptions, containerOptions } from '../../../schema/container';
import type { Model, ServiceDefinition } from '../model';
import type { ContainerForm } from '../resolved';
import type { Leaf } from '../text/located';
import { fillEach, textOf } from '../variables/substitution';
import type { Scope } from '../variables/variables';

export const CONTAINER_OPTIONS = Object.keys(containerOptions.shape) as (keyof ContainerOptions)[];

/** Undefined without any, which keeps the key of a service from before there were such options. */
export function resolveOptions({ fields }: ServiceDefinition, scope: Scope): ContainerOptions | undefined {
  if (!CONTAINER_OPTIONS.some((key) => fields[key])) return undefined;
  const texts = (leaves: Leaf[] | undefined) => leaves && textsOf(scope, leaves);
  const labels = fields.containerLabels?.map(({ key, value }) => [key.value, textOf(scope, value)]);
  return {
    user: textOf(scope, fields.user) || undefined,
    hostNames: texts(fields.hostNames),
    hostname: textOf(scope, fields.hostname) || undefined,
    extraHosts: texts(fields.extraHosts),
    tmpfs: texts(fields.tmpfs),
    shmSize: fields.shmSize?.value,
    readOnly: fields.readOnly?.value,
    capDrop: texts(fields.capDrop)?.map((name) => name.toUpperCase().replace(/^CAP_/, '')),
    noNewPrivileges: fields.noNewPrivileges?.value,
    initProcess: fields.initProcess?.value,
    openStdin: fields.openStdin?.value,
    stopSignal: textOf(scope, fields.stopSignal) || undefined,
    containerLabels: labels && Object.fromEntries(labels),
    completes: fields.completes?.value,
  };
}

/** Services of one prefix know each other, so two imports may each have a `db`. */
export function peersOf(
  { services }: Model,
  { fields, instance }: ServiceDefinition,
  scopeOf: (peer: ServiceDefinition) => Scope,
): ContainerForm['peers'] {
  if (!fields.hostNames?.length) return undefined;
  return [...services.values()]
    .filter((peer) => peer.instance.prefix === instance.prefix && peer.fields.hostNames?.length)
    .map((peer) => ({ name: peer.name, hostNames: textsOf(scopeOf(peer), peer.fields.hostNames) }));
}

function textsOf(scope: Scope, leaves: Leaf[] | undefined): string[] {
  return [...new Set(fillEach(scope, leaves).map(({ value }) => value))].filter(Boolean);
}
