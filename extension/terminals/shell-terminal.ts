import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import type { Connection } from '../../daemon/client/connection';
import { readLog } from '../../daemon/client/follow';
import { coloured } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import type { TerminalSize } from '../../schema/terminal';
import type { Project } from '../project';
import { endOfStream, lastLine, untilEnd } from './endings';
import { BYTES_PER_MS, MOST_BEHIND } from './run-terminal';
import { USUAL_MODES } from './screen';

type Stream = { connection: Connection; id: string; log: string };

/** A terminal in a container, pod or sandbox. It stays open when the shell has ended. */
export class ShellTerminal implements vscode.Pseudoterminal {
  readonly #written = new vscode.EventEmitter<string>();
  readonly #closed = new vscode.EventEmitter<number | undefined>();
  readonly onDidWrite = this.#written.event;
  readonly onDidClose = this.#closed.event as vscode.Event<number>;
  #stream: Promise<Stream> | undefined;
  #hasEnded = false;

  constructor(
    readonly project: Project,
    readonly start: (connection: Connection, terminal: TerminalSize) => Promise<{ id: string; log: string }>,
  ) {}

  open(size: vscode.TerminalDimensions | undefined): void {
    const terminal = { columns: size?.columns ?? 80, rows: size?.rows ?? 24 };
    this.#stream = this.project.connection().then(async (connection) => ({
      connection,
      ...(await this.start(connection, terminal)),
    }));
    void this.#stream
      .then((stream) => untilEnd(stream.connection, () => this.#pipe(stream)), messageOf)
      .then((reason) => {
        this.#written.fire(
          `${USUAL_MODES}${lastLine(reason)}${coloured('dim', 'Press Enter to close this terminal.')}`,
        );
        this.close();
        this.#hasEnded = true;
      });
  }

  handleInput(data: string): void {
    if (this.#hasEnded && data === '\r') this.#closed.fire(undefined);
    this.#send(({ connection, id }) =>
      connection.call('stream.write', { id, data: Buffer.from(data).toString('base64') }),
    );
  }

  setDimensions({ columns, rows }: vscode.TerminalDimensions): void {
    this.#send(({ connection, id }) => connection.call('stream.resize', { id, columns, rows }));
  }

  close(): void {
    this.#send(({ connection, id }) => connection.call('stream.close', { id }));
  }

  async #pipe({ connection, id, log }: Stream): Promise<string> {
    const decoder = new TextDecoder();
    for await (const data of readLog(connection, log, { mostBehind: MOST_BEHIND })) {
      this.#written.fire(decoder.decode(data, { stream: true }));
      await sleep(data.length / BYTES_PER_MS);
    }
    return endOfStream(connection, id);
  }

  /** Errors are ignored, since a broken stream also ends the terminal's output. */
  #send(call: (stream: Stream) => Promise<unknown>): void {
    if (!this.#hasEnded) this.#stream?.then(call).catch(() => {});
  }
}
