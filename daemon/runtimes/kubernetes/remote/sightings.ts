// A record says how far a run has come, and its worker's Job whether it can come any further.

import type { V1ConfigMap, V1Job } from '@kubernetes/client-node';
import { messageOf } from '../../../../schema/errors';
import { hasEnded } from '../../../../schema/reports';
import type { LogPiece, Remarks, Sighting, StoredRun } from '../../../engine/runtime/remote';
import { ignore, sleep } from '../../../system/async';
import { LABEL } from '../../container/labels';
import type { Cluster } from '../client/cluster';
import { Informer } from '../client/informer';
import { nameOfRun, piecesIn, RECORD_KIND, type Records, RUN_LABEL, recordIn, WORKER_KIND } from './records';

const SILENCE_MS = 5000;
const RETRY_MS = 1000;
const ALL_RECORDS = `${LABEL.kind}=${RECORD_KIND}`;
const ALL_WORKERS = `${LABEL.kind}=${WORKER_KIND}`;

type Report = (runs: Sighting[], objects: V1ConfigMap[], trouble?: string) => void;

export class Sightings {
  /** Once abandoned, a record is final. */
  readonly #abandoned = new Map<string, Sighting | undefined>();

  constructor(
    readonly cluster: Cluster,
    readonly records: Records,
  ) {}

  async list(): Promise<Sighting[]> {
    const { cluster } = this;
    const [objects, jobs] = await Promise.all([
      cluster.api.list<V1ConfigMap>(cluster.path('configmaps'), { labelSelector: ALL_RECORDS }),
      cluster.api.list<V1Job>(cluster.path('jobs'), { labelSelector: ALL_WORKERS }),
    ]);
    return this.#sight(objects, jobs);
  }

  watch(onChange: (runs: Sighting[], trouble?: string) => void, signal: AbortSignal): Promise<void> {
    return this.#observe(ALL_RECORDS, ALL_WORKERS, (runs, _, trouble) => onChange(runs, trouble), signal);
  }

  /** One watch serves the record and the logs, so no record is seen before the lines that were written before it. */
  follow(
    id: string,
    onChange: (run: Sighting | undefined, logs: LogPiece[], trouble?: string) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const { cluster } = this;
    const labelSelector = `${RUN_LABEL}=${id}`;
    const report = async ([run]: Sighting[], seen: V1ConfigMap[], trouble?: string) => {
      // That sighting did not come from the watch, which may be behind.
      const objects = run?.isAbandoned
        ? await cluster.api.list<V1ConfigMap>(cluster.path('configmaps'), { labelSelector })
        : seen;
      onChange(run, objects.flatMap(piecesIn), trouble);
    };
    return this.#observe(labelSelector, `${labelSelector},${ALL_WORKERS}`, report, signal);
  }

  async #observe(ofRecords: string, ofJobs: string, report: Report, signal: AbortSignal): Promise<void> {
    const { cluster } = this;
    const { api } = cluster;
    let trouble: string | undefined;
    let refusal: string | undefined;
    let isListed = false;
    let isQueued = false;
    let reported: Promise<unknown> = Promise.resolve();

    const reportNow = async () => {
      const seen = objects.all;
      const runs = await this.#sight(seen, jobs.all);
      if (!signal.aborted) await report(runs, seen, trouble ?? refusal);
    };
    const onChange = () => {
      if (!isListed || isQueued || signal.aborted) return;
      isQueued = true;
      reported = reported
        .then(() => {
          isQueued = false;
          return reportNow();
        })
        .catch(() => sleep(RETRY_MS, signal).then(onChange, ignore));
    };
    const onCut = async () => {
      const answers = () =>
        api.open('/version', { signal, silenceMs: SILENCE_MS }).then((response) => response.resume(), ignore);
      if (trouble || (await answers()) || trouble) return;
      trouble = `the cluster "${api.access.context}" does not answer`;
      onChange();
      while (!signal.aborted && !(await answers())) await sleep(RETRY_MS, signal).catch(ignore);
      trouble = undefined;
      onChange();
    };

    const onRelist = (error?: unknown) => {
      refusal = error ? messageOf(error) : undefined;
      onChange();
    };

    const objects = new Informer<V1ConfigMap>(api, cluster.path('configmaps'), ofRecords, { onCut, onRelist });
    const jobs = new Informer<V1Job>(api, cluster.path('jobs'), ofJobs);
    await Promise.all([objects.listen(onChange, signal), jobs.listen(onChange, signal)]);
    isListed = true;
    const first = reportNow();
    reported = first.catch(ignore);
    await first;
  }

  async #sight(objects: V1ConfigMap[], jobs: V1Job[]): Promise<Sighting[]> {
    const atWork = new Set(jobs.filter(isAtWork).map(({ metadata }) => metadata?.name));
    const sight = (record: StoredRun & Remarks) =>
      hasEnded(record.run.phase) || atWork.has(nameOfRun(record.run.id))
        ? { ...record, isAbandoned: false }
        : this.#confirm(record);
    const sightings = await Promise.all(objects.flatMap((object) => recordIn(object) ?? []).map(sight));
    return sightings.filter((sighting) => sighting !== undefined);
  }

  /** Lists are of different moments. A Job is made before its record, and ends after that is written for the last time. */
  async #confirm(record: StoredRun & Remarks): Promise<Sighting | undefined> {
    const { cluster } = this;
    const { id } = record.run;
    if (!this.#abandoned.has(id)) {
      const job = await cluster.api.get<V1Job>(cluster.path('jobs', nameOfRun(id)));
      if (job && isAtWork(job)) return { ...record, isAbandoned: false };
      const last = await this.records.read(id);
      this.#abandoned.set(id, last && { ...last, isAbandoned: true });
    }
    return this.#abandoned.get(id);
  }
}

function isAtWork({ metadata, status }: V1Job): boolean {
  const isOver = status?.conditions?.some(({ type, status }) => status === 'True' && type !== 'Suspended');
  return !isOver && !metadata?.deletionTimestamp;
}
