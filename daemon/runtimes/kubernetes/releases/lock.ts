// A lock in a ConfigMap. A Lease would need a right of its own.

import { randomUUID } from 'node:crypto';
import os from 'node:os';
import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore, sleep, tryOrUndefined } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { LABEL } from '../../container/labels';
import { hasStatus } from '../client/api';
import type { Cluster } from '../client/cluster';

/** A holder that has not renewed its lock for this long counts as dead. */
const LEASE_SECONDS = 20;
const RENEW_MS = 3000;
/** Beyond this age of its last renewal, a holder asks before it writes. */
const TRUSTED_MS = 7000;
const POLL_MS = 500;

export class ReleaseLock {
  readonly #timer = setInterval(() => void this.#renew().catch(ignore), RENEW_MS).unref();
  #renewal: Promise<void> | undefined;

  private constructor(
    readonly cluster: Cluster,
    readonly path: string,
    readonly uid: string | undefined,
    /** By the time of day, which also passes while the machine sleeps. */
    private renewedAt: number,
  ) {}

  /** Waits for as long as another holder lives. That is timed here, so the machines' clocks need not agree. */
  static async take(cluster: Cluster, name: string, progress?: Progress): Promise<ReleaseLock> {
    const { api } = cluster;
    const path = cluster.path('configmaps', name);
    const holder = `${tryOrUndefined(() => os.userInfo().username) ?? 'somebody'} on ${os.hostname()}`;
    const data = { holder, token: randomUUID(), seconds: String(LEASE_SECONDS) };
    const labels = { [LABEL.kind]: 'release-lock', 'app.kubernetes.io/managed-by': 'swage' };
    const body = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, labels }, data };
    // Without the signal: a request that is cut short may leave a lock that nobody holds.
    const create = () => api.call<V1ConfigMap>(cluster.path('configmaps'), { method: 'POST', body });
    let silence = { version: '', ms: 0 };
    for (;;) {
      const askedAt = Date.now();
      const found =
        (await api.get<V1ConfigMap>(path, { signal: progress?.signal })) ??
        (await cluster
          .inNamespace(create)
          .catch((error) => (hasStatus(error, 409) ? undefined : Promise.reject(error))));
      if (!found) continue;
      const { uid, resourceVersion = '' } = found.metadata ?? {};
      if (found.data?.token === data.token) return new ReleaseLock(cluster, path, uid, askedAt);

      // Only pauses count. While the server does not answer, the holder cannot renew either.
      silence = { version: resourceVersion, ms: resourceVersion === silence.version ? silence.ms + POLL_MS : 0 };
      if (silence.ms >= (Number(found.data?.seconds) || LEASE_SECONDS) * 1000) {
        await deleteIf(cluster, path, { uid, resourceVersion });
      } else {
        progress?.activity(`waiting for ${found.data?.holder ?? 'somebody'}, who is changing this release`);
        await sleep(POLL_MS, progress?.signal);
      }
    }
  }

  /** Throws if it is another's by now, as after this machine has slept. */
  async confirm(): Promise<void> {
    while (Date.now() - this.renewedAt > TRUSTED_MS) await this.#renew();
  }

  async release(): Promise<void> {
    clearInterval(this.#timer);
    await deleteIf(this.cluster, this.path, { uid: this.uid }).catch(logFailure('unlocking a release'));
  }

  #renew(): Promise<void> {
    this.#renewal ??= this.#write().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #write(): Promise<void> {
    const askedAt = Date.now();
    // The server refuses another uid than the object's.
    const body = { metadata: { uid: this.uid }, data: { renewed: new Date(askedAt).toISOString() } };
    try {
      await this.cluster.api.call(this.path, { method: 'PATCH', contentType: 'application/merge-patch+json', body });
      this.renewedAt = askedAt;
    } catch (error) {
      if (!hasStatus(error, 404, 409, 422)) throw error;
      this.renewedAt = 0;
      throw new TaskEnd(
        'failed',
        'it has lost its lock on the release, which somebody else may have changed since. Try again',
      );
    }
  }
}

/** Does nothing if the object is gone, or is no longer as `preconditions` say. */
export async function deleteIf({ api }: Cluster, path: string, preconditions: object): Promise<void> {
  await api
    .call(path, { method: 'DELETE', body: { preconditions } })
    .catch((error) => hasStatus(error, 404, 409) || Promise.reject(error));
}
