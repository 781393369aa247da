import type { TerminalSize } from '../../schema/terminal';
import { readLog } from '../client/follow';
import { ignore } from '../system/async';
import type { Context } from './context';
import type { CommonOptions } from './options';
import { terminalSize } from './terminal/size';

/** A command where a task or service runs. */
export function shell(
  context: Context,
  name: string,
  options: CommonOptions & { container?: string; sandbox?: boolean },
): Promise<void> {
  const { container, sandbox } = options;
  const request = { caller: context.caller(options), name, container, sandbox, command: context.args };
  return joinStream(context, (terminal) => context.call('stream.shell', { ...request, terminal }));
}

/** Joins this terminal, or these pipes, to the stream that `open` starts, and ends with its exit code. */
export async function joinStream(
  context: Context,
  open: (terminal: TerminalSize | undefined) => Promise<{ id: string; log: string; errorLog?: string }>,
): Promise<void> {
  const connection = await context.connect();
  const { stdin, stdout, stderr } = process;
  const { userTerminal } = await import('./terminal/user-terminal');
  const terminal = stdin.isTTY && stdout.isTTY ? terminalSize() : undefined;
  const { id, log, errorLog } = await open(terminal);

  const hangUp = () => void connection.call('stream.close', { id }).catch(ignore);
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.once(signal, hangUp);
  // A write is answered once the command has started. Until then Ctrl-C ends the CLI; later it goes to the command.
  const forwardInput = async () => {
    await connection.call('stream.write', { id });
    const send = (data: Buffer) => connection.call('stream.write', { id, data: data.toString('base64') });
    if (terminal) {
      userTerminal.takeKeys((keys) => void send(keys).catch(ignore), { isExact: true });
      stdout.on('resize', () => void connection.call('stream.resize', { id, ...terminalSize() }).catch(ignore));
      return;
    }
    for await (const data of stdin) await send(data);
    await connection.call('stream.write', { id, end: true });
  };
  forwardInput().catch(ignore);
  const ended = connection.call('stream.wait', { id });
  ended.catch(ignore);
  const copy = async (from: string, write: (data: Buffer) => Promise<unknown>) => {
    for await (const data of readLog(connection, from, { isWhole: !terminal })) await write(data);
  };
  try {
    await Promise.all([
      copy(log, (data) => userTerminal.write(data)),
      errorLog && copy(errorLog, (data) => new Promise((resolve) => stderr.write(data, resolve))),
    ]);
    // A stream that has ended goes with the connection.
    context.exitCode = (await ended).exitCode;
  } catch (error) {
    await connection.call('stream.close', { id }).catch(ignore);
    throw error;
  }
}
