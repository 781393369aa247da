import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import type { Connection } from '../../daemon/client/connection';
import { mergeUpdate, readLog } from '../../daemon/client/follow';
import { asLines } from '../../daemon/client/terminal/lines';
import { type Logged, MOST_REPLAYED_BYTES, RunPrinter } from '../../daemon/client/text/run-printer';
import { coloured, printable } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import { hasEnded, isRemoteId, type RunRecord, type ServiceRecord, type TaskRecord } from '../../schema/reports';
import { isTerminalLog, type TerminalSize } from '../../schema/terminal';
import type { Project } from '../project';
import { describeOrigin, oneLine } from '../views/run-looks';
import { Controls } from './controls';
import { lastLine, untilEnd } from './endings';
import { hasOwnTerminal } from './long-running';
import { PrintedFolders } from './printed-folders';
import type { ProblemFeed } from './problem-feed';
import { Screen } from './screen';

/** A terminal cannot say "slow down", so output is paced, and a flood is skipped through to its newest part. */
export const BYTES_PER_MS = 2000;
export const MOST_BEHIND = 2 * 2 ** 20;
const LONGEST_LINE = 1000;

interface RunDisplay {
  /** This window has started the run. Only then does the terminal type to its tasks and size them. */
  isOwn?: boolean;
  /** If set, lines get no task name as a prefix, and pass through this with the folder that they were printed in. */
  bare?(line: string, task: string, folder: string): string;
  /** For a watch that a problem matcher reads. */
  feed?: ProblemFeed;
  /** Rounds before the first, newest first. Of those, each task's last result is printed too. */
  earlier?: RunRecord[];
  /** A watch that was stopped has no record that speaks for it. */
  onEnd?(run: RunRecord | undefined): void;
}

interface LogDisplay extends Logged {
  runId?: string;
  /** Set to join it: its bytes pass as they are, it gets the keys and the size, and Ctrl-C calls this. */
  stop?(): Promise<unknown>;
  /** Asked when the log has ended. */
  ending(): Promise<string>;
}

