import type { Command } from '../../analysis/resolved';
import { abortable, deferred, ignore, orTimeout, withSignals } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import type { Trees } from '../results/plan-files';
import type { CommandIo, Exit, Place } from '../runtime/places';

/** A runtime's place, with the one way to stop what runs in it. */
export class OpenPlace {
  /** Set once it is known to be in good order, so that the runtime may keep it warm. */
  isReusable = false;
  readonly #forced = deferred<false>();

  constructor(
    readonly place: Place,
    readonly graceMs: () => number,
    readonly offered: Trees,
  ) {}

  /** The trees that it has without being sent them. */
  get shared(): Trees {
    return { trees: this.place.files?.shared ?? [], scans: this.offered.scans };
  }

  /** On abort it stops everything in the place, gently first, and then rejects with the signal's reason. */
  async exec(command: Command, io: CommandIo): Promise<Exit> {
    io.signal.throwIfAborted();
    // Followed to its end even after an abort, so that its last words reach the log.
    const running = this.place.exec(command, io);
    try {
      return await abortable(running, io.signal);
    } finally {
      if (io.signal.aborted) await this.#stop(running);
      io.signal.throwIfAborted();
    }
  }

  /** Cuts the grace period of a stop short. */
  forceStop(): void {
    this.#forced.resolve(false);
    this.place.kill?.().catch(ignore);
  }

  release(): Promise<void> {
    return this.place.release({ reusable: this.isReusable });
  }

  async #stop(running: Promise<unknown>): Promise<void> {
    const hasEnded = await withSignals([], (signal) => {
      const ended = Promise.all([this.place.terminate(signal), running.catch(ignore)]).catch(ignore);
      return orTimeout(this.graceMs(), Promise.race([ended, this.#forced.promise]));
    });
    if (!hasEnded) await this.place.kill?.().catch(logFailure('killing a task'));
  }
}
