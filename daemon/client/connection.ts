import type { Duplex } from 'node:stream';
import { JSONRPCClient } from 'json-rpc-2.0/dist/client';
import split from 'split2';
import { UserError } from '../../schema/errors';
import type { Events, Method, Params, Result } from '../../schema/protocol';
import { USER_ERROR_CODE } from '../../schema/wire';
import { untilLineEnd } from '../system/lines';

export class ConnectionLost extends UserError {
  constructor() {
    super('lost the connection to the daemon. The next command starts a new one');
  }
}

/** Typed calls and events over a socket, or over a stream to an engine in this process. */
export class Connection {
  readonly closed: Promise<void>;
  readonly #rpc: JSONRPCClient;
  readonly #listeners = new Map<string, Set<(event: never) => void>>();
  #isClosed = false;

  constructor(readonly stream: Duplex) {
    this.#rpc = new JSONRPCClient((message) => void stream.write(`${JSON.stringify(message)}\n`));
    // A daemon that is killed may leave half a line.
    const messages = stream
      .pipe(untilLineEnd())
      .pipe(split(JSON.parse))
      .on('error', () => stream.destroy());
    messages.on('data', (message) => {
      if (!('method' in message)) this.#rpc.receive(message);
      else for (const listener of this.#listeners.get(message.method) ?? []) listener(message.params as never);
    });
    this.closed = new Promise((resolve) => {
      // An error is followed by `close`, which tells all there is to tell.
      stream.on('error', () => {});
      stream.on('close', () => {
        this.#isClosed = true;
        this.#rpc.rejectAllPendingRequests('closed');
        resolve();
      });
    });
  }

  async call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    if (this.#isClosed) throw new ConnectionLost();
    try {
      return await this.#rpc.request(method, params);
    } catch (error) {
      const { code, message, data } = error as { code: number; message: string; data?: object };
      if (code === USER_ERROR_CODE) throw new UserError(message, data);
      throw this.#isClosed ? new ConnectionLost() : new Error(message);
    }
  }

  /** Returns a function that stops listening. */
  on<E extends keyof Events>(event: E, listener: (params: Events[E]) => void): () => void {
    const listeners = this.#listeners.get(event) ?? new Set();
    this.#listeners.set(event, listeners.add(listener));
    return () => listeners.delete(listener);
  }

  close(): void {
    this.stream.destroy();
  }
}
