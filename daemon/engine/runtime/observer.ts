// What a runtime sees on its engine, whoever has put it there.

import type { Workload } from '../../../schema/reports';
import type { Release } from './deployer';

export interface ObserveRequest {
  /** Those of the build file that belong here. */
  releases: Release[];
  /** Leaves out all else, in a namespace that is not the environment's. */
  onlyReleases: boolean;
  /** Told when another look may show something else, or may fail. Without it, nothing is watched. */
  onChange?(): void;
  signal: AbortSignal;
}

export interface Observer {
  look(): Promise<Sighting>;
}

export interface Sighting {
  services: SeenService[];
  workloads: Workload[];
}

/** A service that the engine has. Its containers are among the workloads, and there may be none. */
export interface SeenService {
  name: string;
  lifetime: 'run' | 'up';
  /** What is wrong with it apart from its containers. */
  trouble?: { kind: 'missing' | 'failed' | 'starting'; text: string };
  /** Set for a release, and changes when one of its objects does. */
  revision?: string;
  /** By service: the addresses that it was given for its needs, and cannot look up again. */
  pinned?: Record<string, string>;
  /** What a dependent must have pinned in order to reach it. */
  addresses?: string[];
}
