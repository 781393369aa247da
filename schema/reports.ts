// What the daemon tells its clients. These shapes are also the CLI's JSON output, so they only ever gain fields.

import type { DebugTarget } from './debug';
import type { Input, TerminalSize } from './terminal';
import type { TestCounts } from './tests';
import { formatDuration } from './units';

export interface Location {
  /** Relative to the workspace, with forward slashes. */
  file: string;
  /** Both count from 1. */
  line: number;
  column: number;
}

export interface Diagnostic extends Location {
  severity: 'error' | 'warning';
  message: string;
  code: string;
}

export function formatDiagnostic({ file, line, column, severity, message }: Diagnostic): string {
  return `${file}:${line}:${column}: ${severity === 'warning' ? 'warning: ' : ''}${message}`;
}

interface WorkInfo {
  name: string;
  /** The part of the name that references and includes gave it, with its trailing colon. */
  prefix: string;
  description?: string;
  image?: string;
  deps: string[];
  needs: string[];
  labels: Record<string, string[]>;
  /** It runs code of the user's, which a debug run could attach to. */
  debuggable: boolean;
  /** Absolute. */
  directory: string;
  location: Location;
}

export interface TaskInfo extends WorkInfo {
  continuous: boolean;
  interactive: boolean;
  hasReports: boolean;
  /** The environment whose worker runs it. */
  runner?: string;
  /** Set for an image task: the tags of what it builds. */
  builds?: string[];
  /** The variables that it takes from outside the build file. */
  variables: string[];
}

export interface ServiceInfo extends WorkInfo {
  /** `shown` is the written form of one that takes a value from outside the build file. Text shows that instead. */
  ports: { container: number; host?: number; protocol?: 'udp'; shown?: string }[];
  /** The written form of an imported `image` that takes a value from outside. Text shows that instead. */
  shownImage?: string;
  profiles?: string[];
  /** Set for a release. */
  deploys?: 'manifests' | 'helm';
}

export interface Listing {
  tasks: TaskInfo[];
  services: ServiceInfo[];
  environments: { name: string; kind: 'docker' | 'kubernetes' }[];
  diagnostics: Diagnostic[];
  /** Whether every file parses and every name resolves. A cycle still loads. */
  loads: boolean;
}

export const PHASES = [
  'pending',
  'starting',
  'running',
  'succeeded',
  'cached',
  'failed',
  'timed-out',
  'canceled',
  'aborted',
  'scheduling-failed',
  'unknown',
] as const;
export type Phase = (typeof PHASES)[number];
export type EndPhase = Exclude<Phase, 'pending' | 'starting' | 'running'>;

export function hasEnded(phase: Phase): phase is EndPhase {
  return phase !== 'pending' && phase !== 'starting' && phase !== 'running';
}

export function isSuccess(phase: Phase): boolean {
  return phase === 'succeeded' || phase === 'cached';
}

export function isFailure(phase: Phase): boolean {
  return hasEnded(phase) && !isSuccess(phase) && phase !== 'canceled' && phase !== 'aborted';
}

export type SpanKind =
  'checking' | 'restoring' | 'waiting' | 'starting' | 'syncing' | 'running' | 'storing' | 'stopping' | 'uploading';

/** A stretch of time in which a task did one thing. */
export interface Span {
  kind: SpanKind;
  /** Completes the kind, as `for a turn` does `waiting`. */
  detail?: string;
  /** Since the run's start. */
  startMs: number;
  /** Absent while it lasts. */
  durationMs?: number;
}

/** `running`, `pulling node:20`, `failed in 1.2s` */
export function describePhase(
  task: Pick<TaskRecord, 'phase' | 'activity' | 'startedAt' | 'durationMs' | 'blockedBy' | 'flaky'>,
): string {
  const { phase, activity, startedAt, durationMs, blockedBy } = task;
  if (!hasEnded(phase)) return activity ?? phase;
  if (blockedBy) return `blocked by ${blockedBy}`;
  return startedAt ? `${phase} in ${formatDuration(durationMs)}${task.flaky ? ' · flaky' : ''}` : phase;
}

/** How a task or service is connected while it runs. `terminal.*` reaches it by the id of its log. */
export interface Connected {
  /** Set if it prints to a terminal: the size that it began with. */
  terminal?: TerminalSize;
  /** Without it, it reads end-of-file. */
  input?: Input;
}

/** One after which `retries` had the task run again. */
export interface FailedAttempt {
  phase: 'failed' | 'timed-out';
  error: string;
  exitCode?: number;
  durationMs: number;
  log: string;
}

export interface TaskRecord extends Connected {
  name: string;
  phase: Phase;
  /** Milliseconds since 1970. */
  startedAt?: number;
  endedAt?: number;
  durationMs: number;
  /** Why it ran, or what the cache did. */
  reason?: string;
  /** What it is doing or waiting for, while it has not ended. */
  activity?: string;
  /** How far a long upload of its result has come. It goes on after the task has ended. */
  upload?: string;
  /** Why it did not succeed. */
  error?: string;
  exitCode?: number;
  /** Oldest first. The last attempt is the record itself. */
  failedAttempts?: FailedAttempt[];
  /** It succeeded after a failed attempt. */
  flaky?: boolean;
  /** The task or service whose failure kept it from running. */
  blockedBy?: string;
  /** Things to know although nothing failed, such as where replaced files went. */
  notes?: string[];
  /** For `log.read`; set once the task runs commands. */
  log?: string;
  /** For `log.read`: the end of what a cached task printed when it ran. */
  cachedLog?: { id: string; size: number };
  /** What its `reports` said, also if it is cached. The id is for `tests.get`. */
  tests?: TestCounts & { id: string };
  /** Whether it has printed anything, so that a silent task's log need not be asked for. */
  hasOutput?: boolean;
  /** `host`, `docker` or `kubernetes`. */
  runtime?: string;
  /** Until when its container is kept for `swage shell`, after a failure. */
  keptUntil?: number;
  /** What it did once its deps had ended. Only an upload overlaps the others, or outlasts the task. */
  spans?: Span[];
  /** Of the tasks that it had to wait for, the one that ended last. */
  waitedFor?: string;
  /** How long a cached result took when it ran. */
  savedMs?: number;
}

