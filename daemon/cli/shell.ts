import { readLog } from '../client/follow';
import { ignore } from '../system/async';
import type { Context } from './context';
import type { CommonOptions } from './options';

/** Joins this terminal, or these pipes, to a command in a container, and ends with its exit code. */
export async function shell(
  context: Context,
  name: string,
  options: CommonOptions & { container?: string; sandbox?: boolean },
): Promise<void> {
  const connection = await context.connect();
  const { stdin, stdout } = process;
  const size = () => ({ columns: stdout.columns || 80, rows: stdout.rows || 24 });
  const terminal = stdin.isTTY && stdout.isTTY ? size() : undefined;
  const { container, sandbox } = options;
  const { id, log } = await connection.call('stream.shell', {
    caller: context.caller(options),
    name,
    container,
    sandbox,
    command: context.args,
    terminal,
  });

  const hangUp = () => void connection.call('stream.close', { id }).catch(ignore);
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.once(signal, hangUp);
  // A write is answered once the command has started. Until then Ctrl-C ends the CLI; later it goes to the command.
  const forwardInput = async () => {
    await connection.call('stream.write', { id });
    if (terminal) {
      stdin.setRawMode(true);
      stdout.on('resize', () => void connection.call('stream.resize', { id, ...size() }).catch(ignore));
    }
    for await (const data of stdin) await connection.call('stream.write', { id, data: data.toString('base64') });
    await connection.call('stream.write', { id, end: true });
  };
  forwardInput().catch(ignore);
  const ended = connection.call('stream.wait', { id });
  ended.catch(ignore);
  try {
    for await (const data of readLog(connection, log, { isWhole: !terminal }))
      await new Promise((resolve) => stdout.write(data, resolve));
    context.exitCode = (await ended).exitCode;
  } finally {
    if (terminal) stdin.setRawMode(false);
    await connection.call('stream.close', { id }).catch(ignore);
  }
}
