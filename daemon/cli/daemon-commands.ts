import path from 'node:path';
import type { Command } from 'commander';
import { formatDuration, formatSize } from '../../schema/units';
import { connectIfRunning } from '../client/connect';
import { table } from '../client/text/style';
import { ignore, sleep } from '../system/async';
import { isRunning } from '../system/owner';
import type { Context } from './context';
import { withJson } from './options';

export function addDaemonCommands(program: Command, context: Context): void {
  const daemon = program.command('daemon').description("look after this workspace's daemon");
  withJson(daemon.command('status', { isDefault: true }))
    .description('say whether it runs; this does not start it')
    .action((options) => status(context, options));
  daemon
    .command('stop')
    .description('cancel its runs and end it')
    .action(() => stop(context));
  program
    .command('mcp')
    .description('serve the Model Context Protocol on stdio, for coding agents')
    .action(() => serveMcp(context));
  program
    .command('lsp')
    .description('serve the Language Server Protocol on stdio')
    .option('--stdio', 'accepted, since editors pass it')
    .action(() => require(path.join(__dirname, 'language.js')).serveOnStdio());
}

async function status(context: Context, { json }: { json?: boolean }): Promise<void> {
  const found = await (await connectIfRunning(context.address))?.connection.call('daemon.status', {});
  if (json) return context.printJson({ running: found !== undefined, ...found });
  if (!found) return context.print('The daemon is not running.');
  context.print(
    table([
      ['running', `pid ${found.pid}, version ${found.version}, for ${formatDuration(found.uptimeMs)}`],
      ['workspace', found.workspace],
      ['socket', found.socket],
      ['memory', formatSize(found.memoryBytes)],
      ['active runs', String(found.activeRuns)],
    ]),
  );
}

async function stop(context: Context): Promise<void> {
  const found = await connectIfRunning(context.address);
  if (!found) return context.say('The daemon is not running.');
  await found.connection.call('daemon.stop', {}).catch(ignore);
  await found.connection.closed;
  for (let polls = 0; polls < 200 && isRunning(found.build.pid); polls++) await sleep(10);
  context.say('Stopped the daemon.');
}

function serveMcp(context: Context): Promise<void> {
  const { serve }: typeof import('../mcp/main') = require(path.join(__dirname, 'mcp.js'));
  return serve({
    caller: (options) => context.caller(options),
    connect: () => context.connect(),
    connectApart: () => context.connectApart(),
  });
}
