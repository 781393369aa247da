import type { V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import { TaskEnd } from '../../../engine/runtime/task-end';
import type { Cluster } from '../client/cluster';
import { MAIN } from '../pods/pod-spec';
import { obstacleOf, statusesOf } from '../pods/pod-status';

/** Restarts the main container of a service's pods, and tells such restarts from crashes. */
export class Restarts {
  /** By pod: the container that was last ended on purpose, and the count of restarts that this leads to. */
  readonly #ended = new Map<string | undefined, { id: string | undefined; count: number }>();
  #count = 0;

  constructor(
    readonly cluster: Cluster,
    readonly pods: () => V1Pod[],
  ) {}

  /**
   * Kubernetes has no call for this, and makes a program that is killed again and again wait up to five minutes. But it
   * replaces a container whose image has another name, at once. A tag that stands beside a digest is not looked at.
   */
  async restart(signal: AbortSignal): Promise<void> {
    const { cluster } = this;
    const tag = `swage-restart-${++this.#count}`;
    // A container that has yet to start will find the new files.
    const started = this.pods().filter((pod) => mainOf(pod)?.containerID);
    for (const pod of started) {
      const { imageID = '', containerID, restartCount = 0 } = mainOf(pod) ?? {};
      const [, name, digest] = /([^/].*)@(sha256:\w+)$/.exec(imageID.replace(/^.*:\/\//, '')) ?? [];
      if (!digest) throw new TaskEnd('failed', "the node does not tell its image's digest");
      this.#ended.set(pod.metadata?.uid, { id: containerID, count: restartCount + 1 });
      await cluster.api.call(cluster.path('pods', pod.metadata?.name), {
        method: 'PATCH',
        contentType: 'application/strategic-merge-patch+json',
        body: { spec: { containers: [{ name: MAIN, image: `${name}:${tag}@${digest}` }] } },
        signal,
      });
    }
    await cluster.pods.until(() => {
      const obstacle = this.pods().map(obstacleOf).find(Boolean);
      if (obstacle) throw obstacle;
      return this.pods().some((pod) => this.#isOld(pod)) ? undefined : true;
    }, signal);
  }

  /** Without the exits and restarts that were asked for. */
  statusesOf(pod: V1Pod): V1ContainerStatus[] {
    const ended = this.#ended.get(pod.metadata?.uid);
    return statusesOf(pod).flatMap((status) => {
      if (!ended || status.name !== MAIN) return status;
      const restartCount = status.restartCount - ended.count;
      return this.#isOld(pod) ? [] : { ...status, restartCount, lastState: this.#lastStateOf(status, ended.id) };
    });
  }

  #lastStateOf({ lastState }: V1ContainerStatus, endedId: string | undefined): V1ContainerStatus['lastState'] {
    return lastState?.terminated?.containerID === endedId ? undefined : lastState;
  }

  #isOld(pod: V1Pod): boolean {
    const [ended, main] = [this.#ended.get(pod.metadata?.uid), mainOf(pod)];
    return !!ended && (!main || main.containerID === ended.id || main.restartCount < ended.count);
  }
}

export function mainOf(pod: V1Pod): V1ContainerStatus | undefined {
  return statusesOf(pod).find(({ name }) => name === MAIN);
}
