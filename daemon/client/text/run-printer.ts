import {
  type Connected,
  hasEnded,
  isFailure,
  type RunRecord,
  type ServiceRecord,
  type TaskRecord,
} from '../../../schema/reports';
import type { Connection } from '../connection';
import { readLog } from '../follow';
import { asLines } from '../terminal/lines';
import { prefixLines } from './prefix';
import { type Colour, printable, type Style } from './style';
import { summaryOf } from './summary';

const NAME_COLOURS: Colour[] = ['cyan', 'magenta', 'blue', 'yellow', 'green'];
const WIDEST_PREFIX = 24;
const SUMMARY_WAIT_MS = 500;
/** A short log is about a screenful. */
export const MOST_REPLAYED_BYTES = { none: 0, short: 2048, all: Number.POSITIVE_INFINITY };

export type Logged = Connected & { name: string; log: string };

interface PrinterOptions {
  /** Whole lines of a task or service. The next are read when it resolves. */
  output(lines: Buffer, name: string, log: string): Promise<void> | void;
  /** The rows of a terminal's log that are not lines yet, each behind its prefix, in place of the earlier ones. */
  onUnfinished?(log: string, rows: string[]): void;
  /**
   * Offers a log that is best shown as it is, since it waits for input or nothing else is left to print. Whoever
   * takes it reads it, and resolves at its end.
   */
  takeWhole?(record: Logged): Promise<void> | undefined;
  /** Called once for a running terminal whose lines go behind a prefix of this width. */
  onPrefixed?(record: Logged, width: number): void;
  say(text: string): void;
  onEnd(run: RunRecord): void;
  style: Style;
  /** For the names before lines; without it, lines are left bare. */
  prefixStyle?: Style;
  /** Leave the colours out of terminals' logs. */
  isPlain?: boolean;
  /** Print each task's log when the task has ended. */
  isGrouped?: boolean;
  /** With `isGrouped`: calls `print` for a task's log, and may put something around it. */
  around?(task: TaskRecord, print: () => Promise<void>): Promise<void>;
  /** Print a line for each activity, such as an image pull. */
  tellsActivity?: boolean;
  showsServiceLogs?: boolean;
  isVerbose?: boolean;
  /** Print again what a cached task once printed, if it is no longer than this. */
  mostReplayedBytes?: number;
  /** See `readLog`. */
  mostBehind?: number;
  signal?: AbortSignal;
}

interface PrintedRun {
  record: RunRecord;
  tasks: Map<string, TaskRecord>;
  logs: Promise<void>[];
}

/** Turns runs' updates into text as they arrive: logs, progress, and a summary when each has ended. */
export class RunPrinter {
  /** Those whose logs or summary are still to come. */
  readonly runs = new Map<string, PrintedRun>();
  readonly #followed = new Set<string>();
  readonly #sized = new Set<string>();
  /** By task, so that the rounds of a watch do not repeat a cached log. */
  readonly #lastLogs = new Map<string, string | undefined>();
  /** By task: the end of the last log that is being printed, which that of its next attempt waits for. */
  readonly #printing = new Map<string, Promise<void>>();
  readonly #retried = new Set<string>();
  #pipedCount = 0;
  readonly #told = new Map<string, string>();
  #width = 0;
  #groups: Promise<void> = Promise.resolve();

  constructor(
    readonly connection: Connection,
    readonly options: PrinterOptions,
  ) {}

  get hasPrinted(): boolean {
    return this.#pipedCount > 0;
  }

  update(update: RunRecord): void {
    const previous = this.runs.get(update.id);
    if (previous && hasEnded(previous.record.phase)) return;
    const run: PrintedRun = { tasks: new Map(), logs: [], ...previous, record: update };
    this.runs.set(update.id, run);
    for (const warning of update.warnings) {
      const text = warning.includes(': warning: ') ? warning : `warning: ${warning}`;
      this.#sayOnce(warning, this.options.style('yellow', printable(text)));
    }
    const trouble = update.remote?.trouble;
    if (trouble !== previous?.record.remote?.trouble)
      this.options.say(
        this.options.style(
          'yellow',
          printable(trouble ? `${trouble}. The run may be going on` : 'the cluster answers again'),
        ),
      );
    for (const { name } of [...update.tasks, ...(this.options.showsServiceLogs ? update.services : [])])
      this.#width = Math.min(WIDEST_PREFIX, Math.max(this.#width, name.length));
    for (const service of update.services) this.#showService(service);
    for (const task of update.tasks) {
      const isNews = run.tasks.get(task.name)?.phase !== task.phase;
      run.tasks.set(task.name, task);
      this.#showTask(task, run);
      if (isNews && isFailure(task.phase) && !hasEnded(update.phase)) this.#tellUnlessEnded(update.id, task);
    }
    if (hasEnded(update.phase)) void this.#finish(run);
  }

