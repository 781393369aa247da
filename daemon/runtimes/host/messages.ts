// What the engine and its spawner process say to each other.

import type { Input, TerminalSize } from '../../../schema/terminal';
import type { Root } from '../../system/windows-processes';

export interface ShellRequest {
  shell: string;
  script: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
  terminal?: TerminalSize;
  input?: Input;
}

export type ToSpawner =
  | (ShellRequest & {
      type: 'spawn';
      place: string;
      id: number;
      /** Files to remove if the engine dies. */
      made: string[];
    })
  /** It is answered with `taken`. */
  | { type: 'input'; id: number; data: Uint8Array }
  | { type: 'end-input'; id: number }
  | { type: 'resize'; id: number; size: TerminalSize }
  /** Ends every process of the place: SIGTERM, then SIGKILL after the grace period. */
  | { type: 'stop'; place: string; graceMs: number; thorough: boolean };

export type FromSpawner =
  | { type: 'output'; id: number; data: Uint8Array }
  | { type: 'taken'; id: number }
  | { type: 'no-terminal'; id: number; why: string }
  | { type: 'exit'; id: number; code: number }
  | { type: 'error'; id: number; message: string }
  /** On Windows, where they die with the spawner and their children do not. */
  | { type: 'shells'; place: string; roots: Root[] }
  | { type: 'stopped'; place: string };

/** Marks a task's processes, so that one that left its process group can still be found. */
export const PLACE_VARIABLE = 'SWAGE_PLACE';
