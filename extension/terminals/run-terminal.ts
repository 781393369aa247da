import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import type { Connection } from '../../daemon/client/connection';
import { mergeUpdate, readLog } from '../../daemon/client/follow';
import { MOST_REPLAYED_BYTES, RunPrinter } from '../../daemon/client/text/run-printer';
import { coloured, printable } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import { hasEnded, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import { lastLine, untilEnd } from './endings';
import { PrintedFolders } from './printed-folders';
import type { ProblemFeed } from './problem-feed';

/** A terminal cannot say "slow down", so output is paced, and a flood is skipped through to its newest part. */
export const BYTES_PER_MS = 2000;
export const MOST_BEHIND = 2 * 2 ** 20;
const LONGEST_LINE = 1000;

interface RunDisplay {
  /** If set, lines get no task name as a prefix, and pass through this with the folder that they were printed in. */
  bare?(line: string, task: string, folder: string): string;
  /** For a watch that a problem matcher reads. */
  feed?: ProblemFeed;
  /** Rounds before the first, newest first. Of those, each task's last result is printed too. */
  earlier?: RunRecord[];
  /** A watch that was stopped has no record that speaks for it. */
  onEnd?(run: RunRecord | undefined): void;
}

interface LogDisplay {
  log: string;
  task: string;
  runId?: string;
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
  #isUsed = false;
  #showing = new AbortController();
  #markOpen!: () => void;
  readonly #opened = new Promise<void>((resolve) => {
    this.#markOpen = resolve;
  });

  constructor(
    readonly project: Project,
    readonly hooks: { onOpen?(): void; onClose?(): void } = {},
  ) {}

  open(): void {
    this.#markOpen();
    this.hooks.onOpen?.();
  }

  close(): void {
    this.#showing.abort();
    this.hooks.onClose?.();
  }

  handleInput(data: string): void {
    if (data.includes('\x03')) this.cancel();
  }

  cancel(): void {
    const id = this.watch ?? this.runId;
    if (id && this.isLive) this.project.call('run.cancel', { id }).catch((error) => this.say(messageOf(error)));
  }

  exit(code: number): void {
    this.#closed.fire(code);
  }

  say(text: string): void {
    this.#write(`${text}\n`);
  }

  async showRun(first: RunRecord, { bare, feed, earlier = [], onEnd }: RunDisplay = {}): Promise<void> {
    const { id, watch } = first;
    const signal = await this.#begin(id, watch);
    const { project } = this;
    const connection = await project.connection();
    if (signal.aborted) return;
    const printed = new Set<string>();
    const isOver = () => !printer.runs.size && !project.tracker.watches.has(watch ?? '');
    const printer: RunPrinter = new RunPrinter(connection, {
      output: (lines, task, log) => {
        const text = lines.toString().replace(/[^\n]+/g, (line) => {
          const folder = this.folders.take(log, line);
          return bare?.(line, task, folder) ?? line;
        });
        feed?.printed(task, log, text);
        return this.#pace(text, signal);
      },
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
      // A problem matcher needs every warning again, or a cached run would clear those that still hold.
      mostReplayedBytes: MOST_REPLAYED_BYTES[bare ? 'all' : 'short'],
      mostBehind: MOST_BEHIND,
      signal,
    });
    const print = (run: RunRecord) => {
      if (printed.has(run.id) || (run.id !== id && (!run.watch || run.watch !== watch))) return;
      if (hasEnded(run.phase)) printed.add(run.id);
      feed?.update(run);
      printer.update(run);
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
      if (lastWords) this.#written.fire(lastLine(lastWords));
      onEnd?.(run);
    };
    signal.addEventListener('abort', () => finish(undefined));
    void connection.closed.then(() =>
      finish({ ...first, phase: 'unknown' }, 'The daemon has gone, and the run with it.'),
    );
    const newest = project.tracker.run(id) ?? first;
    const results = earlier.toReversed().flatMap(({ tasks }) => tasks.filter(({ phase }) => hasEnded(phase)));
    print(mergeUpdate({ ...newest, tasks: results }, newest));
  }

  /** Never rejects. */
  async showLog({ log, task, runId, ending }: LogDisplay): Promise<void> {
    this.task = task;
    const signal = await this.#begin(runId);
    const decoder = new TextDecoder();
    let rest = '';
    const read = async (connection: Connection) => {
      for await (const data of readLog(connection, log, { mostBehind: MOST_BEHIND, signal })) {
        const text = decoder.decode(data, { stream: true });
        const lines = (rest + text).split('\n');
        rest = lines.pop()?.slice(0, LONGEST_LINE) ?? '';
        for (const line of lines) this.folders.take(log, line);
        await this.#pace(text, signal);
      }
      return signal.aborted ? '' : ending();
    };
    const reason = await this.project.connection().then((each) => untilEnd(each, () => read(each)), messageOf);
    if (!signal.aborted) this.#written.fire(lastLine(reason));
  }

  /** Stops the previous display and waits for `open`, since VS Code drops what is written before that. */
  async #begin(runId: string | undefined, watch?: string): Promise<AbortSignal> {
    const isReused = this.#isUsed;
    this.#isUsed = true;
    this.#showing.abort();
    this.#showing = new AbortController();
    const { signal } = this.#showing;
    Object.assign(this, { runId, watch, isLive: true, folders: new PrintedFolders() });
    await this.#opened;
    if (isReused) this.#written.fire('\x1bc');
    return signal;
  }

  async #pace(text: string, signal: AbortSignal): Promise<void> {
    if (!signal.aborted) this.#write(text);
    await sleep(text.length / BYTES_PER_MS);
  }

  #write(text: string): void {
    this.#written.fire(text.replace(/\r?\n/g, '\r\n'));
  }
}
