import { type Connected, isFailure, type Phase, type RunRecord } from '../../../schema/reports';
import type { Status } from '../../../schema/status';

export interface Thing extends Connected, Pick<Status, 'name' | 'tone' | 'text'> {
  kind: 'task' | 'service';
  log?: string;
  error?: string;
}

/** The services of a run or a watch and its tasks with an input, as its updates tell of them. */
export class LongRunning {
  readonly #things = new Map<string, Thing>();
  readonly #targets = new Set<string>();
  /** The latest phase of each task that is no thing. */
  readonly #others = new Map<string, Phase>();

  /** `staysForServices` is for a watch of services, which no task keeps going. */
  constructor(readonly staysForServices: boolean) {}

  get all(): Thing[] {
    return [...this.#things.values()];
  }

  /** Stands for the other tasks. */
  get rest(): Pick<Status, 'name' | 'tone' | 'text'> {
    const phases = [...this.#others.values()];
    const name = 'other output';
    if (phases.includes('running')) return { name, tone: 'running', text: 'running' };
    return phases.some(isFailure) ? { name, tone: 'bad', text: 'failed' } : { name, tone: 'idle', text: '' };
  }

  /** A database that one server needs is not worth a list, but is in one. */
  get areSeveral(): boolean {
    const watched = this.all.filter(
      ({ kind, name, input }) => input === 'open' || (kind === 'service' && this.#targets.has(name)),
    );
    return watched.length > 1 && (this.staysForServices || watched.some(({ kind }) => kind === 'task'));
  }

  update({ tasks, services, targets }: RunRecord): void {
    for (const name of this.staysForServices ? targets : []) {
      this.#targets.add(name);
      // A service has no record while it waits for its deps and needs.
      if (!this.#things.has(`service ${name}`)) this.#note({ kind: 'service', name, tone: 'waiting', text: 'waiting' });
    }
    for (const { name, phase, activity, ...rest } of services) {
      const tone = ({ starting: 'running', ready: 'good', stopped: 'idle', failed: 'bad' } as const)[phase];
      this.#note({ ...rest, kind: 'service', name, tone, text: activity ?? phase });
    }
    for (const { name, phase, activity, log, terminal, input, error } of tasks) {
      if (!input && !this.#things.has(`task ${name}`)) {
        this.#others.set(name, phase);
        continue;
      }
      this.#others.delete(name);
      const tone = isFailure(phase)
        ? 'bad'
        : phase === 'running'
          ? 'running'
          : phase === 'pending' || phase === 'starting'
            ? 'waiting'
            : 'idle';
      this.#note({
        kind: 'task',
        name,
        tone,
        text: activity ?? (phase === 'aborted' ? 'stopped' : phase),
        log,
        terminal,
        input,
        error,
      });
    }
  }

  /** A later round tells nothing of the log of what it did not start. */
  #note(thing: Thing): void {
    const key = `${thing.kind} ${thing.name}`;
    const { log, terminal, input } = thing.log ? thing : (this.#things.get(key) ?? thing);
    this.#things.set(key, { ...thing, log, terminal, input });
  }
}
