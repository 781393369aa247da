import { onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import { readLog } from '../../daemon/client/follow';
import { type project, until } from './project';

export const SIZE = { columns: 100, rows: 30 };

/** A client of the project's daemon that runs tasks as a terminal or an editor does. */
export async function clientOf(p: Pick<ReturnType<typeof project>, 'dir' | 'env' | 'home' | 'swage'>) {
  await p.swage(['ls']);
  const { connection } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  const caller = { file: `${p.dir}/swage.yaml`, env: p.env, home: p.home };

  /** Texts are latin1, one character a byte. */
  function screenOf(log: string) {
    let text = '';
    const whole = (async () => {
      for await (const data of readLog(connection, log)) text += Buffer.from(data).toString('latin1');
      return text;
    })().catch(() => text);
    const shows = (part: string) =>
      until(
        () => text.includes(part),
        () => `${JSON.stringify(part)} in ${JSON.stringify(text.slice(-2000))}`,
        30_000,
      );
    return { whole, shows };
  }

  async function run(name: string, request: object = { terminal: SIZE }) {
    const { id } = await connection.call('run.start', { caller, names: [name], force: true, ...request });
    const record = async () => (await connection.call('run.get', { id })).tasks.find((task) => task.name === name);
    const { log, error } = await until(async () => {
      const task = await record();
      return (task?.log || task?.endedAt) && task;
    }, `${name} to start`).then((task) => task || { log: undefined, error: undefined });
    if (!log) throw new Error(`${name} did not start: ${error}`);
    const { whole, shows } = screenOf(log);
    return {
      shows,
      type: (data: string | Buffer, { end = false } = {}) =>
        connection.call('terminal.write', { log, data: Buffer.from(data).toString('base64'), end }),
      resize: (columns: number, rows: number) => connection.call('terminal.resize', { log, columns, rows }),
      cancel: () => connection.call('run.cancel', { id }),
      async ended() {
        await until(async () => (await record()).endedAt, `${name} to end`, 30_000);
        return { ...(await record()), screen: await whole };
      },
    };
  }
  return { connection, caller, run, screenOf };
}
