import os from 'node:os';
import path from 'node:path';
import type { Caller } from '../../schema/protocol';
import type { Explanation } from '../../schema/reports';
import { addressOf } from '../client/address';
import { connect } from '../client/connect';
import type { Connection } from '../client/connection';
import { Tracker } from '../client/tracker';
import type { Live, TaskStatus } from '../language/live';
import { ignore } from '../system/async';

const REFRESH_DELAY_MS = 100;

/** The language server's view of the engine. It is a client of each project's daemon like any other. */
export class LiveState implements Live {
  readonly #byWorkspace = new Map<string, { tracker: Tracker; connection: Promise<Connection> }>();
  #listener: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly env: NodeJS.ProcessEnv,
    readonly daemonScript: string,
  ) {}

  statusOf(rootFile: string, task: string): TaskStatus {
    const { tracker } = this.#daemonOf(rootFile);
    return { latest: tracker.latest(task)?.task, isWatched: tracker.isWatched(task) };
  }

  async explain(rootFile: string, task: string): Promise<Explanation | undefined> {
    const connection = await this.#daemonOf(rootFile).connection;
    const { tasks } = await connection.call('project.explain', {
      caller: { ...this.#caller(rootFile), passive: true },
      names: [task],
      tolerant: true,
    });
    return tasks.find(({ name }) => name === task);
  }

  onChange(listener: () => void): void {
    this.#listener = listener;
  }

  async start(rootFile: string, task: string, { watch }: { watch: boolean }): Promise<void> {
    await (await this.#daemonOf(rootFile).connection).call('run.start', {
      caller: this.#caller(rootFile),
      names: [task],
      watch,
    });
  }

  async stop(rootFile: string, task: string): Promise<void> {
    await (await this.#daemonOf(rootFile).connection).call('run.cancel', { task });
  }

  #caller(file: string): Caller {
    return { file, env: { ...this.env }, home: os.homedir(), set: {} };
  }

  #daemonOf(rootFile: string) {
    const workspace = path.dirname(rootFile);
    let daemon = this.#byWorkspace.get(workspace);
    if (!daemon) {
      const tracker = new Tracker(() => this.#changed());
      const connection = connect(addressOf(workspace, this.env), this.daemonScript).then(async (opened) => {
        await tracker.follow(opened);
        return opened;
      });
      // The next request connects again.
      void connection.then(({ closed }) => closed, ignore).then(() => this.#byWorkspace.delete(workspace));
      daemon = { tracker, connection };
      this.#byWorkspace.set(workspace, daemon);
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
