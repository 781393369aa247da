import type { Duplex } from 'node:stream';
import {
  createJSONRPCErrorResponse,
  isJSONRPCID,
  isJSONRPCRequest,
  JSONRPCErrorCode,
  type JSONRPCID,
  JSONRPCServer,
} from 'json-rpc-2.0';
import { z } from 'zod';
import type { UserError } from '../../schema/errors';
import { codeOf, messageOf } from '../../schema/errors';
import type { Caller, Method } from '../../schema/protocol';
import { methods } from '../../schema/protocol';
import { MOST_REQUEST_BYTES, USER_ERROR_CODE } from '../../schema/wire';
import { isTaskEnd } from '../engine/runtime/task-end';
import { ignore } from '../system/async';
import type { Context } from './context';
import { handlers } from './handlers';
import { readRequests } from './request-lines';
import type { Server } from './server';
import { Session } from './session';

const rpc = new JSONRPCServer<Context>({ errorListener: () => {} });
rpc.mapErrorToJSONRPCErrorResponse = errorResponse;
for (const name of Object.keys(methods) as Method[]) {
  rpc.addMethod(name, async (params, context) => {
    const request = methods[name].params.parse(params ?? {}) as { caller?: Caller };
    if (request.caller && !request.caller.passive) {
      context.engine.sandboxes.tend(request.caller);
      await context.server.sweeper.sweep(request.caller);
    }
    return handlers[name](request as never, context);
  });
}

/** Answers one client's requests until it leaves. */
export function serve(server: Server, stream: Duplex): void {
  const { engine, sessions } = server;
  const session = new Session(engine, stream);
  readRequests(stream, {
    onLine: (line) => void receive(line, { server, engine, session }),
    onTooLong() {
      refuse(session, JSONRPCErrorCode.InvalidRequest, `a request may be ${MOST_REQUEST_BYTES / 2 ** 20} MiB at most`);
      stream.end(() => stream.destroy());
    },
  });
  stream.on('error', ignore).on('close', () => void session.endWork().finally(() => sessions.delete(session)));
  sessions.add(session);
}

async function receive(line: string, context: Context): Promise<void> {
  if (!line.trim()) return;
  const { engine, session } = context;
  let message: unknown;
  try {
    message = JSON.parse(line);
  } catch (error) {
    return refuse(session, JSONRPCErrorCode.ParseError, messageOf(error));
  }
  if (!message || !isJSONRPCRequest(message) || !isJSONRPCID(message.id ?? null))
    return refuse(session, JSONRPCErrorCode.InvalidRequest, 'not a JSON-RPC 2.0 request');
  const response = await rpc.receive(message, context);
  if (response?.error) response.error.message = engine.runs.masks.hide(response.error.message);
  if (response) session.send(response);
}

function refuse(session: Session, code: JSONRPCErrorCode, why: string): void {
  session.send(createJSONRPCErrorResponse(null, code, why));
}

function errorResponse(id: JSONRPCID, error: unknown) {
  if (error instanceof z.ZodError)
    return createJSONRPCErrorResponse(id, JSONRPCErrorCode.InvalidParams, z.prettifyError(error));
  // By shape, because the runtimes' bundles have classes of their own.
  const { exitCode, diagnostics } = error as Partial<UserError>;
  if (diagnostics || isTaskEnd(error) || codeOf(error)) {
    return createJSONRPCErrorResponse(id, USER_ERROR_CODE, messageOf(error), {
      exitCode: diagnostics ? exitCode : 1,
      diagnostics,
    });
  }
  console.error(error);
  return createJSONRPCErrorResponse(id, JSONRPCErrorCode.InternalError, messageOf(error));
}
