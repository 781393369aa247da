import type { Caller } from '../../schema/protocol';
import type { Status, TaskStatus } from '../../schema/status';

/** What the engine knows of a project's tasks. The language server itself runs nothing. */
export interface Live {
  /** From the events received so far; it never waits. */
  statusOf(rootFile: string, task: string): TaskStatus | undefined;
  /** As the editor's own view has it. Undefined while no editor observes the services. */
  serviceStatusOf(rootFile: string, service: string): Status | undefined;
  /** Waits for the daemon to look at the disk. */
  freshStatusOf(rootFile: string, task: string): Promise<TaskStatus | undefined>;
  /** An editor that asks the daemon for statuses itself says how, so that the lenses show the same ones. */
  setCaller(caller: Caller): void;
  onChange(listener: () => void): void;
  /** For editors that have no commands of their own for it. */
  start(rootFile: string, task: string, options: { watch: boolean }): Promise<void>;
  stop(rootFile: string, task: string): Promise<void>;
}
