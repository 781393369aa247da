import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import { readLog } from '../../daemon/client/follow';
import { MOST_REPLAYED_BYTES, RunPrinter } from '../../daemon/client/text/run-printer';
import { coloured, printable } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import { hasEnded, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';

/** A terminal cannot say "slow down", so output is paced, and a flood is skipped through to its newest part. */
export const BYTES_PER_MS = 2000;
export const MOST_BEHIND = 2 * 2 ** 20;

interface RunDisplay {
  /** If set, lines pass through this and get no task name as a prefix. */
  bare?(text: string, task: string): string;
  onEnd?(run: RunRecord | undefined): void;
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
    if (this.runId) this.project.call('run.cancel', { id: this.runId }).catch((error) => this.say(messageOf(error)));
  }

  exit(code: number): void {
    this.#closed.fire(code);
  }

  say(text: string): void {
    this.#write(`${text}\n`);
  }

  async showRun(id: string, { bare, onEnd }: RunDisplay = {}): Promise<void> {
    const signal = await this.#begin(id);
    const { project } = this;
    const connection = await project.connection();
    const first = await connection.call('run.get', { id });
    if (signal.aborted) return;
    const printed = new Set<string>();
    const isOver = () => !printer.runs.size && !project.tracker.watches.has(first.watch ?? '');
    const printer: RunPrinter = new RunPrinter(connection, {
      output: (lines, task) => this.#pace(bare?.(lines.toString(), task) ?? lines.toString(), signal),
      say: (text) => signal.aborted || this.say(text),
      onEnd: (run) => {
        if (signal.aborted) return;
        if (isOver()) finish(run);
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
      if (printed.has(run.id) || (run.id !== id && (!run.watch || run.watch !== first.watch))) return;
      if (hasEnded(run.phase)) printed.add(run.id);
      printer.update(run);
    };
    const listener = project.onEvent((event) => {
      if (event.what === 'runs' && event.run) print(event.run);
      else if (event.what === 'runs' && first.watch && isOver()) finish(project.tracker.run(id), 'Stopped watching.');
    });
    const stopHearing = connection.on('watch.updated', ({ id: watch, message }) => {
      if (watch === first.watch && message) this.say(coloured('yellow', printable(message)));
    });
    let isFinished = false;
    const finish = (run: RunRecord | undefined, lastWords?: string) => {
      if (isFinished) return;
      isFinished = true;
      listener.dispose();
      stopHearing();
      if (signal.aborted) return;
      if (lastWords) this.say(coloured('dim', lastWords));
      onEnd?.(run);
    };
    signal.addEventListener('abort', () => finish(undefined));
    void connection.closed.then(() => finish(undefined, 'The daemon has gone, and the run with it.'));
    print(project.tracker.run(id) ?? first);
  }

  async showLog(log: string, runId?: string): Promise<void> {
    const signal = await this.#begin(runId);
    const decoder = new TextDecoder();
    for await (const data of readLog(await this.project.connection(), log, { mostBehind: MOST_BEHIND, signal })) {
      await this.#pace(decoder.decode(data, { stream: true }), signal);
    }
  }

  /** Stops the previous display and waits for `open`, since VS Code drops what is written before that. */
  async #begin(runId: string | undefined): Promise<AbortSignal> {
    const isReused = this.#isUsed;
    this.#isUsed = true;
    this.#showing.abort();
    this.#showing = new AbortController();
    const { signal } = this.#showing;
    this.runId = runId;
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
