// A remote run's record is a ConfigMap, and its logs are more ConfigMaps that the record owns. So whoever may read
// those can follow the run, and nothing needs a pod.

import { gunzipSync, gzipSync } from 'node:zlib';
import type { V1ConfigMap, V1ObjectMeta } from '@kubernetes/client-node';
import { isRemoteId, PHASES } from '../../../../schema/reports';
import type { LogPiece, Remarks, StoredRun } from '../../../engine/runtime/remote';
import { tryOrUndefined } from '../../../system/async';
import { LABEL } from '../../container/labels';
import { hasStatus } from '../client/api';
import type { Cluster } from '../client/cluster';

const FORMAT = 1;
const RECORD_KEY = 'run.json.gz';
const MOST_RECORD_BYTES = 64 * 2 ** 20;
const REMARKS = { verdict: 'swage.dev/verdict', waiting: 'swage.dev/waiting', isFetched: 'swage.dev/fetched' } as const;

export const RUN_LABEL = 'swage.dev/run';
export const RECORD_KIND = 'remote-run';
export const WORKER_KIND = 'worker';
const LOG_KIND = 'remote-log';

/** Of its record and of its worker's Job. */
export const nameOfRun = (id: string) => `swage-run-${id}`;

export function labelsOf(kind: string, id?: string): Record<string, string> {
  return { [LABEL.kind]: kind, ...(id && { [RUN_LABEL]: id }), 'app.kubernetes.io/managed-by': 'swage' };
}

export class Records {
  readonly #uids = new Map<string, string>();

  constructor(readonly cluster: Cluster) {}

  async create(stored: StoredRun): Promise<void> {
    const { id } = stored.run;
    await this.#apply({ name: nameOfRun(id), labels: labelsOf(RECORD_KIND, id) }, encode(stored));
  }

  async save(stored: StoredRun): Promise<void> {
    await this.cluster.api.merge(this.#pathOf(stored.run.id), { binaryData: encode(stored) });
  }

  async read(id: string): Promise<(StoredRun & Remarks) | undefined> {
    return recordIn(await this.cluster.api.get<V1ConfigMap>(this.#pathOf(id)));
  }

  /** As annotations, which no write of the worker's undoes. */
  async remark(id: string, remarks: Remarks): Promise<void> {
    const annotations = Object.entries(remarks).map(([key, value]) => [
      REMARKS[key as keyof Remarks],
      JSON.stringify(value),
    ]);
    await this.cluster.api.merge(this.#pathOf(id), { metadata: { annotations: Object.fromEntries(annotations) } });
  }

  remove(id: string): Promise<void> {
    return this.cluster.api.delete(this.#pathOf(id));
  }

  async addLogs(id: string, part: string, pieces: LogPiece[]): Promise<void> {
    const { api } = this.cluster;
    const binaryData = Object.fromEntries(
      pieces.map(({ log, offset, length, data }) => [`${log}.${offset}.${length}`, data]),
    );
    try {
      await api.merge(this.#pathOf(`${id}-${part}`), { binaryData });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      const uid = this.#uids.get(id) ?? (await api.call<V1ConfigMap>(this.#pathOf(id))).metadata?.uid ?? '';
      this.#uids.set(id, uid);
      const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: nameOfRun(id), uid }];
      await this.#apply(
        { name: nameOfRun(`${id}-${part}`), labels: labelsOf(LOG_KIND, id), ownerReferences },
        binaryData,
      );
    }
  }

  removeLogs(id: string, part: string): Promise<void> {
    return this.remove(`${id}-${part}`);
  }

  #apply(metadata: V1ObjectMeta, binaryData: Record<string, string>): Promise<V1ConfigMap> {
    return this.cluster.api.apply(this.cluster.path('configmaps'), {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata,
      binaryData,
    });
  }

  #pathOf(id: string): string {
    return this.cluster.path('configmaps', nameOfRun(id));
  }
}

function encode(stored: StoredRun): Record<string, string> {
  return { [RECORD_KEY]: gzipSync(JSON.stringify({ version: FORMAT, ...stored })).toString('base64') };
}

const decoded = new WeakMap<V1ConfigMap, (StoredRun & Remarks) | undefined>();

/** Undefined for anything but a whole record of a known format. */
export function recordIn(object: V1ConfigMap | undefined): (StoredRun & Remarks) | undefined {
  if (object && !decoded.has(object))
    decoded.set(
      object,
      tryOrUndefined(() => decode(object)),
    );
  return object && decoded.get(object);
}

function decode({ binaryData = {}, metadata }: V1ConfigMap): (StoredRun & Remarks) | undefined {
  const text = gunzipSync(Buffer.from(binaryData[RECORD_KEY] ?? '', 'base64'), { maxOutputLength: MOST_RECORD_BYTES });
  const { version, ...stored } = JSON.parse(text.toString()) as StoredRun & { version: number };
  const { id, title, targets, tasks, services, warnings, remote } = stored.run;
  const isWhole =
    [targets, tasks, services, warnings, stored.endedLogs].every(Array.isArray) &&
    [title, remote?.user, remote?.project, ...[...tasks, ...services].map(({ name }) => name)].every(
      (each) => typeof each === 'string',
    ) &&
    [stored.run, ...tasks].every(({ phase }) => PHASES.includes(phase));
  if (version !== FORMAT || !isRemoteId(id) || metadata?.name !== nameOfRun(id) || !isWhole) return undefined;
  const remarks = Object.entries(REMARKS).map(([key, name]) => [
    key,
    tryOrUndefined(() => JSON.parse(metadata.annotations?.[name] ?? '')),
  ]);
  return { ...stored, ...Object.fromEntries(remarks) };
}

export function piecesIn({ binaryData = {}, metadata }: V1ConfigMap): LogPiece[] {
  if (metadata?.labels?.[LABEL.kind] !== LOG_KIND) return [];
  return Object.entries(binaryData).map(([key, data]) => {
    const [log = '', offset, length] = key.split('.');
    return { log, offset: Number(offset), length: Number(length), data };
  });
}
