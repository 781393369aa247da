// The rules that turn what was observed into a status.

import { differs, type ReleaseDiff, type Workload } from '../../../schema/reports';
import type { PodStatus, ServiceState, ServiceStatus } from '../../../schema/service-status';
import type { Tone } from '../../../schema/status';
import { plural } from '../../../schema/units';
import { publishedPorts } from '../../analysis/keys/ports';
import type { Service } from '../../analysis/resolved';
import type { SeenService, Sighting } from '../runtime/observer';
import type { Handling } from '../services/service-pool';

export interface ServiceFacts {
  name: string;
  declared?: Service;
  /** A string is the reason why its engine is not observed. */
  sighting: Sighting | string;
  handling?: Handling;
  /** A string is the reason why it could not be compared. */
  diff?: ReleaseDiff | string;
  /** It was up, and this process has not stopped it since. */
  wasUp?: boolean;
}

interface Verdict {
  state: ServiceState;
  text: string;
  exitCode?: number;
}

const TONES: Record<ServiceState, Tone> = {
  unknown: 'unknown',
  stopped: 'idle',
  starting: 'running',
  ready: 'good',
  unhealthy: 'bad',
  'crash-loop': 'bad',
  exited: 'bad',
  failed: 'bad',
  missing: 'bad',
  stopping: 'running',
};

export function serviceStatusOf(facts: ServiceFacts): ServiceStatus {
  const { name, declared, sighting, handling, diff } = facts;
  const { services, workloads } = typeof sighting === 'string' ? { services: [], workloads: [] } : sighting;
  const seen = services.find((each) => each.name === name);
  const pods = workloads.filter((each) => each.kind === 'service' && each.name === name);
  const verdict = verdictOf(facts, seen, pods);
  const { state } = verdict;
  const settled = state === 'starting' || state === 'stopping' ? undefined : seen;
  const published = handling?.isForward ? handling.forwarded : pods.flatMap((pod) => pod.ports);
  const ports = [...new Map(published.map((port) => [port.host, port])).values()];

  const drift = settled && driftOf(diff);
  const lacksPorts =
    state === 'ready' && seen?.lifetime === 'up' && !ports.length && declared && publishedPorts(declared).length > 0;
  const moved = settled ? movedNeedsOf(settled, services) : [];
  const flaws = [
    drift,
    handling?.syncTrouble && 'out of sync',
    lacksPorts && 'no port leads to it',
    moved.length > 0 && `restart it to reach ${moved.join(', ')}`,
  ].filter(Boolean);
  const restarts = pods.reduce((sum, pod) => sum + (pod.restarts ?? 0), 0);
  const remarks = [restarts > 0 && plural(restarts, 'restart'), !declared && 'not in the build file'];
  const lifetime = seen?.lifetime ?? handling?.lifetime;
  const details = [
    typeof sighting === 'string' && sighting,
    handling?.error,
    handling?.syncTrouble && `Edits do not reach it: ${handling.syncTrouble}`,
    ...pods.map(({ id, trouble }) => trouble && `${id}: ${trouble.text}${trouble.said ? `\n${trouble.said}` : ''}`),
    lifetime === 'run' && `It ends with ${handling?.usedBy.join(', ') || 'the run that has started it'}.`,
    lacksPorts && 'Start it again to publish its ports.',
    typeof diff === 'string' && `Not compared with its files: ${diff}`,
    ...(drift && typeof diff === 'object'
      ? diff.changes.map(({ object, drifted }) => `${object} ${drifted ? 'was changed by hand' : 'differs'}`)
      : []),
  ];
  return {
    name,
    ...verdict,
    tone: state === 'ready' && flaws.length ? 'stale' : TONES[state],
    text: [verdict.text, ...flaws, ...remarks].filter(Boolean).join(' · '),
    details: details.filter((line) => typeof line === 'string'),
    isActive: seen !== undefined || handling?.lifetime !== undefined,
    lifetime,
    ports,
    pods: pods.map(({ id }) => id),
    usedBy: handling?.usedBy ?? [],
    isRelease: declared ? declared.form.type === 'release' : seen?.revision !== undefined,
    isDeclared: declared !== undefined,
    drift,
  };
}

