// Tasks and services as one request sees them: variables replaced, paths absolute, values parsed.
import type { ContainerOptions } from '../../schema/container';
import type { ClusterDefinition, Route } from '../../schema/environment';
import type { Placement } from '../../schema/placement';
import type { Mount, Port, Volume } from './keys/fields';
import type { ServiceDefinition, TaskDefinition } from './model';
import type { SourcePattern, SourceSet } from './patterns/sources';
import type { Problem, Span } from './problem';
import type { Filled } from './text/located';
import type { Extension } from './variables/extension';

interface WorkBase {
  name: string;
  description?: string;
  directory: string;
  /** As the cache key sees them. */
  env: Record<string, string>;
  /** Those of `env` that add to the host's or the image's value. */
  extensions: Record<string, Extension>;
  passEnv: string[];
  /** Folders to put before `PATH`. */
  bin: string[];
  sources: SourceSet;
  mounts: Mount[];
  ports: (Port & Pick<Filled, 'at' | 'shown'>)[];
  placement: Placement;
  continuous: boolean;
  secrets: SecretUse[];
  /** The hosts that it may reach besides its needs; undefined if it may reach anything. */
  allowedHosts?: string[];
  capabilities: string[];
  privileged: boolean;
  /** The definition's problems, and those that only show once variables are known. */
  problems: Problem[];
}

export interface Task extends WorkBase {
  kind: 'task';
  definition: TaskDefinition;
  image?: string;
  shell?: string;
  commands: Command[];
  build?: ImageBuild;
  /** It has nothing to do but wait for its deps. */
  isGroup: boolean;
  outputs: Output[];
  /** The files of its outputs that are in the workspace, less what `generates` excludes. */
  outputSet: SourceSet;
  isPure: boolean;
  isInteractive: boolean;
  cache: { method?: 'checksum' | 'none'; name: string };
  timeoutMs?: number;
}

export interface Command {
  script: string;
  directory: string;
  /** Arguments after `--` go to this one, and otherwise to the last. */
  isMain?: boolean;
}

export interface ImageBuild {
  context: string;
  dockerfile: string;
  /** By the context's ignore file. */
  isIgnored(absolutePath: string): boolean;
  /** Each with its tag written out. */
  tags: string[];
  push: boolean;
  digestFile?: string;
  platforms: string[];
  target?: string;
  logins: { registry: string; user: string; password: SecretUse }[];
}

export interface Output {
  /** For a glob, the folder before its first wildcard. */
  path: string;
  pattern: SourcePattern;
  at: Span;
  isOptional: boolean;
  isRelocatable: boolean;
  isLazy: boolean;
  /** Named in `reports`. */
  isReport: boolean;
  /** Written with a trailing slash, so it is made before the task runs. */
  isFolder: boolean;
  reset: boolean;
  export: boolean | 'always';
}

export interface Service extends WorkBase {
  kind: 'service';
  definition: ServiceDefinition;
  form: ContainerForm | HostForm | ForwardForm | ReleaseForm;
}

/** With a `path`, the port must answer HTTP. On the host, `command` is one script for the service's shell. */
export type Healthcheck = (
  | { command: string[]; shown?: string }
  | PortCheck
  | { log: string }
  | { isOfImage: true }
) & { timeoutMs: number; attemptMs?: number; intervalMs?: number; retries?: number };

export interface PortCheck {
  port: number;
  path?: string;
}

export interface HostForm {
  type: 'host';
  command: Command;
  shell?: string;
  healthcheck?: Healthcheck;
}

export interface ContainerForm {
  type: 'container';
  image: string;
  entrypoint?: string[];
  command?: string[];
  workdir?: string;
  healthcheck?: Healthcheck;
  volumes: Volume[];
  options?: ContainerOptions;
  /** The services that it reaches without `needs`, itself included. */
  peers?: { name: string; hostNames: string[] }[];
  replicas: number;
  spread: boolean;
  restarts: number;
}

/** A service's own choice of cluster, which wins over the environment's. */
export interface ClusterPlace {
  context?: string;
  kubeconfig?: string;
  namespace?: string;
}

export interface ForwardForm extends ClusterPlace {
  type: 'forward';
  selector: { type: 'deployment' | 'service' | 'pod'; name: string };
}

/** Objects of the user's own making, which are applied and pruned together. */
export interface ReleaseForm extends ClusterPlace {
  type: 'release';
  /** Undefined for one that belongs to this checkout. */
  release?: string;
  manifests: SourceSet;
  chart?: Chart;
  sync: SyncRule[];
  timeoutMs: number;
  restarts: number;
}

/** A folder or file that watch mode copies into some of a release's containers. */
export interface SyncRule {
  /** Equal for rules that do the same. */
  text: string;
  at: Span;
  path: string;
  files: SourceSet;
  to: string;
  container: string;
  workload?: string;
}

export interface Chart {
  name: string;
  local?: SourcePattern;
  version?: string;
  repo?: string;
  valueFiles: SourcePattern[];
  values: Record<string, unknown>;
}

export type Work = Task | Service;

export type Environment = { name?: string } & (
  | { kind: 'docker'; host?: string }
  | {
      kind: 'kubernetes';
      cluster: ClusterDefinition;
      /** Ingresses and HTTP routes, each with the canonical name of its service. */
      routes: Route[];
    }
);

/** Where a secret comes from and where it goes. Its value is no part of the analysis. */
export interface SecretUse {
  /** `env`, `file`, or an entry of `secretProviders`. */
  provider: string;
  reference: string;
  account?: string;
  env?: string;
  /** As written: absolute, or relative to the task directory. */
  path?: string;
  cache: boolean;
}
