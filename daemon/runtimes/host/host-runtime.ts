import { type ChildProcess, fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { durationMs } from '../../../schema/units';
import { layered } from '../../../schema/variable-names';
import type { Command } from '../../analysis/resolved';
import type { Attachment, AttachRequest, CommandIo, Controls, Exit, Place } from '../../engine/runtime/places';
import type { Host, RuntimeContext } from '../../engine/runtime/runtime';
import { TaskEnd } from '../../engine/runtime/task-end';
import { deferred, ignore } from '../../system/async';
import { AS_PLAIN_NODE } from '../../system/electron';
import { type Owner, ownerOf } from '../../system/owner';
import { DEFAULT_HOST_SHELL, dialectOf, QUOTE } from '../../system/quote';
import { endTrees, type Root } from '../../system/windows-processes';
import type { HostSpec } from './host-service';
import { HostServices } from './host-services';
import type { FromSpawner, ToSpawner } from './messages';
import { placeSecretFiles, removeMade } from './secret-files';

/** What makes a list of quoted words a command. */
const RUN = { posix: 'exec ', powershell: '& ', cmd: '' };

/** Runs commands on this machine, through the spawner process. */
export class HostRuntime implements Host {
  readonly kind = 'host';
  readonly id = 'host';
  readonly services: HostServices;
  readonly workloads: HostServices;
  #spawner: Spawner | undefined;

  constructor(
    readonly context: RuntimeContext,
    readonly spawnerScript: string,
  ) {
    this.services = new HostServices({ isDaemon: context.isDaemon, open: (spec) => this.open(spec) });
    this.workloads = this.services;
  }

  async open(spec: HostSpec): Promise<HostPlace> {
    return new HostPlace(this.prepare(), spec, placeSecretFiles(spec), () =>
      durationMs(this.context.settings().stopGrace),
    );
  }

  /** Starts the spawner ahead of the first command. */
  prepare(): Spawner {
    if (!this.#spawner || this.#spawner.isGone)
      this.#spawner = new Spawner(this.spawnerScript, this.context.runtimeFolder);
    return this.#spawner;
  }

  supervisor(): Owner {
    return this.prepare().owner;
  }

  close(): void {
    this.#spawner?.close();
  }
}

class Spawner {
  isGone = false;
  readonly owner: Owner;
  /** By command id or place name. They hear `undefined` if the spawner dies. */
  readonly listeners = new Map<number | string, (message: FromSpawner | undefined) => void>();
  readonly #child: ChildProcess;
  #count = 0;

  constructor(script: string, runtimeFolder: string) {
    // Detached, so that Ctrl-C in the terminal reaches the engine alone, which then stops things in order.
    this.#child = fork(script, [runtimeFolder], {
      detached: true,
      serialization: 'advanced',
      // A small heap is quick to fork.
      execArgv: ['--max-semi-space-size=1'],
      env: { ...AS_PLAIN_NODE, SystemRoot: process.env.SystemRoot, PATH: process.env.PATH },
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    this.owner = ownerOf(this.#child.pid ?? 0);
    this.#child.on('message', (message: FromSpawner) =>
      this.listeners.get('id' in message ? message.id : message.place)?.(message),
    );
    const onGone = () => {
      if (this.isGone) return;
      this.isGone = true;
      for (const listener of this.listeners.values()) listener(undefined);
    };
    this.#child.on('exit', onGone).on('error', onGone);
  }

  nextId(): number {
    return this.#count++;
  }

  send(message: ToSpawner): void {
    // Whoever stopped the daemon may have stopped this one too.
    if (process.platform !== 'win32') this.#child.kill('SIGCONT');
    this.#child.send(message, () => {});
  }

  close(): void {
    if (this.#child.connected) this.#child.disconnect();
    this.#child.unref();
  }
}

class HostPlace implements Place {
  readonly #name = randomUUID();

  readonly #stopped = deferred();
  readonly #ids: number[] = [];
  #isStopping = false;
  #shells: Root[] = [];

  constructor(
    readonly spawner: Spawner,
    readonly spec: HostSpec,
    /** What to remove when it ends, in order. */
    readonly made: string[],
    readonly graceMs: () => number,
  ) {
    spawner.listeners.set(this.#name, (message) => {
      if (message?.type === 'shells') this.#shells = message.roots;
      else if (message) this.#stopped.resolve();
      else void this.#endOrphans();
    });
  }

  async exec({ script, directory }: Command, io: Omit<CommandIo, 'signal'>): Promise<Exit> {
    const { output, terminal, input } = io;
    const writes: (() => void)[] = [];
    const { spawner, spec } = this;
    const id = spawner.nextId();
    this.#ids.push(id);
    const lost = new TaskEnd('unknown', 'the process that starts commands ended unexpectedly');
    if (spawner.isGone) throw lost;
    const exit = new Promise<Exit>((resolve, reject) => {
      spawner.listeners.set(id, (message) => {
        if (!message) reject(lost);
        else if (message.type === 'output') output(message.data);
        else if (message.type === 'taken') writes.shift()?.();
        else if (message.type === 'no-terminal') io.onNoTerminal?.(message.why);
        else if (message.type === 'exit') resolve({ code: message.code });
        else if (message.type === 'error') reject(new TaskEnd('failed', message.message));
      });
    });
    spawner.send({
      type: 'spawn',
      place: this.#name,
      id,
      shell: spec.task.shell ?? DEFAULT_HOST_SHELL,
      script,
      cwd: directory,
      env: layered(spec.env, spec.secrets.env),
      terminal,
      input,
      made: this.made,
    });
    const ended = exit.then(ignore, ignore);
    io.onStart?.({
      write(data) {
        spawner.send({ type: 'input', id, data });
        return Promise.race([new Promise<void>((taken) => writes.push(taken)), ended]);
      },
      endInput: () => spawner.send({ type: 'end-input', id }),
      resize: (size) => spawner.send({ type: 'resize', id, size }),
    });
    return exit;
  }

  /** The user's own shell, or a command, in the task's folder and with its variables. */
  async attach({ command, terminal, output }: AttachRequest): Promise<Attachment> {
    const { task, env } = this.spec;
    const words = command.length ? command : [env.SHELL ?? DEFAULT_HOST_SHELL];
    const dialect = dialectOf(task.shell ?? DEFAULT_HOST_SHELL);
    const script = RUN[dialect] + words.map(QUOTE[dialect]).join(' ');
    const started = deferred<Controls>();
    const exit = this.exec(
      { script, directory: task.directory },
      { output, terminal, input: 'keyboard', onStart: started.resolve },
    );
    return {
      ...(await Promise.race([started.promise, exit.then(() => started.promise)])),
      exitCode: exit.then(({ code }) => code),
      // An interactive shell ignores SIGTERM, and has nothing to save.
      close: () => this.kill(),
    };
  }

  terminate(): Promise<void> {
    return this.#stop(this.graceMs(), true);
  }

  kill(): Promise<void> {
    return this.#stop(0, true);
  }

  async release(): Promise<void> {
    await (this.#isStopping ? this.#stopped.promise : this.#stop(this.graceMs(), false));
    removeMade(this.made.splice(0));
    for (const key of [this.#name, ...this.#ids]) this.spawner.listeners.delete(key);
  }

  async #endOrphans(): Promise<void> {
    await endTrees(this.#shells.map((root) => ({ ...root, endedAt: root.endedAt ?? Date.now() })));
    this.#stopped.resolve();
  }

  #stop(graceMs: number, thorough: boolean): Promise<void> {
    this.#isStopping = true;
    this.spawner.send({ type: 'stop', place: this.#name, graceMs, thorough });
    return this.#stopped.promise;
  }
}