  #showTask(task: TaskRecord, run: PrintedRun): void {
    const { name, phase, activity, log, hasOutput, cachedLog, terminal, input } = task;
    const { isGrouped, around, mostReplayedBytes = 0 } = this.options;
    if (activity) this.#sayActivity(name, activity);
    else if (task.upload) this.#sayActivity(name, task.upload);
    const isNews = this.#lastLogs.get(name) !== cachedLog?.id;
    if (log || cachedLog || phase === 'cached') this.#lastLogs.set(name, log ?? cachedLog?.id);
    if (cachedLog && cachedLog.size <= mostReplayedBytes && isNews) {
      this.#groups = this.#groups.then(() => {
        this.options.say(this.options.style('dim', printable(`${name} is cached. When it ran, it printed:`)));
        return this.#pipeLog(name, cachedLog.id);
      });
      run.logs.push(this.#groups);
    }
    this.#showFailedAttempts(task, run);
    if (!log || this.#followed.has(log)) return;
    const isWhole = input === 'keyboard' || (!!terminal && !task.failedAttempts && this.#isAlone(task, run));
    if (phase === 'running' && terminal && !isWhole) this.#tellWidth({ ...task, log });
    // Until it prints, there is only the keyboard to give it.
    if (!hasOutput && !(isWhole && input)) return;
    const whole =
      isWhole &&
      (!isGrouped || input === 'keyboard') &&
      this.options.takeWhole?.({ ...task, log, input: hasEnded(phase) ? undefined : input });
    if (!whole && isGrouped && !hasEnded(phase)) return;
    this.#followed.add(log);
    const pipe = () => this.#pipeLog(name, log, task);
    if (whole) this.#notePrinting(name, run, whole);
    else this.#inTurn(task, run, () => (isGrouped && around ? around(task, pipe) : pipe()));
  }

  /** An attempt may have come and gone between two updates. */
  #showFailedAttempts(task: TaskRecord, run: PrintedRun): void {
    const { name, failedAttempts = [] } = task;
    const { say, style } = this.options;
    for (const [index, { log, error }] of failedAttempts.entries()) {
      if (this.#retried.has(log)) continue;
      const isPrinted = this.#followed.has(log);
      this.#retried.add(log);
      this.#followed.add(log);
      this.#inTurn(task, run, async () => {
        if (!isPrinted) await this.#pipeLog(name, log, task);
        say(style('yellow', printable(`${name}: attempt ${index + 1} failed, so it runs again: ${error}`)));
      });
    }
  }

  #inTurn({ name, failedAttempts }: TaskRecord, run: PrintedRun, print: () => Promise<void>): void {
    const { isGrouped } = this.options;
    const before = isGrouped ? this.#groups : failedAttempts && this.#printing.get(name);
    const printing = before ? before.then(print) : print();
    if (isGrouped) this.#groups = printing;
    this.#notePrinting(name, run, printing);
  }

  #notePrinting(name: string, run: PrintedRun, printing: Promise<void>): void {
    this.#printing.set(name, printing);
    run.logs.push(printing);
  }

  /** A run's only target starts when all else has ended. */
  #isAlone({ name }: TaskRecord, { record: { targets } }: PrintedRun): boolean {
    return targets.length === 1 && targets[0] === name && !this.options.showsServiceLogs;
  }

  #tellWidth(record: Logged): void {
    if (!this.#sized.has(record.log) && this.options.prefixStyle) this.options.onPrefixed?.(record, this.#width + 3);
    this.#sized.add(record.log);
  }

  /** The summary tells of a failure, but beside a continuous task there is none for a long time. */
  #tellUnlessEnded(id: string, { name, phase, error }: TaskRecord): void {
    setTimeout(() => {
      const record = this.runs.get(id)?.record;
      if (!record || hasEnded(record.phase) || this.options.signal?.aborted) return;
      this.options.say(this.options.style('red', printable(`${name} ${phase}${error ? `: ${error}` : ''}`)));
    }, SUMMARY_WAIT_MS).unref();
  }

  #showService({ name, phase, activity, log, terminal, notes = [] }: ServiceRecord): void {
    const { style, showsServiceLogs, isVerbose } = this.options;
    if (phase === 'starting') this.#sayActivity(`service ${name}`, activity ?? 'starting');
    if (phase === 'ready') {
      const lines = [...notes, 'ready'].map((line) => printable(`service ${name}: ${line}`));
      this.#sayOnce(`service ${name}`, style('dim', lines.join('\n')));
    }
    if (!log || this.#followed.has(log) || !(showsServiceLogs || isVerbose)) return;
    this.#followed.add(log);
    if (terminal) this.#tellWidth({ name, log });
    void this.#pipeLog(name, log, { terminal });
  }

  /** One line for each new activity, without its changing figures. */
  #sayActivity(topic: string, activity: string): void {
    const { style, tellsActivity, isVerbose } = this.options;
    if (!tellsActivity || (/^(sending|receiving) /.test(activity) && !isVerbose)) return;
    this.#sayOnce(topic, style('dim', printable(`${topic}: ${activity.replace(/ \(\d+%.*/, '')}`)));
  }

  #sayOnce(topic: string, text: string): void {
    if (this.#told.get(topic) !== text) this.options.say(text);
    this.#told.set(topic, text);
  }

  async #pipeLog(name: string, log: string, { terminal }: Connected = {}): Promise<void> {
    const { prefixStyle, output, mostBehind, signal } = this.options;
    const colour = NAME_COLOURS[this.#pipedCount++ % NAME_COLOURS.length] ?? 'cyan';
    const prefix = prefixStyle?.(colour, `${printable(name).replaceAll('\n', ' ').padEnd(this.#width)} | `) ?? '';
    const source = asLines(log, readLog(this.connection, log, { mostBehind, signal }), {
      size: terminal,
      isPlain: this.options.isPlain,
      onUnfinished: (rows) =>
        this.options.onUnfinished?.(
          log,
          rows.map((row) => prefix + row),
        ),
    });
    try {
      for await (const lines of prefixLines(source, prefix)) await output(lines, name, log);
    } catch {
      // A lost connection is reported once, by whoever waits for the run.
    }
  }

  async #finish({ record, tasks, logs }: PrintedRun): Promise<void> {
    const { say, style, isVerbose = false, onEnd } = this.options;
    await Promise.all(logs);
    const run = { ...record, tasks: [...tasks.values()] };
    const summary = summaryOf(run, style, isVerbose);
    this.runs.delete(run.id);
    if (summary) say(logs.length ? `\n${summary}` : summary);
    onEnd(run);
  }
}
