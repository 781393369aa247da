// Every method and event between the daemon and its clients: JSON-RPC 2.0, one message a line.
// Clients import only types from here, which keeps zod out of their start-up.

import * as z from 'zod';
import { type RemoteEvents, remoteMethods } from './remote';
import type {
  Affected,
  Build,
  CacheEntryInfo,
  Check,
  Connected,
  DaemonStatus,
  Diagnostic,
  Explanation,
  GitInclude,
  LogChunk,
  ReleaseDiff,
  RunRecord,
  Workload,
} from './reports';
import { byId, caller, method, nothing, runRequest, selection, strings, terminalSize } from './requests';
import { type SandboxEvents, sandboxMethods } from './sandboxes';
import type { ServicesReport, ServicesUpdate } from './service-status';
import type { ListingWithStatus, StatusUpdate, TaskStatus } from './status';
import type { TestResults } from './tests';

const shellRequest = z.object({
  caller,
  /** A task, a service, or the name of a pod. */
  name: z.string(),
  kind: z.enum(['task', 'service']).optional(),
  container: z.string().optional(),
  /** Default: the shell. */
  command: strings.default([]),
  /** Open a fresh sandbox even if the task has a container. */
  sandbox: z.boolean().optional(),
  /** Without it there is no TTY. */
  terminal: z.object(terminalSize).optional(),
});

