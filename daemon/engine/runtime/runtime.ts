// What the engine asks of the host, of Docker and of Kubernetes.
import type { Caller } from '../../../schema/protocol';
import type { EndPhase, Workload } from '../../../schema/reports';
import type { Settings } from '../../../schema/settings';
import type { Command, Environment, Service, Task } from '../../analysis/resolved';
import type { Owner } from '../../system/owner';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { Builder } from './builder';
import type { Deployer } from './deployer';

/** Ends a task in a phase of its choice. It is also the reason that an abort signal carries. */
export class TaskEnd extends Error {
  constructor(
    readonly phase: EndPhase,
    message: string,
    readonly exitCode?: number,
  ) {
    super(message);
  }

  /** Each runtime's bundle has its own copy of this class, so it is recognised by shape. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: subclasses inherit this method, and keep the usual test.
    if (this !== TaskEnd) return Function.prototype[Symbol.hasInstance].call(this, value);
    return value instanceof Error && 'phase' in value;
  }
}

export interface Runtimes {
  host(): Runtime;
  /** Loaded on first use. Asking for one contacts nothing. */
  containers(target: Target): Promise<ContainerRuntime>;
  close(): Promise<void>;
}

/** What a container runtime's bundle exports. Targets with equal `id`s are served by one runtime. */
export interface RuntimeModule {
  locate(target: Target): { id: string; create(host: RuntimeContext): ContainerRuntime };
}

export interface Target {
  environment: Environment;
  caller: Caller;
}

/** What every runtime knows of the engine that it serves. */
export interface RuntimeContext {
  workspace: string;
  /** Tells this checkout of this user on this machine from all others. */
  workspaceId: string;
  stateFolder: string;
  /** Private to the user, and not kept over a restart of the machine. */
  runtimeFolder: string;
  settings(): Settings;
  /** False with `--no-daemon`, where nothing may outlive the run. */
  isDaemon: boolean;
}

export interface Progress {
  signal: AbortSignal;
  /** Says what is being waited for. */
  activity(text: string): void;
}

/** For work that has a log. */
export interface LoggedProgress extends Progress {
  output(data: Uint8Array): void;
}

export interface Runtime {
  readonly kind: 'host' | 'docker' | 'kubernetes';
  /** On failure or abort, nothing is left behind. */
  open(spec: PlaceSpec, progress: Progress): Promise<Place>;
  /** The process that ends its commands if this one dies. */
  supervisor?(): Owner;
}

export interface Secrets {
  env: Record<string, string>;
  /** `path` is absolute, or relative to the task directory. */
  files: { path: string; content: Buffer }[];
  /** To go into any published hash of the values, so that a guess at one cannot be checked against it. */
  pepper?: string;
}

export interface Spec {
  environment: Environment;
  env: Record<string, string>;
  /** Kept apart from `env`, because they must not show in anything that describes a container. */
  secrets: Secrets;
  needs: ReachedService[];
  /** The host paths that it may see or write: sources and outputs, its own and inherited. */
  paths: string[];
  /** Outputs with `export: false` among them. */
  unexportedPaths: string[];
  /** What is at a mount's host path, for an engine that cannot mount it. */
  itemsAt(hostPath: string): Promise<readonly FileEntry[]>;
}

export interface PlaceSpec extends Spec {
  task: Task;
  /** No two places with one id are open at once, so it may name what is reused between them. */
  id: string;
  /** A sandbox shares nothing with the task's own runs. */
  isSandbox: boolean;
}

export interface ReachedService {
  service: Service;
  hostName: string;
  handle: ServiceHandle;
}

/** Somewhere to work. */
export interface Place {
  /** The image that it really runs, as `identifyImage` would give it. */
  readonly image?: string;
  /** Absent where the place works on the workspace's own files. */
  readonly files?: PlaceFiles;
  /** On abort it stops everything in the place, gently first, and then rejects with the signal's reason. */
  exec(command: Command, io: { output(data: Uint8Array): void; signal: AbortSignal }): Promise<Exit>;
  attach?(request: AttachRequest): Promise<Attachment>;
  /** Ends all that was started. With `reusable`, the runtime may keep the place warm. Calling it twice is harmless. */
  release(options?: { reusable?: boolean }): Promise<void>;
  /** Cuts the grace period of a stop short. */
  forceStop?(): void;
}

export interface Exit {
  code: number;
  outOfMemory?: boolean;
}

