// The methods for runs on a cluster. `run.start` starts one. Once a run has been started, listed or opened, its id and
// those in its record serve `run.get`, `run.follow`, `run.cancel`, `log.read` and `tests.get` as a local run's do.

import * as z from 'zod';
import type { RunRecord } from './reports';
import { caller, method, strings } from './requests';

const ofRun = z.object({ caller, id: z.string() });

export interface Fetched {
  /** Those whose outputs are now in the workspace. */
  tasks: { name: string; notes: string[] }[];
  failed: { name: string; error: string }[];
}

export const remoteMethods = {
  /** Everybody's runs in the environment's namespace, newest first. */
  'remote.list': method<{ runs: RunRecord[] }>()(z.object({ caller, limit: z.int().min(1).default(20) })),
  /** Sends `remote.changed` for the caller's environment, in place of any earlier one. Without a caller it stops. */
  'remote.watch': method<null>()(z.object({ caller: caller.optional(), limit: z.int().min(1).default(20) })),
  'remote.open': method<RunRecord>()(ofRun),
  /** Brings the outputs of the named tasks, or all that the run has kept, into the workspace. */
  'remote.fetch': method<Fetched>()(ofRun.extend({ names: strings.optional() })),
  /** The pod in which a task or service of the run is at work, for `stream.shell`. Default: the only one. */
  'remote.pod': method<{ pod: string; environment?: string }>()(ofRun.extend({ name: z.string().optional() })),
};

export interface RemoteEvents {
  /** The whole list. With `trouble`, the cluster does not answer, and the list may be out of date. */
  'remote.changed': { environment?: string; runs: RunRecord[]; trouble?: string };
}