function verdictOf(
  { sighting, handling, wasUp }: ServiceFacts,
  seen: SeenService | undefined,
  pods: Workload[],
): Verdict {
  const { phase, cause } = handling ?? {};
  if (phase === 'starting') return { state: 'starting', text: handling?.activity ?? 'starting' };
  if (typeof sighting === 'string') return { state: 'unknown', text: 'unknown' };
  if (cause && (!seen || (phase === 'stopping' && handling?.lifetime))) return { state: 'failed', text: cause };
  if (phase === 'stopping' && (seen || handling?.lifetime)) return { state: 'stopping', text: 'stopping' };
  if (phase === 'ready' && handling?.isForward) return { state: 'ready', text: 'forwarding' };
  if (!seen) {
    const isLost = phase === 'ready' || (wasUp && !phase);
    return isLost ? { state: 'missing', text: 'removed by something else' } : { state: 'stopped', text: 'stopped' };
  }
  const observed = observedVerdictOf(seen, pods);
  // What was there before a failed update may well go on working.
  if (handling?.isStartFailure && TONES[observed.state] !== 'bad')
    return { state: 'failed', text: `its last update failed · ${observed.text}` };
  return observed;
}

function observedVerdictOf({ trouble, revision }: SeenService, all: Workload[]): Verdict {
  if (trouble && trouble.kind !== 'starting') return { state: trouble.kind, text: trouble.text };
  const pods = all.filter(({ phase }) => phase !== 'Terminating');
  const ready = pods.filter((pod) => pod.ready).length;
  const count = pods.length > 1 ? `${ready} of ${pods.length} ready` : undefined;
  const broken = pods.find((pod) => pod.trouble)?.trouble;
  if (broken)
    return { state: broken.kind, text: [broken.text, count].filter(Boolean).join(' · '), exitCode: broken.exitCode };
  if (trouble) return { state: 'starting', text: trouble.text };
  // A release may have no pod at all, and its rollout has been judged already.
  if (revision === undefined && (!ready || ready < pods.length))
    return { state: 'starting', text: count ?? 'waiting for its pod' };
  return { state: 'ready', text: count ?? 'ready' };
}

function driftOf(diff: ServiceFacts['diff']): ServiceStatus['drift'] {
  if (typeof diff !== 'object' || !diff.deployed || !differs(diff)) return undefined;
  return diff.changes.some(({ drifted }) => drifted) ? 'drifted' : 'out of date';
}

function movedNeedsOf({ pinned = {} }: SeenService, services: SeenService[]): string[] {
  const hasMoved = ({ name, lifetime, addresses }: SeenService) =>
    lifetime === 'up' && Object.hasOwn(pinned, name) && addresses?.length && !addresses.includes(pinned[name] ?? '');
  return services.filter(hasMoved).map(({ name }) => name);
}

export function podStatusOf(workload: Workload, about: { isKept: boolean; isOnCluster: boolean }): PodStatus {
  const { id, name, kind, lifetime, phase, ready, restarts, address, trouble, node, namespace } = workload;
  const isWarm = lifetime === 'warm';
  const isKept = about.isKept && kind === 'task' && !isWarm;
  const state = isKept
    ? 'failed, kept for a look'
    : isWarm
      ? 'idle, kept warm'
      : (trouble?.text ?? phase.toLowerCase());
  const containers = workload.containers.filter((container) => container !== workload.helper);
  return {
    name: id,
    // Swage's own pods have generated names, of which only the end tells replicas apart.
    label:
      namespace || kind === 'other' ? id : kind === 'service' && about.isOnCluster ? `${name}-${id.slice(-5)}` : name,
    place: about.isOnCluster ? (node ?? 'Not scheduled') : 'Docker',
    tone: isKept || trouble ? 'bad' : isWarm || phase === 'Succeeded' ? 'idle' : ready ? 'good' : 'waiting',
    text: [state, restarts && plural(restarts, 'restart'), address].filter(Boolean).join(' · '),
    details: [
      id,
      kind !== 'other' && `Of the ${kind} ${name}`,
      containers.length > 1 && `Containers: ${containers.join(', ')}`,
      trouble?.said,
    ].filter((line) => typeof line === 'string'),
    isActive: true,
    isKept,
    containers: [...new Set([...(trouble?.container ? [trouble.container] : []), ...containers])],
    workload,
  };
}