export interface PlaceFiles {
  /** Makes the place hold exactly these items. */
  syncIn(items: readonly FileEntry[], progress: Progress): Promise<void>;
  /** Lists what the place holds, and brings the files that `request` wants into its staging folder. */
  collect(request: CollectRequest, progress: Progress): Promise<CollectedFile[]>;
  /** Whether a host path is hidden by a mount, so that the place's files say nothing of it. */
  isMounted(hostPath: string): boolean;
}

export interface CollectRequest {
  staging: string;
  /** Nothing outside these is wanted. */
  paths: string[];
  wants(hostPath: string): boolean;
  /** The content that the host has at a path, which spares the transfer of an equal file. */
  hostContent(hostPath: string): string | undefined;
}

export interface CollectedFile extends FileEntry {
  /** Where a file's bytes are, unless the host has them already. */
  staged?: string;
}

export interface AttachRequest {
  /** Empty for the best shell there is. */
  command: string[];
  terminal?: { columns: number; rows: number };
  /** A promise asks for a pause until it resolves, because the reader is behind. */
  output(data: Uint8Array): Promise<void> | undefined;
}

export interface Attachment {
  write(data: Uint8Array): Promise<void>;
  endInput(): void;
  resize(size: { columns: number; rows: number }): void;
  readonly exitCode: Promise<number>;
  /** Hangs up, which ends the command. */
  close(): Promise<void>;
}

export interface ContainerRuntime extends Runtime {
  /** Equal for two runtimes exactly when they run things in the same place. */
  readonly target: string;
  /** Docker's alone. */
  readonly builder?: Builder;
  /** A cluster's alone. */
  readonly deployer?: Deployer;
  /** Says what it is connected to, or throws why it is not. */
  check(): Promise<string>;
  /** `<digest> <architecture>`, pulling if needed. Undefined where only running the image tells. */
  identifyImage(name: string, options: { pull: boolean }, progress: Progress): Promise<string | undefined>;
  /** Resolves when the service is ready. It takes over an equal one that `up` left, and replaces another. */
  startService(spec: ServiceSpec, progress: LoggedProgress): Promise<ServiceHandle>;
  /** Stops what `up` left of these services, or of all. Returns the names of those that were there. */
  stopServices(names: string[] | undefined): Promise<string[]>;
  removeVolumes(selection: { tasks: string[]; unexportedPaths: string[]; named: string[] }): Promise<void>;
  /** Changes whenever the volume of one of these `export: false` outputs is made anew; undefined if one is missing. */
  unexportedStamp(paths: string[]): Promise<string | undefined>;
  workloads(): Promise<Workload[]>;
  watchWorkloads(onChange: () => void, signal: AbortSignal): void;
  attach(workload: Workload, container: string | undefined, request: AttachRequest): Promise<Attachment>;
  readLog(
    workload: Workload,
    request: { container?: string; follow: boolean; output(data: Uint8Array): void; signal: AbortSignal },
  ): Promise<void>;
  /** Removes what dead owners left of their runs. */
  sweep(): Promise<void>;
  close(): Promise<void>;
}

export interface ServiceSpec extends Spec {
  service: Service;
  /** Equal for as long as a running instance may be kept. */
  identity: string;
  lifetime: 'run' | 'up';
  /** Its sources and what its deps give it, for an engine that cannot mount them. */
  items(): Promise<FileEntry[]>;
}

export interface ServiceHandle {
  /** False if it was running already. */
  readonly isNew: boolean;
  /** For what outlives a failed start: it counts as new until this says that its `init` has passed. */
  noteInit?(): Promise<void>;
  readonly lifetime: 'run' | 'up';
  readonly image?: string;
  /** What starting it changed, for the user. */
  readonly notes?: string[];
  /** How containers of the same runtime reach it; `host` for a port forward, and empty if they cannot. */
  readonly address: string;
  /** For a port forward: how pods reach its target. */
  readonly clusterAddress?: string;
  /** What a network limit of a dependent lets through to: its container, or the labels of its pods. */
  readonly container?: string;
  readonly pods?: { namespace: string; labels: Record<string, string> };
  readonly network?: string;
  /** Resolves, with the cause, if it ends unasked. */
  readonly crashed: Promise<string>;
  /** Makes its published ports reachable on 127.0.0.1, where that is not so already, and on one more address. */
  publish?(alsoOn?: string): Promise<void>;
  /** Whether this process must stay for it to be reachable. */
  readonly needsProcess?: boolean;
  /** Stops following it, and leaves it running. */
  detach(): void;
  stop(): Promise<void>;
}

/** The parameters of one of a container runtime's methods. */
export type Arguments<Name extends keyof ContainerRuntime> = ContainerRuntime[Name] extends (
  ...args: infer A
) => unknown
  ? A
  : never;
