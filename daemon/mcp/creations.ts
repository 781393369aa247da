// A sandbox may take longer to start than a client waits for one call, so its creation goes on between calls.
import { isDeepStrictEqual } from 'node:util';
import type { Params, Result } from '../../schema/protocol';
import { abortable, ignore, orTimeout } from '../system/async';
import { type Context, isCalledOff } from './tool';

type Request = Params<'sandbox.create'>;

interface Creation {
  request: Request;
  result: Promise<Result<'sandbox.create'>>;
  activity?: string;
  state: 'starting' | 'created' | 'failed';
  /** The daemon then removes what there is of it. */
  stop(): void;
}

/** By name, until a call has told how it ended. */
const creations = new Map<string, Creation>();

export async function create(context: Context, request: Request, waitSeconds: number) {
  const { name } = request;
  const creation = (await joinable(context, request)) ?? (await begin(context, request));
  try {
    const created = await abortable(orTimeout(waitSeconds * 1000, creation.result), context.signal);
    const next = 'Call `sandbox_create` again with the same input to wait for it.';
    if (!created) return { name, state: 'starting', activity: creation.activity, next };
    creations.delete(name);
    return created;
  } catch (error) {
    if (!context.signal.aborted || isCalledOff(context)) abandon(name);
    throw error;
  }
}

/** Says whether it was still starting. */
export function abandon(name: string): boolean {
  const creation = creations.get(name);
  creations.delete(name);
  creation?.stop();
  return creation?.state === 'starting';
}

async function joinable({ call, caller }: Context, request: Request): Promise<Creation | undefined> {
  const earlier = creations.get(request.name);
  if (!earlier) return undefined;
  if (!isDeepStrictEqual(earlier.request, request)) {
    if (earlier.state !== 'starting') return undefined;
    throw new Error(
      `"${request.name}" is being created with other inputs. Choose another name, or call \`sandbox_remove\``,
    );
  }
  if (earlier.state !== 'created') return earlier;
  // Somebody may have removed it since.
  const { sandboxes } = await call('sandbox.list', { caller: caller() });
  return sandboxes.some(({ name, state }) => name === request.name && state === 'running') ? earlier : undefined;
}

async function begin(context: Context, request: Request): Promise<Creation> {
  const connection = await context.connectApart();
  const rival = creations.get(request.name);
  if (rival?.state === 'starting') {
    connection.close();
    return (await joinable(context, request)) ?? rival;
  }
  const creation: Creation = {
    request,
    result: connection.call('sandbox.create', request),
    state: 'starting',
    stop: () => connection.close(),
  };
  const stopListening = connection.on('request.progress', ({ text }) => {
    creation.activity = text || undefined;
  });
  const end = (state: Creation['state']) => () => {
    creation.state = state;
    stopListening();
    connection.close();
  };
  creation.result.then(end('created'), end('failed')).catch(ignore);
  creations.set(request.name, creation);
  return creation;
}
