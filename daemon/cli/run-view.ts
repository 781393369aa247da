import type { Params } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';
import type { Connection } from '../client/connection';
import { type Logged, RunPrinter } from '../client/text/run-printer';
import { printable } from '../client/text/style';
import { ignore } from '../system/async';
import type { Context } from './context';
import { defused, FOLD_END, foldStart, isOnActions } from './github-actions';
import { LongRunning } from './panes/long-running';
import type { Panes } from './panes/panes';
import { Screen } from './screen';
import { printsToTerminal, terminalSize } from './terminal/size';

export type LogMode = 'interactive' | 'live' | 'grouped';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const NARROWEST = 20;

interface ViewOptions {
  mode: LogMode;
  json?: boolean;
  showsServiceLogs?: boolean;
  mostReplayedBytes?: number;
  onEnd(run: RunRecord): void;
  /** For the view that started the run. Only that one types to it and sizes its terminals. */
  control?: { caller: Params<'run.start'>['caller']; interrupt(how?: { isQuit: boolean }): void };
}

/** Runs on this process's streams; on a terminal, with what is in progress redrawn below the output. */
export class RunView {
  /** Whether a task that had the keyboard was sent Ctrl-C. */
  wasInterrupted = false;
  readonly #screen: Screen;
  readonly #printer: RunPrinter;
  readonly #unfinished = new Map<string, string[]>();
  /** By log, how much of each row the prefix takes. */
  readonly #prefixWidths = new Map<string, number>();
  readonly #longRunning: LongRunning;
  #panes: Panes | undefined;
  #mayOpenPanes: boolean;
  #isOpeningPanes = false;
  #joinedCount = 0;
  #isMidLine = false;
  /** Set while a task has the keyboard, whose screen nothing else may write to. */
  #keyboard: Promise<void> | undefined;

  constructor(
    readonly context: Context,
    readonly connection: Connection,
    readonly options: ViewOptions,
  ) {
    const { mode, json, control, ...passed } = options;
    // With --json, stdout holds the document alone.
    const stream = json ? process.stderr : process.stdout;
    const hasTerminals = printsToTerminal(context) && !json;
    const below = () => (this.#joinedCount || this.#panes ? [] : this.#below());
    this.#screen = new Screen(
      mode === 'interactive' || hasTerminals ? below : undefined,
      hasTerminals ? stream : process.stderr,
    );
    this.#longRunning = new LongRunning(!!options.showsServiceLogs);
    this.#mayOpenPanes = hasTerminals && mode === 'interactive' && !!control;
    this.#printer = new RunPrinter(connection, {
      ...passed,
      output: (lines, name) =>
        this.#panes?.has(name) ? undefined : this.#write(stream, context.outputFilter()(lines)),
      around: isOnActions(context.env) ? (task, print) => this.#fold(stream, task, print) : undefined,
      say: (text) => this.say(text),
      onUnfinished: (log, rows) =>
        rows.length && hasTerminals ? this.#unfinished.set(log, rows) : this.#unfinished.delete(log),
      takeWhole: (record) =>
        control && !this.#panes && (record.input === 'keyboard' || !this.#isOpeningPanes)
          ? this.#join(record, stream)
          : undefined,
      onPrefixed: ({ log, name }, width) => {
        if (!control || !hasTerminals || this.#panes?.has(name)) return;
        this.#prefixWidths.set(log, width);
        this.#resize(log, width);
      },
      style: context.style,
      prefixStyle: json ? context.style : context.outStyle,
      isPlain: !stream.isTTY,
      isGrouped: mode === 'grouped',
      tellsActivity: mode !== 'interactive',
      isVerbose: context.isVerbose,
    });
    if (hasTerminals)
      stream.on('resize', () => {
        for (const [log, width] of this.#prefixWidths) this.#resize(log, width);
      });
  }

  get isBusy(): boolean {
    return this.#printer.runs.size > 0;
  }

