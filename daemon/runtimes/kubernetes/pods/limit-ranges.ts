import type { V1Container, V1LimitRangeItem, V1PodSpec } from '@kubernetes/client-node';
import { cpuCores, sizeBytes } from '../../../../schema/units';
import { HELPER } from './pod-spec';

/** Each as whole numbers of its smallest unit. */
const UNITS = {
  cpu: { read: (text: string) => Math.round(cpuCores(text) * 1000), suffix: 'm' },
  memory: { read: sizeBytes, suffix: '' },
};

/** Moves what Swage's own containers ask for into the namespace's bounds. The user's containers are the user's to size. */
export function withinLimits(
  pod: V1PodSpec,
  ranges: V1LimitRangeItem[],
  isOwn = ({ name }: V1Container) => name.startsWith(HELPER) || name.startsWith('fill-passing-'),
): V1PodSpec {
  if (!ranges.length) return pod;
  const fit = (container: V1Container) => (isOwn(container) ? fitted(container, ranges) : container);
  return { ...pod, containers: pod.containers.map(fit), initContainers: pod.initContainers?.map(fit) };
}

function fitted(container: V1Container, ranges: V1LimitRangeItem[]): V1Container {
  const [requests, limits] = [{ ...container.resources?.requests }, { ...container.resources?.limits }];
  for (const [name, { read, suffix }] of Object.entries(UNITS)) {
    const bounds = (key: 'min' | 'max' | 'maxLimitRequestRatio', parse = read) =>
      ranges.map((range) => parse(range[key]?.[name] ?? '')).filter(Number.isFinite);
    const clamp = (amount: number) => Math.min(Math.max(amount, ...bounds('min')), ...bounds('max'));
    const [asked, allowed] = [read(String(requests[name])), read(String(limits[name]))];
    if (Number.isNaN(asked + allowed)) continue;
    // The server writes a ratio of 1.5 as `1500m`.
    const ratio = Math.min(...bounds('maxLimitRequestRatio', cpuCores));
    const limit = clamp(allowed);
    limits[name] = limit + suffix;
    requests[name] = clamp(Math.max(asked, Math.ceil(limit / ratio))) + suffix;
  }
  return { ...container, resources: { ...container.resources, requests, limits } };
}