export const methods = {
  ...remoteMethods,
  ...sandboxMethods,

  /** On Windows, `proof` is the secret of the note that names the pipe. */
  hello: method<Build & { pid: number; proof?: string }>()(nothing),
  'daemon.status': method<DaemonStatus>()(nothing),
  /** Cancels all runs and exits. */
  'daemon.stop': method<null>()(nothing),
  /** Frees the socket for a newer daemon, and exits when its runs have ended. */
  'daemon.retire': method<null>()(nothing),
  /** Gives a socket that serves the Language Server Protocol to one client, for as long as this connection lasts. */
  'lsp.open': method<{ socket: string }>()(nothing),
  /** Sends `run.updated` for all runs, and the other events. Without it, a connection hears of its own runs only. */
  subscribe: method<{ active: RunRecord[] }>()(
    z.object({ caller: caller.optional(), sources: z.boolean().optional() }),
  ),
  doctor: method<{ checks: Check[] }>()(z.object({ caller })),

  /** With `status`, each task has its own, for which its files are looked at. */
  'project.list': method<ListingWithStatus>()(z.object({ ...selection, status: z.boolean().optional() })),
  'project.validate': method<{ diagnostics: Diagnostic[] }>()(z.object(selection)),
  /** What the changes in git can reach. With `isToRun`, it fetches build files from git as a run does. */
  'project.affected': method<Affected>()(
    z.object({ ...selection, base: z.string().optional(), isToRun: z.boolean().optional() }),
  ),
  /** The tasks and services that a name or a glob stands for. */
  'project.match': method<{ names: string[] }>()(z.object({ caller, name: z.string() })),
  /** What a run would do, for each task in order. It records nothing. */
  'project.explain': method<{ tasks: Explanation[]; warnings?: string[] }>()(
    runRequest.extend({ tolerant: z.boolean().optional() }),
  ),
  /** `shown` has the written form of each removed path that takes a value from outside the build file. */
  'project.clean': method<{ removed: string[]; shown?: Record<string, string>; notes: string[] }>()(
    z.object({ ...selection, cache: z.boolean().optional(), volumes: z.boolean().optional() }),
  ),

  'tasks.status': method<{ tasks: TaskStatus[] }>()(z.object({ caller })),
  /** Sends `tasks.changed` for this caller, in place of any earlier one. It starts with every task. */
  'tasks.watch': method<null>()(z.object({ caller })),
  /** Fetches every build file that comes from git again. */
  'includes.pull': method<{ includes: GitInclude[] }>()(z.object({ caller })),

  /** A watch that is not in the foreground is not started twice: the answer names the one that there is. */
  'run.start': method<{ id: string; watch?: string }>()(runRequest),
  /** Hear of a run that another client started, or of every round of its watch. */
  'run.follow': method<RunRecord>()(byId),
  'run.get': method<RunRecord>()(byId),
  /** With `caller`, what a dead process left is swept first, as for any request that has one. */
  'run.list': method<{ runs: RunRecord[] }>()(
    z.object({
      caller: caller.optional(),
      limit: z.int().min(1).default(20),
      task: z.string().optional(),
      /** Of each watch, list only so many of the newest rounds. */
      rounds: z.int().min(1).optional(),
    }),
  ) /** A run or a watch; with `task`, those that run it; with neither, all. Answers when they have ended. */,
  'run.cancel': method<{ canceled: string[] }>()(
    z.object({
      id: z.string().optional(),
      task: z.string().optional(),
      /** Stop `task` alone. Only a run or a watch that was started for nothing else ends with it. */
      alone: z.boolean().optional(),
      force: z.boolean().optional(),
    }),
  ),
  /** Lets go of the container that `keepFailed` kept. */
  'run.release': method<null>()(z.object({ task: z.string() })),
  /** By the id in a task's record. */
  'tests.get': method<TestResults>()(byId),
  'log.read': method<LogChunk>()(
    z.object({
      log: z.string(),
      /** Negative counts from the end. */
      offset: z.int().default(0),
      limit: z
        .int()
        .min(1)
        .max(2 ** 20)
        .default(2 ** 18),
      wait: z.boolean().default(false),
    }),
  ),

  // A running task or host service is named by the id of its log.
  /** `data` is base64. Answers when the bytes were taken. */
  'terminal.write': method<null>()(
    z.object({ log: z.string(), data: z.string().default(''), end: z.boolean().optional() }),
  ),
  /** The last size that any client gave holds. */
  'terminal.resize': method<null>()(z.object({ log: z.string(), ...terminalSize })),
  /** What runs under this name and can be joined, with the size that its terminal has now. */
  'terminal.find': method<Connected & { log: string }>()(z.object({ name: z.string() })),

  'services.down': method<{ stopped: string[]; notes: string[] }>()(
    z.object({
      ...selection,
      volumes: z.boolean().optional(),
      pruneAll: z.boolean().optional(),
      hooks: z.boolean().optional(),
    }),
  ),
  /** Stops one service, even if a run has started it or the build file no longer names it. */
  'services.stop': method<{ stopped: string[]; notes: string[] }>()(z.object({ caller, name: z.string() })),
  /**
   * Starts a service anew, or a continuous task of a run or a watch. Of two with one name, a task that can be restarted
   * wins. It answers at once, with the run whose record tells how that goes.
   */
  'work.restart': method<{ kind: 'task' | 'service'; name: string; run: string }>()(
    z.object({ caller, name: z.string(), kind: z.enum(['task', 'service']).optional() }),
  ),
  /** Looks at the engines once. */
  'services.status': method<ServicesReport>()(z.object({ caller })),
  /**
   * Sends `services.changed` for the caller's environment, in place of any earlier one. With `mirror`, it contacts no
   * engine, and sends what the project's newest other watch hears.
   */
  'services.watch': method<null>()(z.object({ caller, mirror: z.boolean().optional() })),
  /** What `up` would change in each release. It changes nothing. */
  'services.diff': method<{ services: ReleaseDiff[] }>()(z.object(selection)),
  'workloads.list': method<{ workloads: Workload[] }>()(z.object({ caller })),
  /** Sends `workloads.changed` for the caller's environment, in place of any earlier one. */
  'workloads.watch': method<null>()(z.object({ caller })),

  // A stream is a terminal or a container's own log. Its output is read with `log.read`, and it ends with its connection.
  'stream.shell': method<{ id: string; log: string }>()(shellRequest),
  'stream.log': method<{ id: string; log: string }>()(
    z.object({ caller, name: z.string(), container: z.string().optional(), follow: z.boolean().default(false) }),
  ),
  /** `data` is base64. Answers when the bytes were taken. */
  'stream.write': method<null>()(byId.extend({ data: z.string().default(''), end: z.boolean().optional() })),
  'stream.resize': method<null>()(byId.extend(terminalSize)),
  'stream.wait': method<{ exitCode: number }>()(byId),
  /** Like `stream.wait`, but it asks the engine why the stream has ended, and answers with a sentence. */
  'stream.ending': method<{ reason: string }>()(byId),
  'stream.close': method<null>()(byId),

  'cache.list': method<{ entries: CacheEntryInfo[]; bytes: number; limitBytes: number }>()(nothing),
  'cache.prune': method<{ entries: number; bytes: number }>()(
    z.object({
      caller: caller.optional(),
      maxBytes: z.number().min(0).optional(),
      maxAgeMs: z.number().min(0).optional(),
    }),
  ),
  'cache.store': method<{ tasks: string[] }>()(z.object({ ...selection, folder: z.string() })),
  'cache.restore': method<{ tasks: string[]; notes: string[]; failed: number }>()(
    z.object({ ...selection, folder: z.string() }),
  ),
};

export interface Events extends RemoteEvents, SandboxEvents {
  /** The record with only the tasks that changed. */
  'run.updated': RunRecord;
  'watch.updated': {
    id: string;
    title: string;
    environment?: string;
    targets: string[];
    state: 'running' | 'idle' | 'ended';
    /** By task: why edits do not reach its container. */
    outOfSync?: Record<string, string>;
    message?: string;
  };
  /** A build file changed; with `sources`, a source may have. */
  'project.changed': { what: 'build-files' | 'sources' };
  /** A request of this connection is waiting for a repository. */
  'includes.fetching': { url: string; ref: string };
  /** What a long clean, store or restore of this connection is doing. An empty text takes the last one back. */
  'request.progress': { text: string };
  'services.changed': ServicesUpdate;
  'workloads.changed': Record<string, never>;
  'tasks.changed': StatusUpdate<TaskStatus>;
}

export type Method = keyof typeof methods;
/** As a client sends them. */
export type Params<M extends Method> = z.input<(typeof methods)[M]['params']>;
/** As the daemon gets them, with defaults filled in. */
export type Request<M extends Method> = z.output<(typeof methods)[M]['params']>;
export type Result<M extends Method> = (typeof methods)[M]['result'];

export type Caller = z.output<typeof caller>;
export type RunRequest = Request<'run.start'>;
