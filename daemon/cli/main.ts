import { Command, CommanderError } from 'commander';
import { codeOf, EXIT_INTERRUPTED, messageOf, UserError } from '../../schema/errors';
import { BUILD } from '../system/build';
import { Context } from './context';
import { hasShownRun } from './foreground';
import { meansOwnTask } from './own-tasks';
import { addRunCommands } from './run-commands';

/** The error from writing to stdout, such as a full disk. */
let unwritten: unknown;

export function isWarm(): boolean {
  return process.argv[2] === 'sandbox' ? process.argv[3] === 'exec' : hasShownRun();
}

async function main(argv: string[]): Promise<void> {
  // Commander would mix what follows `--` up with task names.
  const dashes = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const program = new Command('swage')
    .description('Runs the tasks of a build file on the host, on Docker or on Kubernetes.')
    .version(BUILD.version)
    .option('--file <path>', 'the root build file (default: the nearest one, from here upward)')
    .option('--no-daemon', 'run in this process (the default when CI is set)')
    .option('--daemon', 'use the daemon although CI is set')
    .option('--verbose', 'say more, and show the stack of an unexpected error')
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();
  const context = new Context(program, argv.slice(dashes + 1), process.env, process.cwd());
  const words = argv.slice(0, dashes);
  try {
    if (await meansOwnTask(context, words)) words.unshift('run');
    // `run` and `sandbox exec` must start fast, so the other commands are loaded only when needed.
    if (words[0] === 'sandbox') (await import('./sandbox-commands')).addSandboxCommands(program, context);
    else addRunCommands(program, context);
    if (words[0] !== 'run' && words[0] !== 'sandbox')
      (await import('./other-commands')).addOtherCommands(program, context);
    await program.parseAsync(words, { from: 'user' });
  } catch (error) {
    context.exitCode = report(error, context, words.includes('--json'));
  }
  await context.close();
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
  );
  if (unwritten) context.say(`swage: cannot write to stdout: ${messageOf(unwritten)}`);
  process.exit(context.exitCode || (unwritten ? 1 : 0));
}

function report(error: unknown, context: Context, asJson: boolean): number {
  if (error instanceof CommanderError) {
    // Commander has written its message, or the help.
    if (asJson && error.exitCode)
      context.printJson({ phase: 'failed', error: error.message.replace(/^error: /, ''), diagnostics: [] });
    return error.exitCode;
  }
  const isForeseen = error instanceof UserError;
  const diagnostics = isForeseen ? error.diagnostics : [];
  const text = !isForeseen && context.isVerbose && error instanceof Error ? error.stack : messageOf(error);
  context.say(diagnostics.length ? `${text}` : `swage: ${text}`);
  if (asJson) context.printJson({ phase: 'failed', error: messageOf(error), diagnostics });
  return isForeseen ? error.exitCode : 1;
}

// A closed pipe, as with `| head`, is no reason for a stack trace.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (codeOf(error) === 'EPIPE' && !process.emit('SIGTERM')) process.exit(EXIT_INTERRUPTED);
    if (codeOf(error) !== 'EPIPE' && stream === process.stdout) unwritten ??= error;
  });
}
void main(process.argv.slice(2));
