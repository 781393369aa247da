import { onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import type { RuntimeRig } from './contract';

type Project = ReturnType<RuntimeRig['project']>;

/** A client of a project's running daemon, whose `call` fills in the caller and a sandbox's name. */
export async function sandboxClient(p: Project, name: string) {
  const { connection, build } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  const caller = { file: `${p.dir}/swage.yaml`, env: p.env, home: p.home };
  const call = (method: string, params = {}) => connection.call(`sandbox.${method}`, { caller, name, ...params });
  const run = async (script: string, params = {}) => (await call('run', { script, ...params })).output;

  /** Returns the function that gives the latest list. */
  async function watch() {
    let latest = [];
    connection.on('sandboxes.changed', ({ sandboxes }) => {
      latest = sandboxes;
    });
    await call('watch');
    return () => latest;
  }
  return { call, run, watch, pid: build.pid, closed: connection.closed, close: () => connection.close() };
}
