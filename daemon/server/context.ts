import type { Method, Request, Result } from '../../schema/protocol';
import type { Engine } from '../engine/engine';
import type { Server } from './server';
import type { Session } from './session';

export interface Context {
  server: Server;
  engine: Engine;
  session: Session;
}

export type Handlers<Methods extends Method = Method> = {
  [M in Methods]: (request: Request<M>, context: Context) => Result<M> | Promise<Result<M>>;
};
