import type { ChildProcess } from 'node:child_process';
import fs from 'node:fs';
import { sleep } from '../../system/async';
import { statusOf } from '../../system/owner';
import { PLACE_VARIABLE } from './messages';

const POLL_MS = 20;

/** The processes of one task. */
export interface Tree {
  /** The process groups to kill if the spawner dies. */
  readonly groups: Set<number>;
  add(shell: ChildProcess, startedAt: number): void;
  forgetEnded(): void;
  /** Asks them to end, and kills them once `hasTime` says no. Without `withStrays`, a daemon that one began lives on. */
  end(withStrays: boolean, hasTime: () => boolean): Promise<void>;
}

/** The processes of one task: its commands' process groups and, on Linux, those that left them. */
export class ProcessTree implements Tree {
  readonly groups = new Set<number>();
  readonly #strays = new Map<number, string>();

  constructor(readonly place: string) {}

  add({ pid }: ChildProcess): void {
    if (pid) this.groups.add(pid);
  }

  async end(withStrays: boolean, hasTime: () => boolean): Promise<void> {
    if (withStrays) this.#findStrays();
    if (!this.#isAlive) return;
    this.#signal('SIGTERM');
    while (this.#isAlive && hasTime()) await sleep(POLL_MS);
    this.#findStrays();
    this.#signal('SIGKILL');
    for (let polls = 0; this.#isAlive && polls < 100; polls++) await sleep(POLL_MS);
  }

  /** Reads the whole process table, which is too slow to do after every task. */
  #findStrays(): void {
    if (process.platform !== 'linux') return;
    const table = processTable();
    const members = new Set(
      table.filter(({ pid, group }) => this.groups.has(group) || this.#isMarked(pid)).map(({ pid }) => pid),
    );
    for (const member of members) for (const { pid, parent } of table) if (parent === member) members.add(pid);
    for (const { pid, group, startedAt } of table)
      if (members.has(pid) && !this.groups.has(group)) this.#strays.set(pid, startedAt);
  }

  #signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    for (const group of this.groups) send(-group, signal);
    for (const pid of this.#liveStrays()) send(pid, signal);
  }

  /** The number of a group that has ended may become a stranger's. */
  forgetEnded(): void {
    for (const group of this.groups) if (!send(-group, 0)) this.groups.delete(group);
  }

  get #isAlive(): boolean {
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