export type ServicePhase = 'starting' | 'ready' | 'stopped' | 'failed';

export interface ServiceRecord extends Connected {
  name: string;
  phase: ServicePhase;
  activity?: string;
  error?: string;
  log?: string;
  /** What starting it did to a release's objects. */
  notes?: string[];
}

export interface RunRecord {
  id: string;
  phase: Phase;
  /** What was asked for, for people: `build test`. */
  title: string;
  /** The tasks or services that were asked for. */
  targets: string[];
  environment?: string;
  startedAt: number;
  durationMs: number;
  /** Each round of a watch is a run of its own; they share this id. */
  watch?: string;
  /** Set for a debug run: what a debugger can attach to at this moment. */
  debug?: DebugTarget[];
  remote?: RemoteInfo;
  warnings: string[];
  services: ServiceRecord[];
  tasks: TaskRecord[];
}

/** Of a run that a worker carries out on a cluster. */
export interface RemoteInfo {
  namespace: string;
  /** Who started it, by the name that the cluster has for them. */
  user: string;
  /** The name of their project's folder. */
  project: string;
  commit?: string;
  /** Their working tree differed from the commit. */
  isDirty?: boolean;
  /** The tasks whose outputs can be fetched. */
  outputs?: string[];
  /** Only for the client that waited for the run: why its outputs did not all come back. */
  fetchError?: string;
  /** The cluster does not answer, so the run may be further than this record says. */
  trouble?: string;
}

export function isRemoteId(id: string): boolean {
  return /^r\d[0-9a-z]{11}$/.test(id);
}

export interface LogChunk {
  /** Where `data` starts. It is past the requested offset if bytes were dropped to keep the log within its limit. */
  offset: number;
  /** Base64. */
  data: string;
  /** How much has been written in all. */
  size: number;
  /** Nothing follows this chunk. */
  ended: boolean;
}

/** The phase of the workload that stands for a release that has no pod. */
export const WITHOUT_PODS = 'Deployed';

/** A container or a pod. */
export interface Workload {
  /** The container's or pod's own name. */
  id: string;
  /** `other` is a pod in the environment's namespace that this workspace did not start. */
  kind: 'task' | 'service' | 'other';
  /** The task or service. */
  name: string;
  lifetime?: 'run' | 'warm' | 'up';
  phase: string;
  ready: boolean;
  ports: { container: number; host: number; protocol?: 'udp' }[];
  containers: string[];
  /** Set for a release's pod, which may be in any. */
  namespace?: string;
  node?: string;
  restarts?: number;
  address?: string;
  /** The container that Swage has added to a task's pod. */
  helper?: string;
  trouble?: WorkloadTrouble;
}

/** Why a container or pod does not work. */
export interface WorkloadTrouble {
  kind: 'exited' | 'crash-loop' | 'unhealthy' | 'failed';
  text: string;
  /** Which of a pod's containers, which may be an init container. */
  container?: string;
  exitCode?: number;
  /** What the healthcheck or the engine said. */
  said?: string;
}

/** What `up` would do to one object of a release. */
export interface ObjectChange {
  /** `Kind/name`, with its namespace where that is not the release's. */
  object: string;
  /** `keep` has left the files but is protected, and `refuse` is somebody else's. */
  action: 'create' | 'update' | 'prune' | 'keep' | 'refuse';
  /** The cluster has changed since the last `up`, and the files have not. */
  drifted: boolean;
  /** The declared fields as YAML, with Secret data hidden; empty where there is no object. */
  before: string;
  after: string;
}

export interface ReleaseDiff {
  name: string;
  deployed: boolean;
  changes: ObjectChange[];
  notes: string[];
}

export function differs({ changes }: ReleaseDiff): boolean {
  return changes.some(({ action }) => action !== 'keep');
}

export interface GitInclude {
  url: string;
  ref: string;
  commit: string;
  /** The commit that was in use until now. */
  before?: string;
}

export interface Explanation {
  name: string;
  willRun: boolean;
  /** It, or something that it depends on, is never cached. */
  alwaysRuns: boolean;
  action: 'run' | 'restore' | 'skip';
  reason: string;
}

export const OUTLOOKS: Record<Explanation['action'], string> = {
  run: 'will run',
  restore: 'will be restored',
  skip: 'cached',
};

export interface Affected {
  /** What was compared with, and the commit where HEAD left it. */
  base: string;
  commit: string;
  /** Of the selected tasks, and of the members of selected groups. */
  tasks: { name: string; reason: string }[];
}

export interface CacheEntryInfo {
  key: string;
  task: string;
  bytes: number;
  files: number;
  createdAt: number;
  usedAt: number;
}

export interface Check {
  name: string;
  status: 'ok' | 'warning' | 'error';
  message: string;
}

export interface Build {
  version: string;
  /** Milliseconds since 1970; tells two builds of one version apart. */
  builtAt: number;
}

export interface DaemonStatus extends Build {
  pid: number;
  workspace: string;
  socket: string;
  uptimeMs: number;
  memoryBytes: number;
  activeRuns: number;
  clients: number;
}
