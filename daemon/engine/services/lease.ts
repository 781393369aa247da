import type { ServiceRecord } from '../../../schema/reports';
import type { Service } from '../../analysis/resolved';
import type { LogWriter } from '../../runs/log';
import { ignore } from '../../system/async';
import type { Terminal } from '../places/terminals';
import type { Copies } from '../runtime/copies';
import type { LoggedProgress, Progress } from '../runtime/progress';
import type { ReadyService, ServiceDriver, ServiceLifetime } from '../runtime/services';

/** With `isAsked`, it did not crash: somebody has stopped it. */
export type CrashListener = (message: string, isAsked?: boolean) => void;

/** One user's hold on a service, which runs for as long as anybody has one. */
export interface Lease {
  readonly ready: Promise<ReadyService>;
  /** Resolves when it holds an instance, ready or not, has to wait for another run, or is released. */
  readonly joined: Promise<void>;
  readonly hasEnded: boolean;
  onCrash(listener: CrashListener): void;
  /** For a user that has not pinned its address. To any other, a restart is a crash, unless it runs on the host. */
  followRestarts(): void;
  /** While `isIdle`, this lease keeps nobody from replacing the service. */
  yieldWhile(isIdle: () => boolean): void;
  /** Resolves when any watch that syncs the service, or what it needs, has sent all edits so far. */
  catchUp(signal: AbortSignal): Promise<void>;
  /** For the status: why edits do not reach it, or nothing once they do. */
  noteSyncTrouble(text: string | undefined): void;
  /** Resolves when the service has stopped, if this was the last lease. Calling it twice is harmless. */
  release(): Promise<void>;
}

export interface LeaseRequest {
  /** The service and where it runs. */
  id: string;
  service: Service;
  /** Equal for two requests exactly when one instance can serve both. */
  identity: string;
  /** Its own identity without its needs', and the identity of all of them without their files. */
  ownIdentity: string;
  shape: string;
  run: string;
  /** The run's title. */
  user: string;
  lifetime: ServiceLifetime;
  /** A watch may replace an instance that only its own rounds use. */
  watch?: string;
  /** With `--pull`, an instance that is merely up is started again. */
  pull?: boolean;
  /** Whatever runs is replaced, even if it is equal or in use. */
  restart?: boolean;
  /** It must be started for this run's debugger, and ends with this run. Others may use it meanwhile. */
  isDebugged?: boolean;
  /** How to start it, if it is not running. */
  recipe: ServiceRecipe;
  onChange(record: ServiceRecord): void;
}

export interface ServiceRecipe {
  /** Whether its ports are wanted on this machine even if no host task needs it. */
  publishes: boolean;
  /** Whether its removal is left to somebody else, so that a stop only detaches. */
  isKept: boolean;
  /** Only a service on the host has a terminal. */
  openLog(): { log: LogWriter; terminal?: Terminal };
  /** Starts the services that it needs, hands their leases to `dependOn`, and asks the runtime what is there. */
  find(progress: LoggedProgress, dependOn: (lease: Lease) => void, terminal?: Terminal): Promise<ServiceDriver>;
  /** Brings the services that it needs up to date, for an instance that goes on running. */
  renewNeeds(signal: AbortSignal): Promise<void>;
  /** Resolves when this request's watch, if it has one, has sent all edits so far. */
  catchUp(ready: ReadyService, signal: AbortSignal): Promise<void>;
  /** Gives it the files as they are now, and starts its program again. False if it has to be replaced instead. */
  restartInPlace(copies: Copies, signal: AbortSignal): Promise<boolean>;
  /** After its healthcheck has passed. `isNew` says that its init task is due. */
  initialise(ready: ReadyService, isNew: boolean, progress: Progress): Promise<void>;
}

/** A lease on a service on the host, which holds the services that that one needs as well. */
export function withNeeds(own: Lease, needs: Lease[]): Lease {
  const all = [own, ...needs];
  for (const need of needs) need.followRestarts();
  const openPorts = async ({ ready }: Lease) => (await ready).forwarder?.listen();
  // Its own failure is the one to report, and that names a need that did not start.
  const ready = own.ready.then((service) => Promise.all(needs.map(openPorts)).then(() => service));
  ready.catch(ignore);
  return {
    ready,
    joined: own.joined,
    noteSyncTrouble: own.noteSyncTrouble,
    catchUp: async (signal) => void (await Promise.all(all.map((lease) => lease.catchUp(signal)))),
    get hasEnded() {
      return own.hasEnded;
    },
    onCrash(listener) {
      for (const lease of all) lease.onCrash(listener);
    },
    followRestarts: () => own.followRestarts(),
    yieldWhile(isIdle) {
      for (const lease of all) lease.yieldWhile(isIdle);
    },
    async release() {
      await own.release();
      await Promise.all(needs.map((need) => need.release()));
    },
  };
}
