import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { statusOf } from '../../system/owner';
import { PLACE_VARIABLE } from './messages';

/** The processes of one task: its commands' process groups and, on Linux, those that left them. */
export class ProcessTree {
  readonly groups = new Set<number>();
  readonly #strays = new Map<number, string>();

  constructor(readonly place: string) {}

  /** Reads the whole process table, which is too slow to do after every task. */
  findStrays(): void {
    if (process.platform !== 'linux') return;
    const table = processTable();
    const members = new Set(
      table.filter(({ pid, group }) => this.groups.has(group) || this.#isMarked(pid)).map(({ pid }) => pid),
    );
    for (const member of members) for (const { pid, parent } of table) if (parent === member) members.add(pid);
    for (const { pid, group, startedAt } of table)
      if (members.has(pid) && !this.groups.has(group)) this.#strays.set(pid, startedAt);
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    for (const group of this.groups) {
      // Windows has no signals and no groups; its tool ends a tree by force.
      if (process.platform === 'win32')
        spawnSync('taskkill', ['/pid', String(group), '/T', '/F'], { windowsHide: true });
      else send(-group, signal);
    }
    for (const pid of this.#liveStrays()) send(pid, signal);
  }

  /** The number of a group that has ended may become a stranger's. */
  forgetEnded(): void {
    for (const group of this.groups)
      if (!send(process.platform === 'win32' ? group : -group, 0)) this.groups.delete(group);
  }

  get isAlive(): boolean {
    this.forgetEnded();
    if (this.#liveStrays().length) return true;
    // Where nothing reaps orphans, as in many CI containers, a group of zombies still answers.
    return (
      this.groups.size > 0 &&
      (process.platform !== 'linux' || processTable().some(({ group }) => this.groups.has(group)))
    );
  }

  #liveStrays(): number[] {
    const isSame = ([pid, startedAt]: [number, string]) => {
      const status = statusOf(pid);
      return status?.isRunning && status.startedAt === startedAt;
    };
    return [...this.#strays].filter(isSame).map(([pid]) => pid);
  }

  #isMarked(pid: number): boolean {
    try {
      return fs.readFileSync(`/proc/${pid}/environ`, 'latin1').includes(`${PLACE_VARIABLE}=${this.place}\0`);
    } catch {
      return false;
    }
  }
}

function processTable() {
  return fs.readdirSync('/proc').flatMap((name) => {
    const status = /^\d+$/.test(name) ? statusOf(Number(name)) : undefined;
    return status?.isRunning ? [{ pid: Number(name), ...status }] : [];
  });
}

function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
