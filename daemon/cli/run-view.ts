import { hasEnded, type RunRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';
import type { Connection } from '../client/connection';
import { RunPrinter } from '../client/text/run-printer';
import { printable } from '../client/text/style';
import type { Context } from './context';
import { Screen } from './screen';

export type LogMode = 'interactive' | 'live' | 'grouped';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';

/** Runs on this process's streams; on a terminal, with what is in progress redrawn below the output. */
export class RunView {
  readonly #screen: Screen;
  readonly #printer: RunPrinter;

  constructor(
    readonly context: Context,
    connection: Connection,
    {
      mode,
      json,
      ...options
    }: {
      mode: LogMode;
      json?: boolean;
      showsServiceLogs?: boolean;
      mostReplayedBytes?: number;
      onEnd(run: RunRecord): void;
    },
  ) {
    this.#screen = new Screen(mode === 'interactive' ? () => this.#status() : undefined);
    this.#printer = new RunPrinter(connection, {
      ...options,
      // With --json, stdout holds the document alone.
      output: (lines) => this.#screen.write(json ? process.stderr : process.stdout, lines),
      say: (text) => this.say(text),
      style: context.style,
      prefixStyle: json ? context.style : context.outStyle,
      isGrouped: mode === 'grouped',
      tellsActivity: mode !== 'interactive',
      isVerbose: context.isVerbose,
    });
  }

  get isBusy(): boolean {
    return this.#printer.runs.size > 0;
  }

  update(update: RunRecord): void {
    this.#printer.update(update);
  }

  say(text: string): void {
    void this.#screen.write(process.stderr, `${text}\n`);
  }

  close(): void {
    this.#screen.close();
  }

  #status(): string[] {
    const { style } = this.context;
    const spinner = style('cyan', SPINNER[Math.floor(Date.now() / 100) % SPINNER.length] ?? '');
    const line = (name: string, detail: string) =>
      `${spinner} ${printable(name)} ${style('dim', printable(detail))}`.replaceAll('\n', ' ');
    const since = (time: number | undefined) => (time ? ` ${formatDuration(Date.now() - time)}` : '');
    return [...this.#printer.runs.values()].flatMap(({ record, tasks: byName }) => {
      const tasks = [...byName.values()];
      const busy = tasks.filter(({ phase, activity }) => !hasEnded(phase) && (phase !== 'pending' || activity));
      const done = tasks.filter(({ phase }) => hasEnded(phase)).length;
      return [
        ...record.services
          .filter(({ phase }) => phase === 'starting')
          .map(({ name, activity }) => line(`service ${name}`, activity ?? 'starting')),
        ...busy.map(({ name, phase, activity, startedAt }) => line(name, `${activity ?? phase}${since(startedAt)}`)),
        ...(tasks.length ? [style('dim', `${done} of ${tasks.length} done,${since(record.startedAt)}`)] : []),
      ];
    });
  }
}
