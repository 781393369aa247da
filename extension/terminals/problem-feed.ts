import { coloured, printable } from '../../daemon/client/text/style';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../schema/reports';

const MOST_KEPT_OF_A_LOG = 256 * 1024;

/** The lines by which a background problem matcher knows that a round begins, and that it has ended. */
export interface RoundWords {
  begins(): string;
  ends(): string;
}

export const SWAGE_WORDS: RoundWords = { begins: () => 'swage: round started', ends: () => 'swage: round ended' };

const clock = () => new Date().toTimeString().slice(0, 8);
/** The only ones that `$tsc-watch` knows. */
export const TSC_WORDS: RoundWords = {
  begins: () => `[${clock()}] File change detected. Starting incremental compilation...`,
  ends: () => `[${clock()}] Compilation complete. Watching for file changes.`,
};

/**
 * A problem matcher drops, at the end of a round, every problem that the round did not print. But a round runs only
 * what an edit affects, so this prints again what the other tasks last said.
 */
export class ProblemFeed {
  readonly #latest = new Map<string, { record: TaskRecord; log?: string; text: string; round: string }>();
  #round = '';
  #isOpen = false;

  constructor(
    readonly words: RoundWords,
    readonly say: (text: string) => void,
  ) {}

  /** Whether the last result of any task is a failure. */
  get hasFailure(): boolean {
    return [...this.#latest.values()].some(({ record }) => isFailure(record.phase));
  }

  /** Before the update's output is printed. */
  update({ id, tasks }: RunRecord): void {
    if (id > this.#round) {
      // A matcher ignores a beginning until it has seen an end.
      if (this.#isOpen) this.say(coloured('dim', this.words.ends()));
      this.say(coloured('dim', this.words.begins()));
      [this.#round, this.#isOpen] = [id, true];
    }
    for (const record of tasks) {
      const [log, known] = [record.log ?? record.cachedLog?.id, this.#latest.get(record.name)];
      if (record.phase === 'canceled' || !(log || hasEnded(record.phase)) || id < (known?.round ?? '')) continue;
      if (known && known.log === log) known.record = record;
      else this.#latest.set(record.name, { record, log, text: '', round: id });
    }
  }

  printed(task: string, log: string, text: string): void {
    const latest = this.#latest.get(task);
    if (latest?.log === log && latest.text.length < MOST_KEPT_OF_A_LOG) latest.text += text;
  }

  /** When no round is at work. */
  settle(): void {
    if (!this.#isOpen) return;
    for (const [name, { text, round }] of this.#latest)
      if (text && round !== this.#round)
        this.say(`${coloured('dim', printable(`${name} did not run again. It last printed:`))}\n${text.trimEnd()}`);
    this.say(coloured('dim', this.words.ends()));
    this.#isOpen = false;
  }
}
