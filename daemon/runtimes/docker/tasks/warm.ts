import { durationMs } from '../../../../schema/units';
import { ignore, withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import type { Client } from '../client/client';
import { NOT_IN_USE } from '../container-spec';
import type { TaskContainer } from './task-container';

/** A run's next task opens its place sooner than this, and a start would take processor time from it. */
const LULL_MS = 200;
const MOST_WARM = 4;
const KILL_MS = 5000;

type Start = (signal: AbortSignal) => Promise<TaskContainer>;

interface Warm {
  started: Promise<TaskContainer | undefined>;
  timer: NodeJS.Timeout;
}

/**
 * Starts containers ahead for the tasks that ran last. None is used twice, so a warm one is as fresh as any, and the
 * used one is removed while the run goes on.
 */
export class WarmContainers {
  /** By place id, the latest last. */
  readonly #planned = new Map<string, Start>();
  readonly #warm = new Map<string, Warm>();
  readonly #removals = new Set<Promise<void>>();
  #busy = 0;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(readonly client: Client) {}

  get isOn(): boolean {
    const { context } = this.client;
    return context.isDaemon && context.settings().warmPods && !this.#isClosed;
  }

  /** Nothing is started until the function that it returns is called. */
  pause(): () => void {
    this.#busy++;
    return () => {
      this.#busy--;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => void this.#startPlanned(), LULL_MS).unref();
    };
  }

  /** `start` must give the container a name that ends in `NOT_IN_USE`. */
  plan(id: string, start: Start): void {
    this.#planned.set(id, start);
    for (const oldest of [...this.#planned.keys()].slice(0, -MOST_WARM)) this.#planned.delete(oldest);
  }

  /** The caller either wakes it or discards it. */
  async take(id: string): Promise<TaskContainer | undefined> {
    const warm = this.#warm.get(id);
    this.#planned.delete(id);
    this.#warm.delete(id);
    clearTimeout(warm?.timer);
    return warm?.started;
  }

  /** False if it has been stopped or removed meanwhile. */
  async wake({ container, options, commands, tools }: TaskContainer): Promise<boolean> {
    const renaming = container.rename({ name: options.name?.replace(NOT_IN_USE, '') });
    const [info] = (await Promise.all([container.inspect(), renaming]).catch(ignore)) ?? [];
    return info?.State.Status === 'running' && commands.isPrepared && tools.isRunning;
  }

  /** Resolves once nothing runs in it any more. */
  async retire(used: TaskContainer): Promise<void> {
    const { container, options, tools } = used;
    try {
      await container.rename({ name: options.name?.replace(NOT_IN_USE, '') + NOT_IN_USE });
      await withSignals([KILL_MS], (signal) => tools.killAll(signal));
    } catch {
      return used.remove();
    }
    this.discard(used);
  }

  discard(unwanted: TaskContainer | Promise<TaskContainer | undefined>): void {
    const removal: Promise<void> = Promise.resolve(unwanted)
      .then((each) => each?.remove())
      .catch(logFailure('removing a container'))
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }

  async dropAll(): Promise<void> {
    this.#planned.clear();
    for (const id of this.#warm.keys()) this.discard(this.take(id));
    await Promise.all(this.#removals);
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.dropAll();
  }

  async #startPlanned(): Promise<void> {
    while (!this.#busy && this.isOn) {
      const [id, start] = [...this.#planned].at(-1) ?? [];
      if (!id || !start) return;
      this.#planned.delete(id);
      const idleMs = durationMs(this.client.context.settings().warmPodIdle);
      const started = withSignals([idleMs], start).catch(logFailure('starting a warm container'));
      this.#warm.set(id, { started, timer: setTimeout(() => this.discard(this.take(id)), idleMs).unref() });
      for (const oldest of [...this.#warm.keys()].slice(0, -MOST_WARM)) this.discard(this.take(oldest));
      await started;
    }
  }
}
