import os from 'node:os';
import path from 'node:path';
import type { Caller } from '../../schema/protocol';
import type { Status, TaskStatus } from '../../schema/status';
import { addressOf } from '../client/address';
import { connect } from '../client/connect';
import type { Connection } from '../client/connection';
import { Tracker } from '../client/tracker';
import type { Live } from '../language/live';
import { ignore } from '../system/async';

const REFRESH_DELAY_MS = 100;

/** The language server's view of the engine. It is a client of each project's daemon like any other. */
export class LiveState implements Live {
  readonly #callers = new Map<string, Caller>();
  readonly #byRootFile = new Map<string, { tracker: Tracker; connection: Promise<Connection> }>();
  #listener: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly env: NodeJS.ProcessEnv,
    readonly daemonScript: string,
  ) {}

  statusOf(rootFile: string, task: string): TaskStatus | undefined {
    return this.#daemonOf(rootFile).tracker.tasks.get(task);
  }

  serviceStatusOf(rootFile: string, service: string): Status | undefined {
    return this.#daemonOf(rootFile).tracker.services.get(service);
  }

  async freshStatusOf(rootFile: string, task: string): Promise<TaskStatus | undefined> {
    const connection = await this.#daemonOf(rootFile).connection;
    const { tasks } = await connection.call('tasks.status', { caller: this.#caller(rootFile) });
    return tasks.find(({ name }) => name === task);
  }

  setCaller(caller: Caller): void {
    this.#callers.set(caller.file, caller);
    void this.#byRootFile
      .get(caller.file)
      ?.connection.then((opened) => opened.call('tasks.watch', { caller }))
      .catch(ignore);
  }

  onChange(listener: () => void): void {
    this.#listener = listener;
  }

  async start(rootFile: string, task: string, { watch }: { watch: boolean }): Promise<void> {
    await (await this.#daemonOf(rootFile).connection).call('run.start', {
      caller: { ...this.#caller(rootFile), passive: false },
      names: [task],
      watch,
    });
  }

  async stop(rootFile: string, task: string): Promise<void> {
    await (await this.#daemonOf(rootFile).connection).call('run.cancel', { task, alone: true });
  }

  #caller(file: string): Caller {
    return this.#callers.get(file) ?? { file, env: { ...this.env }, home: os.homedir(), set: {}, passive: true };
  }

  #daemonOf(rootFile: string) {
    const workspace = path.dirname(rootFile);
    let daemon = this.#byRootFile.get(rootFile);
    if (!daemon) {
      const tracker = new Tracker(() => this.#changed());
      const connection = connect(addressOf(workspace, this.env), this.daemonScript).then(async (opened) => {
        await tracker.follow(opened);
        await opened.call('tasks.watch', { caller: this.#caller(rootFile) });
        await opened.call('services.watch', { caller: { ...this.#caller(rootFile), passive: true }, mirror: true });
        return opened;
      });
      // The next request connects again.
      void connection.then(({ closed }) => closed, ignore).then(() => this.#byRootFile.delete(rootFile));
      daemon = { tracker, connection };
      this.#byRootFile.set(rootFile, daemon);
    }
    return daemon;
  }

  #changed(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#listener?.();
    }, REFRESH_DELAY_MS);
  }
}
