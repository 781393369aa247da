import { EXIT_INTERRUPTED } from '../../schema/errors';
import type { Params } from '../../schema/protocol';
import { isFailure, type RunRecord } from '../../schema/reports';
import type { TerminalSize } from '../../schema/terminal';
import { ConnectionLost } from '../client/connection';
import { MOST_REPLAYED_BYTES } from '../client/text/run-printer';
import { printable } from '../client/text/style';
import { deferred, ignore } from '../system/async';
import type { Context } from './context';
import { addToSummary, isOnActions, summaryPageOf } from './github-actions';
import { callShowingProgress } from './request-progress';
import { type LogMode, RunView } from './run-view';
import { printsToTerminal, terminalSize } from './terminal/size';

export interface ViewOptions {
  log?: LogMode;
  replay?: keyof typeof MOST_REPLAYED_BYTES;
  json?: boolean;
}

let isRunShown = false;

export function hasShownRun(): boolean {
  return isRunShown;
}

function logModeOf({ env, isCi }: Context, { log }: ViewOptions, isWatch = false): LogMode {
  // A fold holds the lines of one task.
  if (!log && isOnActions(env) && !isWatch) return 'grouped';
  const canRedraw = process.stderr.isTTY && env.TERM !== 'dumb';
  if (log === 'interactive' && !canRedraw) return 'live';
  return log ?? (canRedraw && !isCi ? 'interactive' : 'live');
}

export function terminalFor(context: Context, { json }: ViewOptions): TerminalSize | undefined {
  return printsToTerminal(context) && !json ? terminalSize() : undefined;
}

/** Starts a run or a watch, shows it, and stays until it has ended. Ctrl-C stops it gently, a second one by force. */
export async function runInForeground(
  context: Context,
  request: Params<'run.start'>,
  options: ViewOptions,
): Promise<RunRecord | undefined> {
  const connection = await context.connect();
  const finished = deferred();
  let last: RunRecord | undefined;
  let watchState: 'running' | 'idle' | 'ended' = request.watch ? 'running' : 'ended';
  let interruptions = 0;
  let hasQuit = false;

  const settle = () => {
    if (view.isBusy || !last) return;
    if (watchState === 'ended') finished.resolve();
    if (watchState === 'idle') view.say(context.style('dim', 'Watching for changes. Press Ctrl-C to stop.'));
  };
  const onEnd = (run: RunRecord) => {
    last = run;
    isRunShown = true;
    settle();
  };
  const view = new RunView(context, connection, {
    mode: logModeOf(context, options, request.watch),
    json: options.json,
    mostReplayedBytes:
      MOST_REPLAYED_BYTES[options.replay ?? (process.stdout.isTTY && !request.watch ? 'short' : 'none')],
    showsServiceLogs: request.up && request.watch,
    onEnd,
    control: { caller: request.caller, interrupt: (how) => interrupt(how) },
  });
  let isRemote = false;
  connection.on('run.updated', (update) => {
    if (update.remote && !isRemote)
      view.say(
        context.style(
          'dim',
          printable(`Remote run ${update.id} in ${update.remote.namespace}. It goes on if this terminal closes.`),
        ),
      );
    isRemote ||= !!update.remote;
    view.update(update);
  });
  connection.on('watch.updated', ({ state, message }) => {
    watchState = state;
    if (state === 'ended') view.closePanes();
    if (message) view.say(context.style('yellow', printable(message)));
    else settle();
  });

  // There is no run to cancel yet, and what leads up to one ends with the connection.
  let isPreparing = !!request.remote;
  connection.on('includes.fetching', ({ url, ref }) => {
    isPreparing = true;
    view.say(context.style('dim', printable(`fetching ${url} at ${ref}`)));
  });

  const starting = callShowingProgress(context)('run.start', {
    ...request,
    foreground: true,
    terminal: terminalFor(context, options),
    hasInput: true,
    isInputPiped: printsToTerminal(context) && !process.stdin.isTTY,
  });
  const interrupt = ({ isQuit = false } = {}) => {
    hasQuit ||= isQuit;
    view.closePanes();
    if (isPreparing) process.exit(EXIT_INTERRUPTED);
    if (interruptions === 0 && watchState === 'idle') view.say('');
    else if (interruptions === 0) view.say(context.style('yellow', 'Stopping. Press Ctrl-C again to force it.'));
    if (interruptions === 0 && watchState !== 'idle' && !isQuit) context.exitCode = EXIT_INTERRUPTED;
    if (interruptions >= 2) process.exit(EXIT_INTERRUPTED);
    const force = interruptions++ > 0;
    starting.then(({ id, watch }) => connection.call('run.cancel', { id: watch ?? id, force })).catch(ignore);
  };
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => interrupt());
  process.on('SIGHUP', () => (isRemote ? process.exit(EXIT_INTERRUPTED) : interrupt()));
  try {
    await starting;
    isPreparing = false;
    const isLost = await Promise.race([
      finished.promise,
      connection.closed.then(() => new Promise((resolve) => setTimeout(resolve, 50, true))),
    ]);
    if (isLost) throw new ConnectionLost();
  } finally {
    view.close();
  }
  if (last && isOnActions(context.env)) addToSummary(context, summaryPageOf(last));
  if (view.wasInterrupted && last?.phase === 'failed') context.exitCode ||= EXIT_INTERRUPTED;
  const isAsWished = last?.phase === 'succeeded' || (hasQuit && !last?.tasks.some(({ phase }) => isFailure(phase)));
  if ((!request.watch && !isAsWished) || last?.remote?.fetchError) context.exitCode ||= 1;
  return last;
}
