// The protocol of lasting sandboxes. A name is unique in its workspace, and a sandbox remembers its environment, so only
// `sandbox.create` looks at the caller's. Paths are relative to the workspace, with forward slashes.

import * as z from 'zod';
import { caller, method, strings, terminalSize } from './requests';
import { DURATION } from './units';

/**
 * As last observed on its engine.
 * - `stopped`: it was ended from outside, or its files went with their pod.
 * - `expired`: its idle time is over, and it is listed only for the changes that were saved from it.
 * - `unknown`: its engine does not answer, which says nothing of the sandbox.
 */
export type SandboxState = 'starting' | 'running' | 'stopped' | 'expired' | 'unknown';

export interface SandboxInfo {
  name: string;
  task: string;
  image: string;
  /** Absent for the default Docker engine. */
  environment?: string;
  state: SandboxState;
  /** Why it is not running, with a next step. */
  problem?: string;
  /** Where commands start. */
  directory: string;
  services: { name: string; state: 'running' | 'stopped' | 'unknown' }[];
  idleMs: number;
  /** ISO times. Each use puts `expiresAt` off. */
  createdAt: string;
  expiresAt: string;
}

export type SandboxFileKind = 'file' | 'executable' | 'link';

/** A file that differs from what the sandbox was given, or from what was last applied. */
export interface SandboxChange {
  path: string;
  /** Absent for a new file. */
  before?: SandboxFileKind;
  /** Absent for a deleted one. */
  after?: SandboxFileKind;
  /** Why `apply` would refuse it, such as an edit in the workspace. */
  conflict?: string;
}

export interface SandboxContent {
  /** `base64` if the bytes are not UTF-8 text. A link's content is its target. */
  encoding: 'utf8' | 'base64';
  content: string;
}

export interface SandboxOutput {
  /** Absent after a timeout. */
  exitCode?: number;
  timedOut: boolean;
  /** Both streams, with secrets masked. Of a long one, the start and the end. */
  output: string;
  omittedBytes: number;
}

export interface SandboxEntry {
  path: string;
  kind: SandboxFileKind | 'folder';
  bytes: number;
}

export const SANDBOX_NAME = /^[a-z0-9][a-z0-9_.-]{0,39}$/i;

const MIB = 2 ** 20;
const named = z.object({ caller, name: z.string() });
const duration = z.string().regex(DURATION);
const bounded = {
  timeout: duration.default('10m'),
  maxBytes: z.int().min(1).max(MIB).default(32_768),
};
/** Files or folders. Default: all. */
const paths = strings.optional();

export const sandboxMethods = {
  /**
   * Brings the task's deps up to date, starts services of the sandbox's own, and answers when it is ready. It sends
   * `request.progress` meanwhile, and leaves nothing if it fails or the connection closes.
   */
  'sandbox.create': method<SandboxInfo & { notes: string[] }>()(
    named.extend({
      task: z.string(),
      /** In place of the task's. A host task needs one. */
      image: z.string().min(1).optional(),
      /** Default: the setting `sandboxIdle`. */
      idle: duration.optional(),
    }),
  ),
  /** Those of all environments. It looks at their engines once. */
  'sandbox.list': method<{ sandboxes: SandboxInfo[] }>()(z.object({ caller })),
  /** Sends `sandboxes.changed` at once and after each change, in place of any earlier watch. */
  'sandbox.watch': method<null>()(z.object({ caller })),
  /** Refuses one with unapplied changes. With `force` they are saved as a patch, the file `saved`. */
  'sandbox.remove': method<{ saved?: string; notes: string[] }>()(named.extend({ force: z.boolean().optional() })),

  /** Opens a stream, as `stream.shell` does. Without a command it is a shell. */
  'sandbox.shell': method<{ id: string; log: string; errorLog?: string }>()(
    named.extend({
      command: strings.default([]),
      terminal: z.object(terminalSize).optional(),
      /** Without a terminal, stderr goes to `errorLog`. Both logs must then be read. */
      separateErrors: z.boolean().optional(),
    }),
  ),
  /** Runs a script in the task's shell. A timeout, or the end of the connection, ends it and what it has started. */
  'sandbox.run': method<SandboxOutput>()(
    named.extend({ script: z.string(), input: z.string().optional(), directory: z.string().optional(), ...bounded }),
  ),
  /**
   * Runs the commands of one of the project's tasks there, with that task's variables and directory, up to the first
   * that fails. Its deps do not run, and the cache plays no part. Default: the sandbox's own task.
   */
  'sandbox.runTask': method<SandboxOutput & { notes: string[] }>()(
    named.extend({ task: z.string().optional(), args: strings.default([]), ...bounded }),
  ),

  // These refuse a path that leads out of the sandbox's project folder, by its text or through a link.
  /** `size` is that of the whole file, and `end` the offset to go on from. Secrets are masked. */
  'sandbox.read': method<SandboxContent & { size: number; end: number; isWhole: boolean }>()(
    named.extend({
      path: z.string(),
      offset: z.int().min(0).default(0),
      maxBytes: z
        .int()
        .min(1)
        .max(8 * MIB)
        .default(MIB / 4),
    }),
  ),
  /** Makes the folders above it. A file that is there keeps its mode, unless `executable` is given. */
  'sandbox.write': method<null>()(
    named.extend({
      path: z.string(),
      content: z.string(),
      encoding: z.enum(['utf8', 'base64']).default('utf8'),
      executable: z.boolean().optional(),
    }),
  ),
  /** What is in a folder, `depth` levels deep, by path. It does not enter a `node_modules` or `.git` below it. */
  'sandbox.files': method<{ entries: SandboxEntry[]; isWhole: boolean }>()(
    named.extend({
      path: z.string().default('.'),
      depth: z.int().min(1).default(1),
      limit: z.int().min(1).max(10_000).default(1000),
    }),
  ),
  /** Lines of text files that match an extended regular expression. It passes over the same folders. */
  'sandbox.search': method<{ matches: { path: string; line: number; text: string }[]; isWhole: boolean }>()(
    named.extend({
      pattern: z.string().min(1),
      path: z.string().default('.'),
      /** Take the pattern as plain text. */
      literal: z.boolean().optional(),
      ignoreCase: z.boolean().optional(),
      /** A glob for the file's name, such as `*.ts`. */
      fileName: z.string().optional(),
      limit: z.int().min(1).max(2000).default(200),
    }),
  ),
  /** A unified diff of text files, plain or git's. It applies whole or not at all. */
  'sandbox.patch': method<{ paths: string[] }>()(named.extend({ patch: z.string() })),

  // Files that git ignores are not changes, unless the sandbox was given them as sources. These do not count as use.
  'sandbox.changes': method<{ changes: SandboxChange[] }>()(named.extend({ paths })),
  /** A patch for `git apply`. A file that is not UTF-8 text is in git's binary form. For an agent, `mask` hides secrets. */
  'sandbox.diff': method<{ changes: SandboxChange[]; diff: string }>()(
    named.extend({ paths, mask: z.boolean().optional() }),
  ),
  /** Both sides of one file. A side on which it does not exist is absent. */
  'sandbox.sides': method<{ before?: SandboxContent; after?: SandboxContent }>()(named.extend({ path: z.string() })),
  /** Writes the changes to the workspace, or none if one has a conflict. The sandbox stays. */
  'sandbox.apply': method<{ applied: SandboxChange[]; notes: string[] }>()(named.extend({ paths })),
};

export interface SandboxEvents {
  'sandboxes.changed': { sandboxes: SandboxInfo[] };
}
