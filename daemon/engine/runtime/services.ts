// A runtime finds, creates, marks and removes a service. `RunningService` decides which of those to do.

import type { Service } from '../../analysis/resolved';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { Copies } from './copies';
import type { Attachment, AttachRequest, Connect } from './places';
import type { LoggedProgress } from './progress';
import type { Endpoint, PortForwarder, Spec } from './spec';

export type ServiceLifetime = 'run' | 'up';

export interface Services {
  /** Changes nothing. The progress serves the driver for as long as it follows the service. */
  find(spec: ServiceSpec, progress: LoggedProgress): Promise<ServiceDriver>;
  /** Removes what `up` left of these services, or of all. Returns the names of those that were there. */
  removeUp(names: string[] | undefined): Promise<string[]>;
}

export interface ServiceSpec extends Spec {
  service: Service;
  /** Equal for as long as a running instance may be kept. */
  identity: string;
  /** Whether a run waits on it, so that a crash must be reported even where the cluster would mend it. */
  hasDependents: boolean;
  /** For the command of a service on the host. */
  connect?: Connect;
  /** Added to the variables of the healthcheck of a service on the host. */
  checkEnv?: Record<string, string>;
  /** Whether a watch wants to change its files while it runs. */
  isWatched: boolean;
  /** Its sources and what its deps give it, for an engine that cannot mount them. */
  items(): Promise<FileEntry[]>;
}

/** One service on one engine. */
export interface ServiceDriver {
  /** What was there when it was looked for. */
  readonly found: {
    isUp: boolean;
    /** It is what `create` would make. */
    isEqual: boolean;
    /** It was created, and never marked as initialised. */
    owesInit: boolean;
  };
  /** In place of what was found. After a failure, `remove` clears away what it made. */
  create(lifetime: ServiceLifetime): Promise<void>;
  /** Follows what was created or found, log included. It has no deadline of its own for the healthcheck. */
  untilReady(watcher: HealthWatcher): Promise<ReadyService>;
  /** Runs a command in its container, from the moment that its program runs. */
  attach?(request: AttachRequest): Promise<Attachment>;
  markInitialised(): Promise<void>;
  /** Stops following it, and leaves it running. */
  detach(): void;
  remove(): Promise<void>;
}

export interface HealthWatcher {
  signal: AbortSignal;
  /** Its program has started. Scheduling and pulling come before that, and do not count against the deadline. */
  onRunning(): void;
  /** What a failed healthcheck printed, where the runtime can tell. */
  onUnhealthy(output: string): void;
}

export interface ReadyService {
  /** Absent if no container can reach it. */
  endpoint?: Endpoint;
  /** Absent where the engine publishes the ports itself. */
  forwarder?: PortForwarder;
  image?: string;
  /** `fixed` if it holds copies that cannot be changed, since no watch has started it. */
  copies?: Copies | 'fixed';
  /** What starting it changed, for the user. */
  notes?: string[];
  /** `create` found nothing to change. */
  isUnchanged?: boolean;
  /** Where the engine mends a crash by itself: whether it works now. */
  isServing?(): boolean;
  /** Resolves, with the cause, if it ends unasked. */
  crashed?: Promise<string>;
}
