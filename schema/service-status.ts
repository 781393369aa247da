// What was last observed of services and pods. It is JSON output too, so it only gains fields.
import type { Workload } from './reports';
import type { Status, StatusUpdate } from './status';

export type ServiceState =
  | 'unknown'
  | 'stopped'
  | 'starting'
  | 'ready'
  | 'unhealthy'
  | 'crash-loop'
  | 'exited'
  /** Its start or update failed, or the engine cannot run it. */
  | 'failed'
  /** Somebody else has removed it, or a part of it, or scaled it to nothing. */
  | 'missing'
  | 'stopping';

export interface ServiceStatus extends Status {
  state: ServiceState;
  /** When the engine last showed a change in it, in milliseconds since 1970. */
  observedAt?: number;
  lifetime?: 'run' | 'up';
  exitCode?: number;
  /** Those that lead to it now. */
  ports: Workload['ports'];
  /** The ids of its containers or pods. */
  pods: string[];
  /** What the runs that hold it were asked for. */
  usedBy: string[];
  isRelease: boolean;
  /** False for one that runs although the build file does not name it. */
  isDeclared: boolean;
  /** A release was changed in the cluster, or in its files. */
  drift?: 'drifted' | 'out of date';
  /** It has just stopped working, unasked. Only the update that tells of it has this. */
  alert?: string;
}

/** Of a container or pod. Its name is the id. */
export interface PodStatus extends Status {
  /** Tells it from its siblings. */
  label: string;
  /** Its node, or `Docker`. */
  place: string;
  /** Its task has failed, and `run.release` removes it. */
  isKept: boolean;
  /** The containers that are the user's, the one of most interest first. */
  containers: string[];
  workload: Workload;
}

/** What belongs to an environment as a whole. */
export interface Surroundings {
  environment?: string;
  pods: PodStatus[];
  /** Why an engine cannot be observed. */
  troubles: string[];
  /** A cluster was left alone, because the caller is passive. */
  awaitsConnect: boolean;
}

export interface ServicesReport extends Surroundings {
  services: ServiceStatus[];
}

export interface ServicesUpdate extends StatusUpdate<ServiceStatus>, Surroundings {
  /** Every service in order, where `changed` has only some. */
  names: string[];
}
