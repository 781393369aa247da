import { type Placement, placement } from '../../../schema/placement';
import { closest, didYouMean } from '../../analysis/problem';
import type { Environment, Work } from '../../analysis/resolved';
import { TaskEnd } from './task-end';

/** The environment's placement with the task's or service's own keys laid over it, and its pool turned into targets. */
export function placementOf(work: Work, environment: Environment): Placement {
  if (environment.kind === 'docker') return work.placement;
  const { cluster } = environment;
  const inherited: Placement = Object.fromEntries(Object.entries(cluster).filter(([key]) => key in placement.shape));
  const { pool, ...merged } = {
    ...inherited,
    ...work.placement,
    podLabels: { ...inherited.podLabels, ...work.placement.podLabels },
    // Left out unless it is written, since a service that is up is compared by its placement.
    ...(inherited.podAnnotations && {
      podAnnotations: { ...inherited.podAnnotations, ...work.placement.podAnnotations },
    }),
  };
  if (pool === undefined) return merged;
  const pooled = cluster.pools?.[pool];
  if (!pooled) {
    const hint = didYouMean(closest(pool, Object.keys(cluster.pools ?? {})));
    throw new TaskEnd('scheduling-failed', `environment "${environment.name}" has no pool "${pool}".${hint}`);
  }
  return { ...merged, targets: [...pooled, ...(merged.targets ?? [])] };
}
