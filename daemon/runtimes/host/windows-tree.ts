import type { ChildProcess } from 'node:child_process';
import { endTrees, type Root, rootOf } from '../../system/windows-processes';
import type { Tree } from './process-tree';

/** The processes of one task on Windows: its commands' shells, and what descends from them. */
export class WindowsTree implements Tree {
  readonly groups = new Set<number>();
  readonly #shells: Root[] = [];

  /** `tell` hears of each shell's start and end. */
  constructor(readonly tell: (shells: Root[]) => void) {}

  add(shell: ChildProcess, startedAt: number): void {
    this.#shells.push(rootOf(shell, startedAt));
    this.tell(this.#shells);
    shell.on('exit', () => this.tell(this.#shells));
  }

  forgetEnded(): void {}

  /** Windows has no signal that asks a process to end, so there is no grace period. */
  end(withStrays: boolean): Promise<void> {
    return endTrees(this.#shells.filter(({ endedAt }) => withStrays || !endedAt));
  }
}
