// What the engine asks of a runtime for a lasting sandbox.

import type { SandboxEntry } from '../../../schema/sandboxes';
import type { Attachment, AttachRequest, CollectedFile, CollectRequest, Places } from './places';
import type { Services } from './services';

/**
 * All that one sandbox has on an engine. To the workspace it is like another checkout, so no sweep, `down` or `ps` sees
 * it. Nothing of it belongs to a process, and nothing of this machine's disk is mounted in it.
 */
export interface SandboxSite {
  readonly places: Places;
  readonly services: Pick<Services, 'find'>;
  /** Once, when its place and services have been left to themselves. The engine ends them all after this time. */
  keep(ms: number): Promise<void>;
  /** Puts that end off until this long from now. */
  renew(ms: number): Promise<void>;
  look(): Promise<SandboxSighting>;
  /** Told when another look may show something else. */
  watch(onChange: () => void, signal: AbortSignal): void;
  attach(request: AttachRequest): Promise<Attachment>;
  readonly files: SandboxFiles;
  /** Calling it twice is harmless. */
  remove(): Promise<void>;
  /** Ends this process's connections to it. */
  close(): void;
}

export interface SandboxSighting {
  isRunning: boolean;
  /** They may outlast its processes. */
  hasFiles: boolean;
  /** The names of those that run. */
  services: string[];
}

export interface SandboxCollectRequest extends Omit<CollectRequest, 'paths'> {
  /** Host paths that are not to be listed. */
  passedOver: string[];
  /** By container path: a stamp, and the content that goes with it. It is kept current. */
  ledger: Map<string, [stamp: string, content: string]>;
}

export interface SandboxEdit {
  path: string;
  /** Without it, the file is deleted. */
  content?: Buffer;
  executable?: boolean;
  /** The SHA-256 that the file must still have. An empty text means that there must be none. */
  expected?: string;
}

export interface SandboxSearch {
  pattern: string;
  path: string;
  literal?: boolean;
  ignoreCase?: boolean;
  fileName?: string;
  limit: number;
  /** In characters. The rest of a line is left out. */
  longestLine: number;
}

/** The copy of the workspace. A `path` is relative to it and has no `..`. One that leads out through a link is refused. */
export interface SandboxFiles {
  collect(request: SandboxCollectRequest, signal: AbortSignal): Promise<CollectedFile[]>;
  /** Undefined if there is no such file. */
  read(
    path: string,
    range: { offset: number; bytes: number },
    signal: AbortSignal,
  ): Promise<{ data: Buffer; size: number; executable: boolean } | undefined>;
  /** All of them, or none. */
  edit(edits: SandboxEdit[], signal: AbortSignal): Promise<void>;
  list(request: { path: string; depth: number; limit: number }, signal: AbortSignal): Promise<SandboxEntry[]>;
  search(request: SandboxSearch, signal: AbortSignal): Promise<{ path: string; line: number; text: string }[]>;
}
