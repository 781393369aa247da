import { hasEnded, type RunRecord, type ServiceRecord, type TaskRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';
import type { Connection } from '../client/connection';
import { readLog } from '../client/follow';
import { prefixLines } from '../client/prefix';
import type { Context } from './context';
import { Screen } from './screen';
import { type Colour, printable } from './style';
import { summaryOf } from './summary';

export type LogMode = 'interactive' | 'live' | 'grouped';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const NAME_COLOURS: Colour[] = ['cyan', 'magenta', 'blue', 'yellow', 'green'];
const WIDEST_PREFIX = 24;

interface Shown {
  record: RunRecord;
  tasks: Map<string, TaskRecord>;
  logs: Promise<void>[];
  warnings: number;
}

/** Shows runs as their updates arrive: logs, progress, and a summary when each has ended. */
export class RunView {
  readonly #screen: Screen;
  readonly #runs = new Map<string, Shown>();
  readonly #followed = new Set<string>();
  readonly #told = new Map<string, string>();
  #width = 0;
  #groups: Promise<void> = Promise.resolve();

  constructor(
    readonly context: Context,
    readonly connection: Connection,
    readonly options: { mode: LogMode; json?: boolean; showsServiceLogs?: boolean; onEnd(run: RunRecord): void },
  ) {
    this.#screen = new Screen(options.mode === 'interactive' ? () => this.#status() : undefined);
  }

  /** Whether a run's logs or summary are still to come. */
  get isBusy(): boolean {
    return this.#runs.size > 0;
  }

  update(update: RunRecord): void {
    const shown: Shown = this.#runs.get(update.id) ?? { record: update, tasks: new Map(), logs: [], warnings: 0 };
    if (this.#runs.has(update.id) && hasEnded(shown.record.phase)) return;
    this.#runs.set(update.id, shown);
    shown.record = update;
    for (const warning of update.warnings.slice(shown.warnings)) {
      this.#sayOnce(
        warning,
        this.context.style('yellow', printable(warning.includes(': warning: ') ? warning : `warning: ${warning}`)),
      );
    }
    shown.warnings = update.warnings.length;
    for (const { name } of update.tasks) this.#width = Math.min(WIDEST_PREFIX, Math.max(this.#width, name.length));
    for (const service of update.services) this.#showService(service);
    for (const task of update.tasks) {
      shown.tasks.set(task.name, task);
      this.#showTask(task, shown);
    }
    if (hasEnded(update.phase)) void this.#finish(shown);
  }

  say(text: string): void {
    void this.#screen.write(process.stderr, `${text}\n`);
  }

  close(): void {
    this.#screen.close();
  }

  #showTask(task: TaskRecord, shown: Shown): void {
    if (task.activity) this.#sayProgress(task.name, task.activity);
    const { log, name } = task;
    const isGrouped = this.options.mode === 'grouped';
    if (!log || this.#followed.has(log) || (isGrouped && !hasEnded(task.phase))) return;
    this.#followed.add(log);
    if (isGrouped) this.#groups = this.#groups.then(() => this.#pipeLog(name, log));
    shown.logs.push(isGrouped ? this.#groups : this.#pipeLog(name, log));
  }

  #showService({ name, phase, activity, log }: ServiceRecord): void {
    if (phase === 'starting') this.#sayProgress(`service ${name}`, activity ?? 'starting');
    else if (phase === 'ready')
      this.#sayOnce(`service ${name}`, this.context.style('dim', printable(`service ${name}: ready`)));
    if (!log || this.#followed.has(log) || !(this.options.showsServiceLogs || this.context.isVerbose)) return;
    this.#followed.add(log);
    void this.#pipeLog(name, log);
  }

  /** On a terminal the status lines show it. Elsewhere each new activity is one line, without its changing figures. */
  #sayProgress(subject: string, activity: string): void {
    if (this.options.mode === 'interactive' || (/^(sending|receiving) /.test(activity) && !this.context.isVerbose))
      return;
    this.#sayOnce(subject, this.context.style('dim', printable(`${subject}: ${activity.replace(/ \(\d+%.*/, '')}`)));
  }

  #sayOnce(subject: string, text: string): void {
    if (this.#told.get(subject) !== text) this.say(text);
    this.#told.set(subject, text);
  }

  async #pipeLog(name: string, log: string): Promise<void> {
    const { context, options } = this;
    const [stream, style] = options.json ? [process.stderr, context.style] : [process.stdout, context.outStyle];
    const colour = NAME_COLOURS[this.#followed.size % NAME_COLOURS.length] ?? 'cyan';
    const prefix = style(colour, `${printable(name).replaceAll('\n', ' ').padEnd(this.#width)} | `);
    try {
      for await (const lines of prefixLines(readLog(this.connection, log), prefix))
        await this.#screen.write(stream, lines);
    } catch {
      // A lost connection is reported once, by whoever waits for the run.
    }
  }

  async #finish(shown: Shown): Promise<void> {
    await Promise.all(shown.logs);
    const run = { ...shown.record, tasks: [...shown.tasks.values()] };
    const summary = summaryOf(run, this.context.style, this.context.isVerbose);
    this.#runs.delete(run.id);
    if (summary) this.say(shown.logs.length ? `\n${summary}` : summary);
    this.options.onEnd(run);
  }

  #status(): string[] {
    const { style } = this.context;
    const spinner = style('cyan', SPINNER[Math.floor(Date.now() / 100) % SPINNER.length] ?? '');
    const line = (name: string, detail: string) =>
      `${spinner} ${printable(name)} ${style('dim', printable(detail))}`.replaceAll('\n', ' ');
    return [...this.#runs.values()].flatMap(({ record, tasks: byName }) => {
      const tasks = [...byName.values()];
      const busy = tasks.filter(({ phase, activity }) => !hasEnded(phase) && (phase !== 'pending' || activity));
      const done = tasks.filter(({ phase }) => hasEnded(phase)).length;
      return [
        ...record.services
          .filter(({ phase }) => phase === 'starting')
          .map(({ name, activity }) => line(`service ${name}`, activity ?? 'starting')),
        ...busy.map(({ name, phase, activity, startedAt }) =>
          line(name, `${activity ?? phase}${startedAt ? ` ${formatDuration(Date.now() - startedAt)}` : ''}`),
        ),
        ...(tasks.length
          ? [style('dim', `${done} of ${tasks.length} done, ${formatDuration(Date.now() - record.startedAt)}`)]
          : []),
      ];
    });
  }
}
