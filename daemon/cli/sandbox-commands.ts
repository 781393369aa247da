import path from 'node:path';
import type { Command } from 'commander';
import { UserError } from '../../schema/errors';
import type { SandboxInfo } from '../../schema/sandboxes';
import { formatDuration, plural } from '../../schema/units';
import { verbOf } from '../client/text/changes';
import { type Colour, printable, table } from '../client/text/style';
import type { Context } from './context';
import { type CommonOptions, duration, withCaller, withJson } from './options';
import { callShowingProgress } from './request-progress';
import { joinStream } from './shell';

const LINE_COLOURS: Record<string, Colour> = { '+': 'green', '-': 'red', '@': 'cyan' };

export function addSandboxCommands(program: Command, context: Context): void {
  const sandbox = program.command('sandbox').description("work in a private, lasting copy of a task's container");
  withCaller(withJson(sandbox.command('create')))
    .description("start one with a task's image, files, variables, services and network limit")
    .argument('<task>')
    .requiredOption('--name <name>', 'what to call it')
    .option('--image <image>', "in place of the task's; a host task needs one")
    .option('--idle <duration>', 'end it after this long without use (default: the setting sandboxIdle)', duration)
    .action((task, options) => create(context, task, options));
  withJson(sandbox.command('ls'))
    .description('list the sandboxes of all environments')
    .action((options) => list(context, options));
  sandbox
    .command('exec')
    .description('run the command after -- in it, or open a shell')
    .argument('<name>')
    .argument('[misplaced...]')
    .usage('<name> [-- command...]')
    .action((name, misplaced) => exec(context, name, misplaced));
  withJson(sandbox.command('diff'))
    .description('print its unapplied changes as a patch')
    .argument('<name>')
    .argument('[path...]')
    .action((name, paths, options) => diff(context, name, paths, options));
  withJson(sandbox.command('apply'))
    .description('write its changes to the workspace, or none if you have changed one of the files meanwhile')
    .argument('<name>')
    .argument('[path...]')
    .action((name, paths, options) => apply(context, name, paths, options));
  withJson(sandbox.command('rm'))
    .description('remove it with its services')
    .argument('<name>')
    .option('--force', 'even if it has unapplied changes, which go to the trash as a patch')
    .action((name, options) => remove(context, name, options));
  // A sandbox remembers its environment, so that a script may pass the same flags to every command.
  for (const command of sandbox.commands.slice(1)) command.option('--env <name>', 'accepted; a sandbox knows its own');
}

async function create(
  context: Context,
  task: string,
  options: CommonOptions & { name: string; image?: string; idle?: string },
): Promise<void> {
  const { name, image, idle } = options;
  const created = await callShowingProgress(context)('sandbox.create', {
    caller: context.caller(options),
    task,
    name,
    image,
    idle,
  });
  if (options.json) return context.printJson(created);
  sayNotes(context, created.notes);
  context.print(`Created ${name}. "swage sandbox exec ${name}" opens a shell in it.`);
}

async function list(context: Context, { json }: CommonOptions): Promise<void> {
  const { sandboxes } = await context.call('sandbox.list', { caller: context.caller() });
  if (json) return context.printJson({ sandboxes });
  if (!sandboxes.length) return context.say('There are no sandboxes.');
  const header = ['NAME', 'TASK', 'ENVIRONMENT', 'STATE', 'SERVICES', 'ENDS IN'].map((text) =>
    context.outStyle('dim', text),
  );
  context.print(table([header, ...sandboxes.map((each) => rowOf(each).map(printable))]));
  sayNotes(
    context,
    sandboxes.flatMap(({ name, problem }) => (problem ? `${name}: ${problem}` : [])),
  );
}

function rowOf({ name, task, environment = 'default', state, services, expiresAt }: SandboxInfo): string[] {
  const shown = services.map((each) => (each.state === 'running' ? each.name : `${each.name} (${each.state})`));
  const left = Math.round((Date.parse(expiresAt) - Date.now()) / 1000) * 1000;
  return [
    name,
    task,
    environment,
    state,
    shown.join(', ') || '-',
    left > 0 && state !== 'starting' ? formatDuration(left) : '-',
  ];
}

function exec(context: Context, name: string, misplaced: string[]): Promise<void> {
  if (misplaced.length)
    throw new UserError(`put -- before the command: swage sandbox exec ${name} -- ${misplaced.join(' ')}`);
  return joinStream(context, (terminal) =>
    context.call('sandbox.shell', {
      caller: context.caller(),
      name,
      command: context.args,
      terminal,
      separateErrors: true,
    }),
  );
}

async function diff(context: Context, name: string, paths: string[], { json }: CommonOptions): Promise<void> {
  const found = await context.call('sandbox.diff', selectionOf(context, name, paths));
  if (json) return context.printJson(found);
  if (!found.changes.length) return context.say(`${name} has no unapplied changes.`);
  if (!process.stdout.isTTY) process.stdout.write(context.outputFilter()(Buffer.from(found.diff)));
  else
    context.print(
      found.diff
        .replace(/\n$/, '')
        .split('\n')
        .map((line) => styled(context, line))
        .join('\n'),
    );
  sayNotes(
    context,
    found.changes.flatMap(({ path: file, conflict }) => (conflict ? `${file} cannot be applied: ${conflict}` : [])),
  );
}

function styled({ outStyle }: Context, line: string): string {
  const [colour, text] = [LINE_COLOURS[line.charAt(0)], line.replace(/\r$/, '').split('\t').map(printable).join('\t')];
  return colour ? outStyle(colour, text) : text;
}

async function apply(context: Context, name: string, paths: string[], { json }: CommonOptions): Promise<void> {
  const result = await context.call('sandbox.apply', selectionOf(context, name, paths));
  if (json) return context.printJson(result);
  if (!result.applied.length) return context.say(`${name} has no unapplied changes.`);
  context.print(table(result.applied.map((change) => [verbOf(change), printable(change.path)])));
  context.say(`Applied ${plural(result.applied.length, 'change')}.`);
  sayNotes(context, result.notes);
}

async function remove(
  context: Context,
  name: string,
  { json, force }: CommonOptions & { force?: boolean },
): Promise<void> {
  const result = await context.call('sandbox.remove', { caller: context.caller(), name, force });
  if (json) return context.printJson(result);
  sayNotes(context, result.notes);
  context.print(`Removed ${name}.${result.saved ? ` Its unapplied changes are in ${result.saved}` : ''}`);
}

/** The user's paths are from the current folder, and the protocol's from the workspace. */
function selectionOf(context: Context, name: string, paths: string[]) {
  const fromTop = (each: string) =>
    path.relative(path.dirname(context.file), path.resolve(context.cwd, each)).replaceAll(path.sep, '/');
  return { caller: context.caller(), name, paths: paths.length ? paths.map(fromTop) : undefined };
}

function sayNotes(context: Context, notes: string[]): void {
  for (const note of notes) context.say(context.style('dim', printable(note)));
}
