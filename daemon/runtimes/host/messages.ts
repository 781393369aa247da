// What the engine and its spawner process say to each other.

export type ToSpawner =
  | {
      type: 'spawn';
      place: string;
      id: number;
      shell: string;
      script: string;
      cwd: string;
      env: Record<string, string>;
      /** Files to remove if the engine dies. */
      made: string[];
    }
  /** Ends every process of the place: SIGTERM, then SIGKILL after the grace period. */
  | { type: 'stop'; place: string; graceMs: number; thorough: boolean };

export type FromSpawner =
  | { type: 'output'; id: number; data: Uint8Array }
  | { type: 'exit'; id: number; code: number }
  | { type: 'error'; id: number; message: string }
  | { type: 'stopped'; place: string };

/** Marks a task's processes, so that one that left its process group can still be found. */
export const PLACE_VARIABLE = 'SWAGE_PLACE';
