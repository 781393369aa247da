import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import type { Connection } from '../../daemon/client/connection';
import { readLog } from '../../daemon/client/follow';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import type { Params } from '../../schema/protocol';
import type { Project } from '../project';
import { BYTES_PER_MS, MOST_BEHIND } from './run-terminal';

/** A terminal in a container or pod. */
export class ShellTerminal implements vscode.Pseudoterminal {
  readonly #written = new vscode.EventEmitter<string>();
  readonly #closed = new vscode.EventEmitter<number | undefined>();
  readonly onDidWrite = this.#written.event;
  readonly onDidClose = this.#closed.event as vscode.Event<number>;
  #stream: Promise<{ connection: Connection; id: string; log: string }> | undefined;
  #isClosed = false;

  constructor(
    readonly project: Project,
    readonly request: Params<'stream.shell'>,
  ) {}

  open(size: vscode.TerminalDimensions | undefined): void {
    const terminal = { columns: size?.columns ?? 80, rows: size?.rows ?? 24 };
    this.#stream = this.project.connection().then(async (connection) => ({
      connection,
      ...(await connection.call('stream.shell', { ...this.request, terminal })),
    }));
    this.#pipe()
      .catch((error) => {
        if (!this.#isClosed) void vscode.window.showErrorMessage(asText(messageOf(error)));
      })
      .finally(() => {
        this.#closed.fire(undefined);
        this.close();
      });
  }

  handleInput(data: string): void {
    this.#send(({ connection, id }) =>
      connection.call('stream.write', { id, data: Buffer.from(data).toString('base64') }),
    );
  }

  setDimensions({ columns, rows }: vscode.TerminalDimensions): void {
    this.#send(({ connection, id }) => connection.call('stream.resize', { id, columns, rows }));
  }

  close(): void {
    this.#isClosed = true;
    this.#send(({ connection, id }) => connection.call('stream.close', { id }));
  }

  async #pipe(): Promise<void> {
    if (!this.#stream) return;
    const { connection, id, log } = await this.#stream;
    const decoder = new TextDecoder();
    for await (const data of readLog(connection, log, { mostBehind: MOST_BEHIND })) {
      this.#written.fire(decoder.decode(data, { stream: true }));
      await sleep(data.length / BYTES_PER_MS);
    }
    await connection.call('stream.wait', { id });
  }

  /** Errors are ignored, since a broken stream also ends the terminal's output. */
  #send(call: (stream: { connection: Connection; id: string }) => Promise<unknown>): void {
    this.#stream?.then(call).catch(() => {});
  }
}
