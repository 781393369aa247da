import type { ServiceRecord } from '../../../schema/reports';
import type { Service } from '../../analysis/resolved';
import type { LogWriter } from '../../runs/log';
import type { LoggedProgress, Progress } from '../runtime/progress';
import type { ReadyService, ServiceDriver, ServiceLifetime } from '../runtime/services';

/** One user's hold on a service, which runs for as long as anybody has one. */
export interface Lease {
  readonly ready: Promise<ReadyService>;
  readonly hasEnded: boolean;
  onCrash(listener: (message: string) => void): void;
  /** While `isIdle`, this lease keeps nobody from replacing the service. */
  yieldWhile(isIdle: () => boolean): void;
  /** Resolves when the service has stopped, if this was the last lease. Calling it twice is harmless. */
  release(): Promise<void>;
}

export interface LeaseRequest {
  /** The service and where it runs. */
  id: string;
  service: Service;
  /** Equal for two requests exactly when one instance can serve both. */
  identity: string;
  run: string;
  /** The run's title. */
  user: string;
  lifetime: ServiceLifetime;
  /** A watch may replace an instance that only its own rounds use. */
  watch?: string;
  /** With `--pull`, an instance that is merely up is started again. */
  pull?: boolean;
  /** How to start it, if it is not running. */
  recipe: ServiceRecipe;
  onChange(record: ServiceRecord): void;
}

export interface ServiceRecipe {
  /** Whether its ports are wanted on this machine even if no host task needs it. */
  publishes: boolean;
  /** Whether its removal is left to somebody else, so that a stop only detaches. */
  isKept: boolean;
  openLog(): LogWriter;
  /** Starts the services that it needs, hands their leases to `dependOn`, and asks the runtime what is there. */
  find(progress: LoggedProgress, dependOn: (lease: Lease) => void): Promise<ServiceDriver>;
  /** After its healthcheck has passed. `isNew` says that its init task is due. */
  initialise(ready: ReadyService, isNew: boolean, progress: Progress): Promise<void>;
}
