import type { V1Pod } from '@kubernetes/client-node';
import { ignore, orTimeout } from '../../../system/async';
import type { Cluster } from '../client/cluster';
import { Informer } from '../client/informer';
import { readPodLog } from '../pods/pod-log';
import { exitOf, obstacleOf, statusesOf, unschedulableBecause } from '../pods/pod-status';
import type { Listed } from './inventory';

const EARLIER_LINES = 20;
/** The log of a container that still runs has no end. */
const LOG_END_MS = 5000;

export function podsPathOf(cluster: Cluster, { ref }: Listed): string {
  return cluster.at(ref.namespace).path('pods');
}

export function isPodOf({ ref, pods }: Listed, pod: V1Pod): boolean {
  return !pod.metadata?.deletionTimestamp && (pods !== '' || pod.metadata?.name === ref.name);
}

/** The pods of one workload of a release: their logs, and what keeps them from getting ready. */
export class WorkloadPods {
  readonly #informer: Informer<V1Pod>;
  readonly #followed = new Map<string, Promise<void>>();
  /** Pods from before the workload was changed. Their troubles are what the change may be mending. */
  #outdated = new Set<string | undefined>();

  constructor(
    readonly cluster: Cluster,
    readonly listed: Listed,
    readonly extent?: 'whole logs',
  ) {
    this.#informer = new Informer(cluster.api, podsPathOf(cluster, listed), listed.pods || undefined);
  }

  get pods(): V1Pod[] {
    return this.#informer.all.filter((pod) => isPodOf(this.listed, pod));
  }

  listen(onChange: () => void, signal: AbortSignal): Promise<void> {
    return this.#informer.listen(() => onChange(), signal);
  }

  async follow(output: (data: Uint8Array) => void, signal: AbortSignal): Promise<void> {
    await this.#informer.listen(() => this.#followLogs(output, signal), signal);
  }

  async untilLogsEnd(): Promise<void> {
    await orTimeout(LOG_END_MS, Promise.all(this.#followed.values()));
  }

  markOutdated(): void {
    this.#outdated = new Set(this.pods.map(({ metadata }) => metadata?.uid));
  }

  troubleOf(mostRestarts: number): { why: string; isFinal: boolean } | undefined {
    const troubles = this.pods
      .filter(({ metadata }) => !this.#outdated.has(metadata?.uid))
      .flatMap((pod) => {
        const obstacle = obstacleOf(pod)?.message;
        // What a container cannot be created without, such as a Secret, may be an operator's to make.
        if (obstacle) return { why: obstacle, isFinal: obstacle.includes('cannot pull') };
        const crashing = statusesOf(pod).find((status) => !status.state?.running && exitOf(status)?.code);
        if (crashing)
          return {
            why: `its container ${crashing.name} ${exitOf(crashing)?.text}`,
            isFinal: crashing.restartCount >= mostRestarts && pod.spec?.restartPolicy === 'Always',
          };
        const unschedulable = unschedulableBecause(pod);
        return unschedulable ? { why: `its pod is unschedulable: ${unschedulable}`, isFinal: false } : [];
      });
    return troubles.find(({ isFinal }) => isFinal) ?? troubles[0];
  }

  #followLogs(output: (data: Uint8Array) => void, signal: AbortSignal): void {
    for (const pod of this.pods) {
      for (const { name: container } of statusesOf(pod).filter(({ containerID }) => containerID)) {
        const id = `${pod.metadata?.uid} ${container}`;
        if (this.#followed.has(id)) continue;
        const reading = readPodLog(this.cluster.at(this.listed.ref.namespace), {
          pod: pod.metadata?.name ?? '',
          container,
          follow: true,
          tail: this.extent ? undefined : EARLIER_LINES,
          output: prefixingLines(`${this.listed.ref.name}/${container}: `, output),
          signal,
        });
        this.#followed.set(id, reading.catch(ignore));
      }
    }
  }
}

/** As Latin-1, every byte stays what it is. */
export function prefixingLines(prefix: string, output: (data: Uint8Array) => void): (data: Uint8Array) => void {
  let isMidLine = false;
  return (data) => {
    const text = Buffer.from(data).toString('latin1');
    output(Buffer.from((isMidLine ? '' : prefix) + text.replace(/\n(?!$)/g, () => `\n${prefix}`), 'latin1'));
    isMidLine = !text.endsWith('\n');
  };
}
