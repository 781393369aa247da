// What several methods of the protocol have in common.

import * as z from 'zod';
import { DURATION } from './units';
import { asOnThisMachine } from './variable-names';

export const strings = z.array(z.string());

/** Who asks. The daemon's own variables and directory play no part in a request. */
export const caller = z.object({
  /** The root build file, absolute. */
  file: z.string(),
  env: z.record(z.string(), z.string().optional()).overwrite(asOnThisMachine),
  home: z.string(),
  set: z.record(z.string(), z.string()).default({}),
  /** An editor is asking by itself, so nothing may run for it: no sweep, and so no kubeconfig plug-in. */
  passive: z.boolean().optional(),
  /** `--env` */
  environment: z.string().optional(),
});

export const selection = { caller, names: strings.optional(), filter: strings.optional(), exclude: strings.optional() };

export const terminalSize = { columns: z.int().min(1).max(10_000), rows: z.int().min(1).max(10_000) };

export const runRequest = z.object({
  ...selection,
  /** What `project.affected` gave: of the selected tasks and the members of selected groups, only these. */
  only: strings.optional(),
  /** Start services and leave them running, in place of running tasks. */
  up: z.boolean().optional(),
  /** With `up`, the profiles whose services start too. Default: the caller's COMPOSE_PROFILES. */
  profiles: strings.optional(),
  /** Take over objects of a release that are somebody else's. */
  takeOver: z.boolean().optional(),
  /** Prune a release's claims, namespaces and resource definitions too. */
  pruneAll: z.boolean().optional(),
  /** Build an image of each container service, in place of running tasks. */
  package: z
    .object({
      registry: z.string().min(1),
      push: z.boolean().optional(),
      overrideUser: z.boolean().optional(),
      login: z.object({ user: z.string(), password: z.string() }).optional(),
    })
    .optional(),
  /** 0 is unlimited. */
  concurrency: z.int().min(0).default(4),
  /** `none` applies to tasks that set no `cache` of their own. */
  cache: z.enum(['checksum', 'modify-date', 'none']).optional(),
  /** Run the named tasks, and the members of named groups, whatever the cache says. */
  force: z.boolean().optional(),
  /** Start the one named task, or with `up` service, for a debugger. The run lasts for as long as that runs. */
  debug: z.boolean().optional(),
  cacheReadOnly: z.boolean().optional(),
  pull: z.boolean().optional(),
  timeout: z.string().regex(DURATION).optional(),
  args: strings.default([]),
  keepGoing: z.boolean().optional(),
  keepFailed: z.boolean().optional(),
  watch: z.boolean().optional(),
  /** Commands print to a terminal of this size, and not to a pipe. */
  terminal: z.object(terminalSize).optional(),
  /** Somebody will type or pipe with `terminal.write`. Without it, even an interactive task reads end-of-file. */
  hasInput: z.boolean().optional(),
  /** The input is data and not keys, so the task that takes it gets no terminal, which would echo and edit it. */
  isInputPiped: z.boolean().optional(),
  /** Take the named tasks as interactive. */
  interactive: z.boolean().optional(),
  /** Hand the run to a worker on the environment's cluster. Default: do so if its tasks name a `runner`. */
  remote: z.boolean().optional(),
  /** Cancel the run when this connection closes. A remote run goes on instead, and brings its outputs back if not. */
  foreground: z.boolean().optional(),
  /** For a remote run's record. Default: the name of the workspace's folder. */
  project: z.string().optional(),
  /** In place of those above, if the run turns out to be remote. */
  ifRemote: z.object({ foreground: z.boolean(), keepFailed: z.boolean() }).optional(),
});

export const method =
  <Result>() =>
  <Params extends z.ZodType>(params: Params) => ({ params, result: undefined as Result });
export const nothing = z.object({}).default({});
export const byId = z.object({ id: z.string() });
