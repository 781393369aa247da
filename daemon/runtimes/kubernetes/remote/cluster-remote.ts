import type { V1Pod, V1SelfSubjectReview } from '@kubernetes/client-node';
import type { ClusterDefinition } from '../../../../schema/environment';
import { messageOf, UserError } from '../../../../schema/errors';
import type { Progress } from '../../../engine/runtime/progress';
import { type Launch, NO_ROOM, type ReadStore, type RemoteRuntime, type Verdict } from '../../../engine/runtime/remote';
import { isTaskEnd } from '../../../engine/runtime/task-end';
import { abortable, deferred, ignore, withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { LABEL } from '../../container/labels';
import { hasStatus } from '../client/api';
import type { Cluster } from '../client/cluster';
import { whenThereIsRoom } from '../client/quota';
import { isAllowed, type Right } from '../client/rights';
import { isReady } from '../pods/pod-status';
import { Records } from './records';
import { Sightings } from './sightings';
import { RemoteStore } from './store';
import { WorkerJob } from './worker-job';

const TO_EXEC: Right = { verb: 'get', resource: 'pods/exec' };

/** The remote runs of one namespace. */
export class ClusterRemote implements RemoteRuntime {
  readonly #records: Records;
  readonly #sightings: Sightings;
  readonly #store: RemoteStore;

  readonly list: RemoteRuntime['list'] = () => this.#sightings.list();
  readonly watch: RemoteRuntime['watch'] = (...args) => this.#sightings.watch(...args);
  readonly follow: RemoteRuntime['follow'] = (...args) => this.#sightings.follow(...args);
  readonly remark: RemoteRuntime['remark'] = (...args) => this.#records.remark(...args);
  readonly save: RemoteRuntime['save'] = (stored) => this.#records.save(stored);
  readonly remove: RemoteRuntime['remove'] = (id) => this.#records.remove(id);
  readonly addLogs: RemoteRuntime['addLogs'] = (...args) => this.#records.addLogs(...args);
  readonly removeLogs: RemoteRuntime['removeLogs'] = (...args) => this.#records.removeLogs(...args);
  readonly noteSources: RemoteRuntime['noteSources'] = (...args) => this.#store.noteSources(...args);
  readonly openStore: RemoteRuntime['openStore'] = (signal) => this.#store.open(signal);

  constructor(
    readonly cluster: Cluster,
    readonly id: string,
    definition: ClusterDefinition,
  ) {
    this.#records = new Records(cluster);
    this.#sightings = new Sightings(cluster, this.#records);
    this.#store = new RemoteStore(cluster, definition);
  }

  get namespace(): string {
    return this.cluster.namespace;
  }

  async user(): Promise<string> {
    const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
    const review = await this.cluster.api.get<V1SelfSubjectReview>(
      '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      { method: 'POST', body },
    );
    if (!review) throw new UserError('remote runs need Kubernetes 1.28 or later');
    return review.status?.userInfo?.username ?? '';
  }

  async prepare(): ReturnType<RemoteRuntime['prepare']> {
    await this.#require({ verb: 'create', group: 'batch', resource: 'jobs' }, 'start runs');
    return this.#store.ensure();
  }

  async launch(launch: Launch, progress: Progress, lifetime: AbortSignal): Promise<void> {
    const { id } = launch.stored.run;
    const job = this.#jobOf(id);
    try {
      await whenThereIsRoom(progress, () => job.create(launch, progress.signal));
      await this.#records.create(launch.stored);
      progress.signal.throwIfAborted();
      await job.start(launch);
      const queued = deferred();
      const tell = (text: string) => {
        if (NO_ROOM.test(text)) queued.resolve();
        if (launch.lateSources) progress.activity(text);
      };
      const started = this.#shepherd(job, tell, lifetime);
      started.catch(ignore);
      if (launch.isLeaving) await abortable(Promise.race([started, queued.promise]), progress.signal);
      if (!launch.lateSources) return;
      progress.activity('waiting for the worker, since the sources are too large to leave for it');
      const pod = await abortable(started, progress.signal);
      progress.activity('sending the sources');
      await job.send(pod, launch.lateSources, progress.signal);
    } catch (error) {
      await Promise.all([this.#records.remove(id), job.remove()]).catch(logFailure('taking a remote run back'));
      throw error;
    }
  }

  async end(id: string, verdict: Verdict, { isAtOnce }: { isAtOnce: boolean }): Promise<void> {
    await this.#records.remark(id, { verdict }).catch((error) => {
      throw hasStatus(error, 403) ? this.#refusal('cancel runs') : error;
    });
    if (isAtOnce) await this.#jobOf(id).remove();
  }

  async podsOf(id: string): ReturnType<RemoteRuntime['podsOf']> {
    await this.#require(TO_EXEC, 'open shells');
    return (await this.#readyPodsOf(id))
      .filter(({ metadata }) => ['task', 'service'].includes(metadata?.labels?.[LABEL.kind] ?? ''))
      .map(({ metadata }) => ({ pod: metadata?.name ?? '', name: metadata?.annotations?.[LABEL.name] ?? '' }));
  }

  async readStore<T>(id: string, progress: Progress, use: (read: ReadStore) => Promise<T>): Promise<T> {
    await this.#require(TO_EXEC, 'fetch outputs');
    const worker = (await this.#readyPodsOf(id)).find((pod) => this.#jobOf(id).isOwn(pod));
    return this.#store.read(worker, progress, use);
  }

  /** A worker that cannot start cannot say so itself. */
  async #shepherd(job: WorkerJob, tell: (text: string) => void, lifetime: AbortSignal): Promise<string> {
    const { id } = job;
    let last: string | undefined;
    const activity = (waiting: string) => {
      const text = waiting.replace('its pod', 'its worker');
      if (text === last) return;
      last = text;
      tell(text);
      this.#records.remark(id, { waiting: text }).catch(ignore);
    };
    try {
      return await withSignals([lifetime], (signal) => job.started({ signal, activity }));
    } catch (error) {
      // A lost connection is no word on the worker.
      if (
        isTaskEnd(error) &&
        error.phase === 'scheduling-failed' &&
        !lifetime.aborted &&
        !/^cannot reach/.test(error.message)
      ) {
        const verdict: Verdict = {
          phase: 'scheduling-failed',
          error: `the worker did not start: ${messageOf(error)}`,
          at: Date.now(),
        };
        if (!(await this.#records.read(id))?.hasWorker && !hasStatus(error, 401, 403)) {
          if (/^its volume/.test(error.message)) await this.#store.removeIfUnbound();
          await this.end(id, verdict, { isAtOnce: true });
        }
      }
      throw error;
    }
  }

  async #readyPodsOf(id: string): Promise<V1Pod[]> {
    return (await this.#jobOf(id).cluster.list<V1Pod>('pods')).filter(isReady);
  }

  async #require(right: Right, purpose: string): Promise<void> {
    if (!(await isAllowed(this.cluster.api, this.namespace, right))) throw this.#refusal(purpose);
  }

  #refusal(what: string): UserError {
    return new UserError(
      `you may not ${what} in the namespace ${this.namespace}. That takes the Role in Swage's examples/cluster/role.yaml`,
    );
  }

  #jobOf(id: string): WorkerJob {
    return new WorkerJob(this.cluster, this.#store, id);
  }
}
