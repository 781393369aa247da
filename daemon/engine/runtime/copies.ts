// A container that cannot mount the workspace holds copies. A runtime only writes to them: `engine/sync` decides what and when.

import type { Mount } from '../../analysis/keys/fields';
import type { SyncRule } from '../../analysis/resolved';
import type { FileEntry } from '../../workspace/scan/snapshot';

/** The copies that one running task or service holds. */
export interface Copies {
  /** Aborts when it has stopped. */
  readonly ended: AbortSignal;
  /** Those of its mounts that are copies. */
  readonly mounts: Mount[];
  /** The copies that there are now: of its own files, or of what one of a release's rules names. */
  current(rule?: SyncRule): Copy[];
  /** Told when there may be a new one. */
  onChange?(listener: () => void, signal: AbortSignal): void;
  /** Resolves at once, unless a lost pod's successor is on its way. Rejects if that cannot start. */
  untilReachable?(signal: AbortSignal): Promise<void>;
  /** Starts a service's program again, with the same files and address. Its driver's `untilReady` then follows that. */
  restart?(signal: AbortSignal): Promise<void>;
}

/** One container's files, or a volume that several share. All paths are the container's. */
export interface Copy {
  /** What it is known to have been given. The runtime fills it at the start, and the engine keeps it current. */
  readonly held: Map<string, FileEntry>;
  /**
   * Each file appears whole, and nothing that is not named is touched. Returns the paths that it has left alone,
   * because the host no longer has the content that was asked for. After a failure, any of the changes may be made.
   */
  apply(changes: CopyChanges, signal: AbortSignal): Promise<string[]>;
}

export interface CopyChanges {
  put: Map<string, FileEntry>;
  /** A folder stays if the program has left something in it. */
  remove: string[];
}