/** A terminal that shows one thing after another: a run with its later rounds, or a single log. Ctrl-C stops it. */
export class RunTerminal implements vscode.Pseudoterminal {
  readonly #written = new vscode.EventEmitter<string>();
  readonly #closed = new vscode.EventEmitter<number>();
  readonly onDidWrite = this.#written.event;
  readonly onDidClose = this.#closed.event;
  /** The run that it shows, or that its log belongs to. */
  runId: string | undefined;
  /** The task whose log it shows, when lines have no prefix. */
  task: string | undefined;
  watch: string | undefined;
  /** Whether the run or the watch that it shows is still at work. */
  isLive = false;
  folders = new PrintedFolders();
  isUsed = false;
  readonly #screen = new Screen((text) => this.#written.fire(text));
  #controls: Controls | undefined;
  #stop: LogDisplay['stop'];
  /** Set while a task has the keyboard, whose screen nothing else may write to. */
  #keyboard: Promise<void> | undefined;
  #showing = new AbortController();
  #markOpen!: () => void;
  readonly #opened = new Promise<void>((resolve) => {
    this.#markOpen = resolve;
  });

  constructor(
    readonly project: Project,
    readonly hooks: { onOpen?(): void; onClose?(): void; onKeyboard?(): void } = {},
  ) {}

  /** The task or service that gets its keys. */
  get reader(): Logged | undefined {
    return this.#controls?.reader;
  }

  async size(): Promise<TerminalSize> {
    await this.#opened;
    return this.#screen.size;
  }

  open(size: vscode.TerminalDimensions | undefined): void {
    if (size) this.setDimensions(size);
    this.#markOpen();
    this.hooks.onOpen?.();
  }

  close(): void {
    this.#showing.abort();
    this.#markOpen();
    this.hooks.onClose?.();
  }

  setDimensions({ columns, rows }: vscode.TerminalDimensions): void {
    if (!columns || !rows) return;
    this.#screen.size = { columns, rows };
    this.#controls?.resize();
  }

  handleInput(data: string): void {
    // To a prompt or a shell, Ctrl-C is a key like any other.
    const takesCtrlC = this.reader?.input === 'keyboard' && this.reader.terminal;
    if (data.includes('\x03') && !takesCtrlC) this.cancel();
    else this.#controls?.type(data);
  }

  cancel(): void {
    if (!this.isLive) return;
    const id = this.watch ?? this.runId;
    // The command asks before it ends somebody else's run.
    if (id && isRemoteId(id))
      return void vscode.commands.executeCommand('swage.stop', { file: this.project.file, run: id });
    const stopped = this.#stop?.() ?? (id ? this.project.call('run.cancel', { id }) : undefined);
    stopped?.catch((error) => this.say(messageOf(error)));
  }

  exit(code: number): void {
    this.#closed.fire(code);
  }

  say(text: string): void {
    void this.#print(`${text}\n`, this.#showing.signal);
  }

  async showRun(first: RunRecord, { isOwn, bare, feed, earlier = [], onEnd }: RunDisplay = {}): Promise<void> {
    const { id, watch } = first;
    const { signal, controls } = await this.#begin(id, watch);
    this.#screen.isMatched = !!bare;
    const { project } = this;
    const connection = await project.connection();
    if (signal.aborted) return;
    const { remote } = first;
    if (remote) {
      const about = isOwn ? 'It goes on if this terminal or the window closes' : describeOrigin(remote);
      this.say(coloured('dim', `Remote run ${id} in ${oneLine(remote.namespace)}. ${about}.`));
    }
    const printed = new Set<string>();
    const isOver = () => !printer.runs.size && !project.tracker.watches.has(watch ?? '');
    const printer: RunPrinter = new RunPrinter(connection, {
      output: (lines, task, log) => {
        const text = lines.toString().replace(/[^\n]+/g, (line) => {
          const folder = this.folders.take(log, line);
          return bare?.(line, task, folder) ?? line;
        });
        feed?.printed(task, log, text);
        return this.#print(text, signal);
      },
      onUnfinished: (log, rows) => signal.aborted || this.#screen.showUnfinished(log, rows),
      takeWhole: (record) => {
        // A problem matcher needs lines, with their paths rewritten.
        if (!isOwn || (bare && record.input !== 'keyboard')) return undefined;
        this.task = record.name;
        if (printer.hasPrinted) this.say(coloured('cyan', printable(record.name)));
        // A lost connection is reported once, below.
        return this.#join(connection, record, signal).catch(() => {});
      },
      onPrefixed: (record, width) => isOwn && controls.add(record, width),
      say: (text) => signal.aborted || this.say(text),
      onEnd: (run) => {
        if (signal.aborted) return;
        if (!printer.runs.size) feed?.settle();
        if (isOver()) finish(watch ? undefined : run, watch && 'Stopped watching.');
        else if (!printer.runs.size) this.say(coloured('dim', 'Watching for changes. Press Ctrl-C to stop.'));
      },
      style: coloured,
      prefixStyle: bare ? undefined : coloured,
      tellsActivity: true,
      showsServiceLogs: !!first.debug && !first.tasks.some(({ name }) => first.targets.includes(name)),
      // A problem matcher needs every warning again, or a cached run would clear those that still hold.
      mostReplayedBytes: MOST_REPLAYED_BYTES[bare ? 'all' : 'short'],
      mostBehind: MOST_BEHIND,
      signal,
    });
    const followed = new Set<string>();
    const follow = ({ log, phase, ...task }: TaskRecord) => {
      if (!log) return;
      if (hasEnded(phase)) controls.remove(log);
      else if (!followed.has(log)) controls.add({ ...task, log });
      followed.add(log);
    };
    const print = (run: RunRecord) => {
      if (printed.has(run.id) || (run.id !== id && (!run.watch || run.watch !== watch))) return;
      if (hasEnded(run.phase)) printed.add(run.id);
      feed?.update(run);
      if (isOwn && bare) for (const task of run.tasks) follow(task);
      const isElsewhere = (task: TaskRecord) => isOwn && !bare && hasOwnTerminal(task, run);
      // Only a debugged container's log is printed. A service on the host has a terminal of its own.
      const isPrinted = ({ name, input }: ServiceRecord) => run.targets.includes(name) && !input;
      printer.update({
        ...run,
        services: run.services.map((service) => (isPrinted(service) ? service : { ...service, log: undefined })),
        tasks: run.tasks.map((task) => (isElsewhere(task) ? { ...task, log: undefined } : task)),
      });
    };
    const listener = project.onEvent((event) => {
      if (event.what === 'runs' && event.run) print(event.run);
      else if (event.what === 'runs' && watch && isOver()) finish(undefined, 'Stopped watching.');
    });
    const stopHearing = connection.on('watch.updated', ({ id: other, message }) => {
      if (other === watch && message) this.say(coloured('yellow', printable(message)));
    });
    let isFinished = false;
    const finish = (run: RunRecord | undefined, lastWords?: string) => {
      if (isFinished) return;
      isFinished = true;
      listener.dispose();
      stopHearing();
      if (signal.aborted) return;
      this.isLive = false;
      if (lastWords) this.#screen.print(lastLine(lastWords));
      onEnd?.(run);
    };
    signal.addEventListener('abort', () => finish(undefined));
    void connection.closed.then(() =>
      finish(
        { ...first, phase: 'unknown' },
        `The daemon has gone, ${remote ? 'but the run goes on' : 'and the run with it'}.`,
      ),
    );
    // After a reload, a continuous task may belong to an earlier round.
    for (const round of project.tracker.runs.toReversed()) if (round.id < id && !hasEnded(round.phase)) print(round);
    const newest = project.tracker.run(id) ?? first;
    const results = earlier.toReversed().flatMap(({ tasks }) => tasks.filter(({ phase }) => hasEnded(phase)));
    print(mergeUpdate({ ...newest, tasks: results }, newest));
  }

  /** Never rejects. */
  async showLog({ runId, stop, ending, ...record }: LogDisplay): Promise<void> {
    const { signal } = await this.#begin(runId);
    this.task = record.name;
    this.#stop = stop;
    const read = async (connection: Connection) => {
      await (stop ? this.#join(connection, record, signal) : this.#printLog(connection, record, signal));
      return signal.aborted ? '' : ending();
    };
    const reason = await this.project.connection().then((each) => untilEnd(each, () => read(each)), messageOf);
    if (signal.aborted) return;
    if (stop) this.isLive = false;
    this.#screen.print(lastLine(reason));
  }

  /** Stops the previous display and waits for `open`, since VS Code drops what is written before that. */
  async #begin(runId: string | undefined, watch?: string): Promise<{ signal: AbortSignal; controls: Controls }> {
    const isReused = this.isUsed;
    this.#showing.abort();
    this.#showing = new AbortController();
    const { signal } = this.#showing;
    const controls = new Controls(this.project, () => this.#screen.size);
    [this.#controls, this.#keyboard] = [controls, undefined];
    Object.assign(this, { runId, watch, isLive: true, isUsed: true, task: undefined, folders: new PrintedFolders() });
    await this.#opened;
    if (isReused) this.#screen.clear();
    return { signal, controls };
  }

  /** A terminal's log is printed as lines, since what it cleared or drew for another size would be lost. */
  async #printLog(connection: Connection, { log, terminal }: Logged, signal: AbortSignal): Promise<void> {
    const onUnfinished = (rows: string[]) => signal.aborted || this.#screen.showUnfinished(log, rows);
    const bytes = readLog(connection, log, { mostBehind: MOST_BEHIND, signal });
    const isLines = isTerminalLog(log);
    for await (const text of this.#texts(log, asLines(log, bytes, { size: terminal, onUnfinished })))
      await (isLines ? this.#print(text, signal) : this.#pass(log, text, signal));
  }

  /** Gives one program the terminal, with nothing in between, until its log ends. */
  #join(connection: Connection, record: Logged, signal: AbortSignal): Promise<void> {
    const { log, input } = record;
    const [controls, before] = [this.#controls, this.#keyboard];
    const join = async () => {
      await before;
      if (signal.aborted) return;
      this.#screen.lend();
      controls?.add(record);
      if (input === 'keyboard') this.hooks.onKeyboard?.();
      for await (const text of this.#texts(log, readLog(connection, log, { mostBehind: MOST_BEHIND, signal })))
        await this.#pass(log, text, signal);
    };
    const joined = join().finally(() => {
      controls?.remove(log);
      if (this.#keyboard === released) this.#keyboard = undefined;
      if (!signal.aborted) this.#screen.takeBack();
    });
    const released: Promise<void> = joined.catch(() => {});
    if (input === 'keyboard') this.#keyboard = released;
    return joined;
  }

  /** Notes on the way which folder each line was printed in. */
  async *#texts(log: string, chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
    const decoder = new TextDecoder();
    let rest = '';
    for await (const data of chunks) {
      const text = decoder.decode(data, { stream: true });
      const lines = (rest + text).split(/\r*\n/);
      rest = lines.pop()?.slice(0, LONGEST_LINE) ?? '';
      for (const line of lines) this.folders.take(log, line);
      yield text;
    }
  }

  async #print(lines: string, signal: AbortSignal): Promise<void> {
    while (this.#keyboard) await this.#keyboard;
    if (!signal.aborted) this.#screen.print(lines);
    await sleep(lines.length / BYTES_PER_MS);
  }

  async #pass(log: string, text: string, signal: AbortSignal): Promise<void> {
    if (!signal.aborted) this.#screen.pass(isTerminalLog(log) ? text : text.replace(/\r?\n/g, '\r\n'));
    await sleep(text.length / BYTES_PER_MS);
  }
}
