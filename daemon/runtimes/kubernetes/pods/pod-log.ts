import type { V1Pod } from '@kubernetes/client-node';
import { sleep } from '../../../system/async';
import { asConnectionLost, hasStatus } from '../client/api';
import type { Cluster } from '../client/cluster';
import { LogLines } from './log-lines';
import { statusesOf } from './pod-status';

/** A followed log can fall silent for good when the node rotates it, so a quiet one is opened again. */
const SILENCE_MS = 15_000;

interface LogRequest {
  pod: string;
  container: string;
  follow: boolean;
  tail?: number;
  /** The log of the container's last life. */
  previous?: boolean;
  output(data: Uint8Array): void;
  /** Told each time that the log has been read to its end, as when its container has exited. */
  onEnd?(): void;
  /** With it, no gap is marked between a life that was read to its end and the next. */
  restartCount?(): number | undefined;
  signal: AbortSignal;
}

/** Resumes by the server's timestamps. */
export async function readPodLog(
  cluster: Cluster,
  { pod, container, follow, tail, previous, output, onEnd, restartCount, signal }: LogRequest,
): Promise<void> {
  const podPath = cluster.path('pods', pod);
  const lines = new LogLines(output);
  let finishedLife: number | undefined;
  const readOnce = async () => {
    const query = {
      container,
      follow,
      previous,
      timestamps: true,
      sinceTime: lines.time || undefined,
      tailLines: lines.time ? undefined : tail,
    };
    const response = await cluster.api.open(`${podPath}/log`, { query, signal, silenceMs: SILENCE_MS });
    const life = restartCount?.();
    const take = lines.reading({ isSequel: finishedLife !== undefined && life === finishedLife + 1 });
    finishedLife = undefined;
    try {
      for await (const chunk of response) take(chunk);
      finishedLife = life;
      onEnd?.();
    } catch (error) {
      if (!follow) asConnectionLost(error);
    }
  };

  try {
    for (;;) {
      // 400 is a container that has not started yet.
      await cluster.api
        .retry(readOnce, signal)
        .catch((error) => (follow && hasStatus(error, 400)) || Promise.reject(error));
      const found = follow ? await cluster.api.get<V1Pod>(podPath, { signal }) : undefined;
      const hasEnded = found && statusesOf(found).find(({ name }) => name === container)?.state?.terminated;
      if (!found || (hasEnded && (found.spec?.restartPolicy !== 'Always' || found.metadata?.deletionTimestamp))) return;
      await sleep(500, signal);
    }
  } catch (error) {
    if (!signal.aborted && !hasStatus(error, 404)) throw error;
  }
}
