// A place is somewhere for a task's commands to run: the host, a container or a pod.

import type { Workload } from '../../../schema/reports';
import type { Input, TerminalSize } from '../../../schema/terminal';
import type { Mount } from '../../analysis/keys/fields';
import type { Command, Task } from '../../analysis/resolved';
import type { FileEntry, ScannedEntry } from '../../workspace/scan/snapshot';
import type { Copy } from './copies';
import type { Progress } from './progress';
import type { Spec } from './spec';

export interface Places {
  /** On failure or abort, nothing is left behind. */
  open(spec: PlaceSpec, progress: Progress): Promise<Place>;
}

export interface PlaceSpec extends Spec {
  task: Task;
  /** No two places with one id are open at once, so it may name what is reused between them. */
  id: string;
  /** A sandbox shares nothing with the task's own runs. */
  isSandbox: boolean;
  /** What the runtime may keep once for all places. None lies in another, or holds a file of the task's own. */
  trees: readonly Tree[];
}

/** A large output folder of a dep. */
export interface Tree {
  path: string;
  /** Of the names below `path`, their content and their modes. */
  readonly digest: string;
  /** Each folder comes just before all that is in it. A file may have changed since, so check what is read. */
  items: readonly ScannedEntry[];
}

export interface Place {
  /** The image that it really runs, as `Images.identify` would give it. */
  readonly image?: string;
  /** Absent where the place works on the workspace's own files. */
  readonly files?: PlaceFiles;
  /** The signal only keeps the command from starting. One that has started is ended with `terminate` or `kill`. */
  exec(command: Command, io: CommandIo): Promise<Exit>;
  attach?(request: AttachRequest): Promise<Attachment>;
  /** Asks every process to end, and resolves when they have. The signal ends the waiting. */
  terminate(signal: AbortSignal): Promise<void>;
  /** Absent where `release` does it at once. */
  kill?(): Promise<void>;
  /** In place of `release`, for a lasting sandbox: it goes on without this process. */
  leave?(): void;
  /** Ends all that was started. With `reusable`, the runtime may keep the place warm. Calling it twice is harmless. */
  release(options: { reusable: boolean }): Promise<void>;
}

export interface CommandIo {
  output(data: Uint8Array): void;
  signal: AbortSignal;
  /** Its output is a terminal's. That gives it no input, and only a `keyboard` task can open `/dev/tty`. */
  terminal?: TerminalSize;
  /** Without it, the command reads end-of-file. What one command leaves unread of piped input is the next one's. */
  input?: Input;
  /** Called once it can be typed to and resized. */
  onStart?(controls: Controls): void;
  /** It was to have a terminal, and has pipes. */
  onNoTerminal?(why: string): void;
}

/** Gives one command its terminal and input, for as long as `exec` takes. */
export type Connect = <T>(exec: (io: Pick<CommandIo, 'terminal' | 'input' | 'onStart'>) => Promise<T>) => Promise<T>;

/** They do nothing once the command has ended. */
export interface Controls {
  /** Resolves when the bytes were taken. */
  write(data: Uint8Array): Promise<void>;
  endInput(): void;
  resize(size: TerminalSize): void;
}

export interface Exit {
  code: number;
  outOfMemory?: boolean;
}

export interface PlaceFiles {
  /**
   * Those of the spec's trees that the place shows exactly as their digests say. What a task writes there is seen by no
   * other run. The items of all other trees are among those of `syncIn`.
   */
  readonly shared?: readonly Tree[];
  /** Makes the place hold exactly these items, and the shared trees. */
  syncIn(items: readonly FileEntry[], progress: Progress): Promise<void>;
  /** Lists what the place holds, and brings the files that `request` wants into its staging folder. */
  collect(request: CollectRequest, progress: Progress): Promise<CollectedFile[]>;
  /** Whether a host path is hidden by a mount, so that the place's files say nothing of it. */
  isMounted(hostPath: string): boolean;
  /** After `syncIn`: the means to change single files while commands run, and the mounts that are copies. */
  goLive(): { copy: Copy; mounts: Mount[] };
}

export interface CollectRequest {
  staging: string;
  /** Nothing outside these is wanted. */
  paths: string[];
  wants(hostPath: string, kind: FileEntry['kind']): boolean;
  /** The content that the host has at a path, which spares the transfer of an equal file. */
  hostContent(hostPath: string): string | undefined;
}

export interface CollectedFile extends FileEntry {
  /** Where a file's bytes are, unless the host has them already. */
  staged?: string;
  /** Whether the task is known to have written it, even if with the same content. */
  isWritten?: boolean;
}

export interface AttachRequest {
  /** Empty for the best shell there is. */
  command: string[];
  terminal?: TerminalSize;
  /** A promise asks for a pause until it resolves, because the reader is behind. */
  output(data: Uint8Array): Promise<void> | undefined;
  /** Takes the stderr of a command in a container, if it has no terminal. Default: `output`. */
  errors?: AttachRequest['output'];
}

export interface Attachment extends Controls {
  /** What it runs in, unless that is a sandbox. */
  readonly workload?: Workload;
  readonly exitCode: Promise<number>;
  /** Hangs up, which ends the command. With `kill`, what outlasts that in a container is killed. */
  close(options?: { kill: boolean }): Promise<void>;
}
