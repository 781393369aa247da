// What a runtime is told of a task or a service that is about to start.

import type { Environment, Service } from '../../analysis/resolved';
import type { Extension } from '../../analysis/variables/extension';
import type { FileEntry } from '../../workspace/scan/snapshot';

export interface Spec {
  environment: Environment;
  env: Record<string, string>;
  /** More variables, which add to the image's value. */
  extensions: Record<string, Extension>;
  /** Kept apart from `env`, because they must not show in anything that describes a container. */
  secrets: Secrets;
  needs: ReachedService[];
  /** The host paths that it may see or write: sources and outputs, its own and inherited. */
  paths: string[];
  /** Outputs with `export: false`, which live in volumes of their own. */
  unexportedPaths: string[];
  /** What is at a mount's host path, for an engine that cannot mount it. */
  itemsAt(hostPath: string): Promise<readonly FileEntry[]>;
}

export interface Secrets {
  env: Record<string, string>;
  /** `path` is absolute, or relative to the task directory. */
  files: { path: string; content: Buffer }[];
  /** To go into any published hash of the values, so that a guess at one cannot be checked against it. */
  pepper?: string;
}

export interface ReachedService {
  service: Service;
  hostName: string;
  endpoint: Endpoint;
  forwarder?: PortForwarder;
}

/** How containers reach a service. */
export type Endpoint =
  /** A program on this machine, whose `forwarder` opens its ports to containers. */
  | { kind: 'host'; address: string }
  | {
      kind: 'container';
      address: string;
      id: string;
      network: string;
      /** A name on its network that its successor will have too. */
      alias?: string;
    }
  | {
      kind: 'cluster';
      address: string;
      /** What a dependent's network limit lets through to. */
      pods?: { namespace: string; labels: Record<string, string> };
      /** Whether containers outside the cluster reach it through this machine's ports. */
      isForwarded: boolean;
    };

/** Serves a service's published ports from this process. */
export interface PortForwarder {
  /** On 127.0.0.1, and on one more address. */
  listen(alsoOn?: string): Promise<void>;
  readonly isListening: boolean;
}
