// What the engine asks of the host, of Docker and of Kubernetes.

import type { Check, Workload } from '../../../schema/reports';
import type { Settings } from '../../../schema/settings';
import type { Owner } from '../../system/owner';
import type { Builder } from './builder';
import type { Deployer } from './deployer';
import type { ObserveRequest, Observer } from './observer';
import type { Attachment, AttachRequest, Places } from './places';
import type { Progress } from './progress';
import type { SandboxSite } from './sandboxes';
import type { Services } from './services';
import type { Target } from './target';

export interface Runtimes {
  readonly host: Host;
  /** Loaded on first use. Asking for one contacts nothing. */
  containers(target: Target): Promise<ContainerRuntime>;
  close(): Promise<void>;
}

/** This machine. Its services end with this process. */
export interface Host extends Places {
  readonly kind: 'host';
  readonly id: string;
  readonly services: Pick<Services, 'find'>;
  readonly workloads: Pick<Workloads, 'observe' | 'attach'> & { readonly running: Workload[] };
  /** The process that ends the host's commands if this one dies. */
  supervisor?(): Owner;
}

/** What a container runtime's bundle exports. Targets with equal `id`s are served by one runtime. */
export interface RuntimeModule {
  locate(target: Target): { id: string; create(context: RuntimeContext): ContainerRuntime };
}

/** What every runtime knows of the engine that it serves. */
export interface RuntimeContext {
  workspace: string;
  /** Tells this checkout of this user on this machine from all others. */
  workspaceId: string;
  /** Set for a lasting sandbox, whose `workspaceId` is its own: that of the checkout. */
  checkoutId?: string;
  stateFolder: string;
  /** Private to the user, and not kept over a restart of the machine. */
  runtimeFolder: string;
  settings(): Settings;
  /** False with `--no-daemon`, where nothing may outlive the run. */
  isDaemon: boolean;
  /** Set in the worker of a remote run: its Job, with which all that it starts must go. */
  worker?: { job: string; uid: string };
}

export type ContainerRuntime = Capabilities &
  ({ kind: 'docker'; builder: Builder } | { kind: 'kubernetes'; deployer: Deployer });

export interface Capabilities {
  /** Equal for two runtimes exactly when they run things on the same engine, or in the same namespace. */
  readonly id: string;
  readonly places: Places;
  readonly services: Services;
  readonly images: Images;
  readonly volumes: Volumes;
  readonly workloads: Workloads;
  /** The lasting sandbox with this id, which need not exist yet. */
  sandbox(id: string): Promise<SandboxSite>;
  /** Says what it is connected to, or throws why it is not. */
  check(): Promise<string>;
  /** What is unusual about the set-up, each with its remedy. */
  findings(): Promise<Check[]>;
  /** Removes what dead owners left of their runs. */
  sweep(): Promise<void>;
  close(): Promise<void>;
}

interface Images {
  /** `<digest> <architecture>`, pulling if needed. Undefined where only running the image tells. */
  identify(name: string, options: { pull: boolean }, progress: Progress): Promise<string | undefined>;
}

export interface VolumeSelection {
  tasks: string[];
  unexportedPaths: string[];
  named: string[];
  /** The outputs whose shared copies are to go. */
  trees?: string[];
}

interface Volumes {
  remove(selection: VolumeSelection): Promise<void>;
  /** Changes whenever the volume of one of these `export: false` outputs is made anew; undefined if one is missing. */
  stampOf(unexportedPaths: string[]): Promise<string | undefined>;
}

export interface Workloads {
  list(): Promise<Workload[]>;
  watch(onChange: () => void, signal: AbortSignal): void;
  observe(request: ObserveRequest): Observer;
  attach(workload: Workload, container: string | undefined, request: AttachRequest): Promise<Attachment>;
  readLog(workload: Workload, request: LogRequest): Promise<void>;
}

export interface LogRequest {
  container?: string;
  follow: boolean;
  output(data: Uint8Array): void;
  signal: AbortSignal;
}

/** A cluster builds nothing, so there the user's own Docker engine does. */
export async function builderFor(runtimes: Runtimes, target: Target): Promise<Builder> {
  const runtime = await runtimes.containers(
    target.environment.kind === 'docker' ? target : { ...target, environment: { kind: 'docker' } },
  );
  if (runtime.kind !== 'docker') throw new Error('this runtime builds no images');
  return runtime.builder;
}

export async function deployerFor(runtimes: Runtimes, target: Target): Promise<Deployer> {
  const runtime = await runtimes.containers(target);
  if (runtime.kind !== 'kubernetes') throw new Error('this runtime deploys nothing');
  return runtime.deployer;
}