  update(update: RunRecord): void {
    for (const { log, phase } of update.tasks) if (log && hasEnded(phase)) this.#prefixWidths.delete(log);
    this.#longRunning.update(update);
    if (hasEnded(update.phase) && !update.watch) this.closePanes();
    else if (this.#mayOpenPanes && this.#longRunning.areSeveral) void this.#openPanes();
    this.#panes?.update();
    this.#printer.update(update);
  }

  say(text: string): void {
    void this.#write(process.stderr, `${isOnActions(this.context.env) ? defused(text) : text}\n`);
  }

  /** Goes back to lines, for good. */
  closePanes(): void {
    this.#mayOpenPanes = false;
    this.#panes?.close();
    this.#panes = undefined;
  }

  close(): void {
    this.closePanes();
    this.#screen.close();
  }

  async #write(stream: NodeJS.WriteStream, data: string | Buffer): Promise<void> {
    while (this.#keyboard) await this.#keyboard;
    if (this.#panes) return this.#panes.print(data);
    this.#endLine();
    return this.#screen.write(stream, data);
  }

  /** The log of a failure stays open. */
  async #fold(stream: NodeJS.WriteStream, task: TaskRecord, print: () => Promise<void>): Promise<void> {
    if (isFailure(task.phase)) return print();
    await this.#write(stream, foldStart(task));
    await print();
    await this.#write(stream, FOLD_END);
  }

  #endLine(): void {
    if (this.#isMidLine) process.stdout.write('\x1b[0m\n');
    this.#isMidLine = false;
  }

  #resize(log: string, prefixWidth: number): void {
    const { columns, rows } = terminalSize();
    const size = { columns: Math.max(NARROWEST, columns - prefixWidth), rows };
    this.connection.call('terminal.resize', { log, ...size }).catch(ignore);
  }

  /** Gives one task this terminal, or these pipes, with no prefix in between. */
  #join(record: Logged, stream: NodeJS.WriteStream): Promise<void> {
    const hasKeyboard = record.input === 'keyboard';
    const before = this.#keyboard;
    const joined = async () => {
      const [{ join, CTRL_C }, { userTerminal }] = await Promise.all([
        import('./terminal/join'),
        import('./terminal/user-terminal'),
      ]);
      await before;
      this.#screen.erase();
      if (this.#printer.hasPrinted && stream.isTTY)
        this.context.say(this.context.style('cyan', printable(record.name)));
      const filter = this.context.outputFilter();
      const write = (printed: Buffer) => {
        const data = filter(printed);
        if (stream !== process.stdout) return this.#screen.write(stream, data);
        this.#isMidLine = stream.isTTY && !/\n(\r|\p{Cc}\[[\d;?]*\w)*$/u.test(data.subarray(-200).toString());
        return userTerminal.write(data);
      };
      const onKeys = (keys: Buffer) => {
        if (!keys.includes(CTRL_C)) return false;
        // To a prompt or a shell it is a key like any other.
        if (hasKeyboard) this.wasInterrupted = true;
        else this.options.control?.interrupt();
        return !hasKeyboard;
      };
      await join(this.connection, record, { write, onKeys });
    };
    this.#joinedCount++;
    // A lost connection is reported once, by whoever waits for the run.
    const done = joined()
      .catch(ignore)
      .then(() => {
        this.#joinedCount--;
        this.#endLine();
        if (this.#keyboard === done) this.#keyboard = undefined;
      });
    if (hasKeyboard) this.#keyboard = done;
    return done;
  }

  async #openPanes(): Promise<void> {
    const { control } = this.options;
    if (!control || this.#joinedCount || this.#isOpeningPanes) return;
    this.#isOpeningPanes = true;
    const [{ Panes }, { userTerminal }, emulator] = await Promise.all([
      import('./panes/panes'),
      import('./terminal/user-terminal'),
      import('../client/terminal/emulator'),
    ]);
    if (!this.#mayOpenPanes || !userTerminal.hasKeyboard) return;
    this.#screen.erase();
    this.#panes = new Panes({
      ...control,
      connection: this.connection,
      things: this.#longRunning,
      emulator,
      style: this.context.outStyle,
    });
    for (const { log } of this.#longRunning.all) if (log) this.#prefixWidths.delete(log);
  }

  #below(): string[] {
    const status = this.options.mode === 'interactive' ? this.#status() : [];
    const share = Math.max(1, Math.floor((terminalSize().rows - 2 - status.length) / this.#unfinished.size));
    return [...[...this.#unfinished.values()].flatMap((rows) => rows.slice(-share)), ...status];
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
        ...tasks.flatMap(({ name, upload }) => (upload ? line(name, upload) : [])),
        ...(tasks.length ? [style('dim', `${done} of ${tasks.length} done,${since(record.startedAt)}`)] : []),
      ];
    });
  }
}
