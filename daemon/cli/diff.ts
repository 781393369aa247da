import { CommanderError } from 'commander';
import { structuredPatch } from 'diff';
import { UserError } from '../../schema/errors';
import { differs, type ObjectChange, type ReleaseDiff } from '../../schema/reports';
import { describeChange } from '../client/text/changes';
import { type Colour, printable, type Style } from '../client/text/style';
import type { Context } from './context';
import { type CommonOptions, selectionOf } from './options';

/** As with diff(1), 1 means that something differs, so trouble is 2. */
const EXIT_TROUBLE = 2;
const COLOURS: Record<string, Colour> = { '+': 'green', '-': 'red' };

/** For a bad flag, where Commander would exit with 1. */
export function exitWithTrouble({ exitCode, code, message }: CommanderError): never {
  throw new CommanderError(exitCode && EXIT_TROUBLE, code, message);
}

export async function diff(context: Context, names: string[], options: CommonOptions): Promise<void> {
  const services = await compare(context, names, options).catch((error) => {
    const { message, diagnostics, exitCode = 1 } = error as UserError;
    throw new UserError(message, { diagnostics, exitCode: Math.max(exitCode, EXIT_TROUBLE) });
  });
  if (services.some(differs)) context.exitCode = 1;
  if (options.json) return context.printJson({ services });

  const { outStyle: style } = context;
  for (const { name, changes, notes } of services) {
    for (const change of changes) {
      context.print(style('bold', printable(`${name}: ${change.object} ${describeChange(change)}`)));
      if (['create', 'update'].includes(change.action) && change.before !== change.after)
        context.print(hunksOf(change, style));
    }
    for (const note of notes) context.say(`${context.style('yellow', 'note:')} ${printable(`${name}: ${note}`)}`);
  }
  if (!context.exitCode) context.say(services.length ? 'No differences.' : 'No service has "manifests" or "helm".');
}

async function compare(context: Context, names: string[], options: CommonOptions): Promise<ReleaseDiff[]> {
  const { services } = await context.call('services.diff', selectionOf(context, names, options));
  if (services.length) return services;
  // hammerkit ran a task of this name, and a CI job that was moved over must not pass having done nothing.
  const { tasks } = await context.call('project.list', { caller: context.caller(options) });
  if (tasks.some(({ name }) => name === 'diff'))
    throw new UserError('there is no release to compare. To run the task "diff": swage run diff');
  return services;
}

function hunksOf({ before, after }: ObjectChange, style: Style): string {
  const painted = (line: string) => {
    const colour = COLOURS[line.charAt(0)];
    return colour ? style(colour, printable(line)) : printable(line);
  };
  const { hunks } = structuredPatch('', '', before, after, '', '', { context: 4 });
  return hunks.map(({ lines }) => lines.map(painted).join('\n')).join(`\n${style('dim', ' …')}\n`);
}
