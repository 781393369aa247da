import type { Connection } from '../../client/connection';
import { readLog } from '../../client/follow';
import type { Logged } from '../../client/text/run-printer';
import { abortable, ignore } from '../../system/async';
import { terminalSize } from './size';
import { userTerminal } from './user-terminal';

export const CTRL_C = 3;

interface JoinOptions {
  write(data: Buffer): Promise<void>;
  /** Sees keys first, and returns true for those that it keeps. */
  onKeys(keys: Buffer): boolean;
  /** Where in the log to begin. */
  offset?: number;
  signal?: AbortSignal;
}

/** Joins this terminal, or these pipes, to a running task or host service, until that ends. */
export async function join(
  connection: Connection,
  { log, terminal, input }: Logged,
  { write, onKeys, offset, signal }: JoinOptions,
): Promise<void> {
  // These fail once it has ended, which the log tells too.
  const send = (data: Buffer) => connection.call('terminal.write', { log, data: data.toString('base64') });
  const resize = () => void connection.call('terminal.resize', { log, ...terminalSize() }).catch(ignore);
  const isSized = terminal && process.stdout.isTTY;
  if (isSized) {
    resize();
    process.stdout.on('resize', resize);
  }
  let letGo: (() => void) | undefined;
  if (input && terminal && userTerminal.hasKeyboard)
    letGo = userTerminal.takeKeys((keys) => onKeys(keys) || void send(keys).catch(ignore), {
      isExact: input === 'keyboard',
    });
  else if (input) letGo = forwardInput(send, () => connection.call('terminal.write', { log, end: true }));
  const show = async () => {
    for await (const data of readLog(connection, log, { offset, signal })) await write(data);
  };
  try {
    await (signal ? abortable(show(), signal) : show());
  } catch (error) {
    if (!signal?.aborted) throw error;
  } finally {
    letGo?.();
    if (isSized) process.stdout.off('resize', resize);
    userTerminal.restoreModes();
  }
}

/** A chunk is read only when the last was taken, and the rest is left for the next task. */
function forwardInput(send: (data: Buffer) => Promise<unknown>, end: () => Promise<unknown>): () => void {
  const { stdin } = process;
  let isForwarding = true;
  const onData = (data: Buffer) => {
    stdin.pause();
    send(data).then(() => isForwarding && stdin.resume(), ignore);
  };
  const onEnd = () => void end().catch(ignore);
  if (stdin.readableEnded || (stdin.isTTY && !userTerminal.hasKeyboard)) onEnd();
  else stdin.on('data', onData).on('end', onEnd).on('error', onEnd).resume();
  return () => {
    isForwarding = false;
    stdin.off('data', onData).off('end', onEnd).off('error', onEnd).pause();
  };
}
