import type { Duplex } from 'node:stream';
import {
  createJSONRPCErrorResponse,
  isJSONRPCID,
  isJSONRPCRequest,
  JSONRPCErrorCode,
  type JSONRPCID,
  JSONRPCServer,
} from 'json-rpc-2.0';
import * as z from 'zod';
import { codeOf, messageOf, type UserError } from '../../schema/errors';
import { type Caller, type Events, type Method, methods } from '../../schema/protocol';
import { MOST_REQUEST_BYTES, USER_ERROR_CODE } from '../../schema/wire';
import { TaskEnd } from '../engine/runtime/runtime';
import { ignore } from '../system/async';
import { handlers } from './handlers';
import { readRequests } from './request-lines';
import type { Server } from './server';
import { Streams } from './streams';

/** A client that lets this much pile up has stopped reading, and is dropped. */
const MOST_UNREAD_BYTES = 64 * 2 ** 20;

const rpc = new JSONRPCServer<Session>({ errorListener: () => {} });
rpc.mapErrorToJSONRPCErrorResponse = errorResponse;
for (const name of Object.keys(methods) as Method[]) {
  rpc.addMethod(name, async (params, session) => {
    const request = methods[name].params.parse(params ?? {}) as { caller?: Caller };
    if (request.caller && !request.caller.passive) await session.server.sweeper.sweep(request.caller);
    return handlers[name](request as never, session);
  });
}

/** One client's connection, and all that ends with it. */
export class Session {
  readonly streams: Streams;
  /** Runs and watches whose updates this client gets; `all` after it subscribes. */
  readonly following = new Set<string>();
  /** Runs and watches that end with this connection. */
  readonly foreground = new Set<string>();
  /** Called after the answer that is being prepared has been sent. */
  afterAnswer: (() => void) | undefined;
  readonly #controller = new AbortController();
  readonly #undo = new Map<string, () => void>();

  constructor(
    readonly server: Server,
    readonly stream: Duplex,
  ) {
    const { engine } = server;
    this.streams = new Streams(this);
    const follows = (...ids: (string | undefined)[]) => ['all', ...ids].some((id) => id && this.following.has(id));
    this.own(
      'runs',
      engine.parts.runs.subscribe((run) => follows(run.id, run.watch) && this.emit('run.updated', run)),
    );
    this.own(
      'watches',
      engine.onWatchUpdate((watch) => follows(watch.id) && this.emit('watch.updated', watch)),
    );

    readRequests(stream, {
      onLine: (line) => void this.#receive(line),
      onTooLong: () => {
        this.#refuse(JSONRPCErrorCode.InvalidRequest, `a request may be ${MOST_REQUEST_BYTES / 2 ** 20} MiB at most`);
        stream.end(() => stream.destroy());
      },
    });
    stream.on('error', ignore).on('close', () => void this.endWork().finally(() => server.sessions.delete(this)));
    server.sessions.add(this);
  }

  /** Aborts when the client has gone. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Whether it started a run in the foreground or has a terminal open. */
  get isAtWork(): boolean {
    return this.foreground.size > 0 || this.streams.size > 0;
  }

  /** Keeps something until the client goes, or until another thing takes its name. */
  own(name: string, undo: () => void): void {
    this.#undo.get(name)?.();
    if (this.signal.aborted) undo();
    else this.#undo.set(name, undo);
  }

  emit<E extends keyof Events>(method: E, params: Events[E]): void {
    this.#send({ jsonrpc: '2.0', method, params });
  }

  async endWork(): Promise<void> {
    this.#controller.abort(new TaskEnd('canceled', 'the client left'));
    const cancellations = [...this.foreground].map((id) => this.server.engine.cancel({ id }).catch(ignore));
    // A client that was killed cannot ask for haste, and its tasks must not linger.
    const hurry = setTimeout(() => this.foreground.size && this.server.engine.parts.executions.forceStop(), 1000);
    await Promise.all([...cancellations, this.streams.closeAll()]);
    clearTimeout(hurry);
    for (const undo of this.#undo.values()) undo();
    this.#undo.clear();
  }

  async #receive(line: string): Promise<void> {
    if (!line.trim()) return;
    let message: unknown;
    try {
      message = JSON.parse(line);
    } catch (error) {
      return this.#refuse(JSONRPCErrorCode.ParseError, messageOf(error));
    }
    if (!message || !isJSONRPCRequest(message) || !isJSONRPCID(message.id ?? null))
      return this.#refuse(JSONRPCErrorCode.InvalidRequest, 'not a JSON-RPC 2.0 request');
    const response = await rpc.receive(message, this);
    if (response?.error) response.error.message = this.server.engine.parts.runs.masks.hide(response.error.message);
    if (response) this.#send(response);
    const { afterAnswer } = this;
    this.afterAnswer = undefined;
    afterAnswer?.();
  }

  #refuse(code: JSONRPCErrorCode, why: string): void {
    this.#send(createJSONRPCErrorResponse(null, code, why));
  }

  #send(message: unknown): void {
    if (!this.stream.writable) return;
    if (this.stream.writableLength > MOST_UNREAD_BYTES) this.stream.destroy();
    else this.stream.write(`${JSON.stringify(message)}\n`);
  }
}

function errorResponse(id: JSONRPCID, error: unknown) {
  if (error instanceof z.ZodError)
    return createJSONRPCErrorResponse(id, JSONRPCErrorCode.InvalidParams, z.prettifyError(error));
  // By shape, because the runtimes' bundles have classes of their own.
  const { exitCode, diagnostics, phase } = error as Partial<UserError & TaskEnd>;
  if (diagnostics || phase || codeOf(error)) {
    return createJSONRPCErrorResponse(id, USER_ERROR_CODE, messageOf(error), {
      exitCode: diagnostics ? exitCode : 1,
      diagnostics,
    });
  }
  console.error(error);
  return createJSONRPCErrorResponse(id, JSONRPCErrorCode.InternalError, messageOf(error));
}
