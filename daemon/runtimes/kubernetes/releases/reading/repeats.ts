// `kubectl apply` takes a pod's lists with an entry that is there twice, and server-side apply does not.

import { isDeepStrictEqual } from 'node:util';
import type { V1EnvVar } from '@kubernetes/client-node';
import { isMap } from '../../pods/overlay';
import { type AnyObject, podSpecOf } from '../objects';

/** Drops the entries that have no effect. */
export function dropRepeats(object: AnyObject): void {
  const pod: unknown = podSpecOf(object);
  if (!isMap(pod)) return;
  keep(pod, 'imagePullSecrets', isFirst);
  for (const container of [pod.containers, pod.initContainers].flat().filter(isMap)) {
    keep(container, 'ports', isFirst);
    keep(container, 'env', hasEffect);
  }
}

function keep<T>(owner: Record<string, unknown>, field: string, stays: (item: T, index: number, all: T[]) => boolean) {
  const list = owner[field];
  if (Array.isArray(list)) owner[field] = list.filter(stays);
}

function isFirst(item: unknown, index: number, all: unknown[]): boolean {
  return all.findIndex((other) => isDeepStrictEqual(other, item)) === index;
}

/** The last of a name wins, but one before it may be referred to as `$(NAME)` until then. */
function hasEffect(variable: V1EnvVar | null, index: number, all: (V1EnvVar | null)[]): boolean {
  const later = all.slice(index + 1);
  const next = later.findIndex((other) => other?.name === variable?.name);
  return next < 0 || later.slice(0, next + 1).some((other) => String(other?.value).includes(`$(${variable?.name})`));
}
