// What remote runs ask of a cluster: a place for their records, a store for their files, and a worker for each.

import type { Writable } from 'node:stream';
import type { EndPhase, RunRecord } from '../../../schema/reports';
import type { Progress } from './progress';
import type { RuntimeContext } from './runtime';
import type { Target } from './target';

/** Where a worker finds things. */
export const WORKER = {
  /** The parts of its parcel, each named by its number. */
  parcel: '/swage/parcel',
  /** `token` and `ca.crt`. */
  account: '/swage/account',
  volume: '/swage/store',
  /** A disk's root holds `lost+found`. */
  store: '/swage/store/swage-data',
  scratch: '/swage/scratch',
  /** Where sources arrive that are too large for the parcel. */
  lateSources: '/swage/scratch/sources',
  /** The same in every run, so that a result which holds its path serves everybody. */
  root: '/workspace',
} as const;

export const WORKER_ACCOUNT = 'swage-worker';
/** A worker that exits with this has given its room to an older run, and is started again later. */
export const EXIT_GAVE_WAY = 75;
/** How the cluster says that it is full. */
export const NO_ROOM = /exceeded quota|Insufficient|Too many pods/;

export interface RemoteModule {
  remoteRuntime(target: Target, context: RuntimeContext): RemoteRuntime;
}

/** A remote run, as the cluster keeps it. */
export interface StoredRun {
  run: RunRecord;
  deadlineAt: number;
  expiresAt: number;
  hasWorker: boolean;
  /** The logs that have no more to come. */
  endedLogs: string[];
  /** By task, the key of the store's entry that holds its outputs. */
  outputs: Record<string, string>;
}

/** How a run is to end, by the word of somebody other than its worker. */
export interface Verdict {
  phase: EndPhase;
  error: string;
  at: number;
}

/** What others add to a run's record. */
export interface Remarks {
  verdict?: Verdict;
  /** Why its worker has not started. */
  waiting?: string;
  /** Its worker need not stay for its outputs to be fetched. */
  isFetched?: boolean;
}

export interface Sighting extends StoredRun, Remarks {
  /** It has no worker any more, so its record will not change. */
  isAbandoned: boolean;
}

export interface LogPiece {
  log: string;
  offset: number;
  length: number;
  /** Gzipped, in base64. */
  data: string;
}

export interface Launch {
  stored: StoredRun;
  /** What Node is given to run. */
  script: string;
  parcel: Buffer;
  lateSources?: string;
  /** The starter is about to leave, so it stays until it knows that a worker can start. */
  isLeaving: boolean;
}

/** Writes a gzipped tar of these files of the store's cache. It rejects if one is missing. */
export type ReadStore = (files: string[], output: Writable) => Promise<void>;

export interface RemoteRuntime {
  /** Equal for two runtimes that reach the same namespace with the same kubeconfig. */
  readonly id: string;
  readonly namespace: string;
  /** The name that the cluster has for the caller. */
  user(): Promise<string>;

  /** Throws unless the user may start runs. `sources` has the start of the hash of each source that the store holds. */
  prepare(): Promise<{ storeId: string; sources: Buffer }>;
  /** Resolves when the cluster has all that the run needs. Until `lifetime` aborts, it notes why no worker starts. */
  launch(launch: Launch, progress: Progress, lifetime: AbortSignal): Promise<void>;
  /** With `isAtOnce`, its worker is removed and not asked. */
  end(id: string, verdict: Verdict, options: { isAtOnce: boolean }): Promise<void>;
  remark(id: string, remarks: Remarks): Promise<void>;

  list(): Promise<Sighting[]>;
  /** These two resolve after their first report. With `trouble`, the cluster has stopped answering. */
  watch(onChange: (runs: Sighting[], trouble?: string) => void, signal: AbortSignal): Promise<void>;
  follow(
    id: string,
    onChange: (run: Sighting | undefined, logs: LogPiece[], trouble?: string) => void,
    signal: AbortSignal,
  ): Promise<void>;
  podsOf(id: string): Promise<{ pod: string; name: string }[]>;
  /** `use` may be called a second time, if the first pod has gone meanwhile. */
  readStore<T>(id: string, progress: Progress, use: (read: ReadStore) => Promise<T>): Promise<T>;

  // For the worker.
  save(stored: StoredRun): Promise<void>;
  addLogs(id: string, part: string, pieces: LogPiece[]): Promise<void>;
  removeLogs(id: string, part: string): Promise<void>;
  remove(id: string): Promise<void>;
  noteSources(storeId: string, sources: Buffer): Promise<void>;
  /** Makes a store that only root may write the worker's. */
  openStore(signal: AbortSignal): Promise<void>;
}
