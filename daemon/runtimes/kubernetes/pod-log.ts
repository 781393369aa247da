import type { V1Pod } from '@kubernetes/client-node';
import { sleep } from '../../system/async';
import { asCut, hasStatus } from './api';
import type { Cluster } from './cluster';
import { statusesOf } from './pod-status';

/** A followed log can fall silent for good when the node rotates it, so a quiet one is opened again. */
const SILENCE_MS = 15_000;
const LONGEST_LINE = 2 ** 20;

export interface LogRequest {
  pod: string;
  container: string;
  follow: boolean;
  tail?: number;
  /** The log of the container's last life. */
  previous?: boolean;
  output(data: Uint8Array): void;
  /** Told each time that the log has been read to its end, as when its container has exited. */
  onEnd?(): void;
  signal: AbortSignal;
}

/** Resumes by the server's timestamps, and drops the lines that it has passed on already. */
export async function readPodLog(
  cluster: Cluster,
  { pod, container, follow, tail, previous, output, onEnd, signal }: LogRequest,
): Promise<void> {
  const podPath = cluster.path('pods', pod);
  let last = { time: '', count: 0 };
  const readOnce = async () => {
    const query = {
      container,
      follow,
      previous,
      timestamps: true,
      sinceTime: last.time || undefined,
      tailLines: last.time ? undefined : tail,
    };
    const response = await cluster.api.open(`${podPath}/log`, { query, signal, silenceMs: SILENCE_MS });
    const resumed = { ...last };
    let hasMetLast = !resumed.time;
    const pass = (line: string) => {
      const time = line.slice(0, line.indexOf(' '));
      if (time === resumed.time) hasMetLast = true;
      if (time < resumed.time || (time === resumed.time && resumed.count-- > 0)) return;
      if (!hasMetLast)
        output(Buffer.from('[lines may be missing here: the log was rotated or the container restarted]\n'));
      hasMetLast = true;
      last = { time, count: time === last.time ? last.count + 1 : 1 };
      output(Buffer.from(line.slice(time.length + 1), 'latin1'));
    };
    let rest = '';
    try {
      for await (const chunk of response.setEncoding('latin1')) {
        const lines: string[] = (rest + chunk).split(/(?<=\n)/);
        rest = lines.at(-1)?.endsWith('\n') ? '' : (lines.pop() ?? '').slice(0, LONGEST_LINE);
        for (const line of lines) pass(line);
      }
      if (rest) pass(rest);
      onEnd?.();
    } catch (error) {
      if (!follow) asCut(error);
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
