import type { Method, Request, Result } from '../../schema/protocol';
import type { Engine } from '../engine/engine';
import type { Progress } from '../engine/runtime/progress';
import type { Server } from './server';
import type { Session } from './session';

export interface Context {
  server: Server;
  engine: Engine;
  session: Session;
}

/** For a long request, which ends with its client. */
export function progressOf(session: Session): Progress {
  return { signal: session.signal, activity: (text) => session.emit('request.progress', { text }) };
}

export type Handlers<Methods extends Method = Method> = {
  [M in Methods]: (request: Request<M>, context: Context) => Result<M> | Promise<Result<M>>;
};
