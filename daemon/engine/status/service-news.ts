import type { Workload } from '../../../schema/reports';
import type { ServiceStatus } from '../../../schema/service-status';

/** A crash loop is announced once, and not at each turn. */
const QUIET_MS = 600_000;

/** What only the comparison with a service's last status tells: when it changed, and whether it has just died. */
export class ServiceNews {
  readonly #last = new Map<string, { status: ServiceStatus; restarts: number; alertedAt?: number }>();

  wasUp(name: string): boolean {
    const { state, lifetime } = this.#last.get(name)?.status ?? {};
    return state === 'missing' || (lifetime === 'up' && state !== 'stopping');
  }

  take(given: ServiceStatus, workloads: Workload[], lookedAt: number | undefined): ServiceStatus {
    const { name, state, tone, text, pods } = given;
    const last = this.#last.get(name);
    const hasSamePods = last?.status.pods.join() === pods.join();
    const isAsBefore = state === 'unknown' || (hasSamePods && last.status.text === text);
    const status = { ...given, observedAt: isAsBefore ? last?.status.observedAt : lookedAt };

    const restarts = workloads.reduce((sum, pod) => sum + (pods.includes(pod.id) ? (pod.restarts ?? 0) : 0), 0);
    // The cluster may have started it again between two looks.
    const hasRestarted = hasSamePods && restarts > last.restarts;
    const isQuiet = hasSamePods && restarts > 0 && Date.now() - (last.alertedAt ?? 0) < QUIET_MS;
    const isNews = last?.status.state === 'ready' && (tone === 'bad' || hasRestarted) && !isQuiet;
    this.#last.set(name, { status, restarts, alertedAt: isNews ? Date.now() : last?.alertedAt });
    if (!isNews) return status;
    return { ...status, alert: `Service ${name}: ${tone === 'bad' ? text : 'it crashed, and was started again'}` };
  }

  keepOnly(names: string[]): void {
    for (const name of this.#last.keys()) if (!names.includes(name)) this.#last.delete(name);
  }
}
