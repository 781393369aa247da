import fs from 'node:fs';
import path from 'node:path';
import { type Command, Option } from 'commander';
import { BUILD_FILE_NAMES } from '../../schema/discovery';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import { type Diagnostic, formatDiagnostic, type GitInclude, type Listing } from '../../schema/reports';
import { starterFile } from '../../schema/starter';
import { markedText } from '../../schema/status';
import { plural } from '../../schema/units';
import { buildFileIn, placeForBuildFile } from '../client/discover';
import { printable, TONE_COLOURS, table } from '../client/text/style';
import { type AffectedOptions, findAffected, withAffected } from './affected';
import type { Context } from './context';
import { GRAPH_FORMATS, graphOf } from './graph-formats';
import { type CommonOptions, selectionOf, withJson, withSelection } from './options';

const MOST_STATUS_COLUMNS = 44;

export function addProjectCommands(program: Command, context: Context): void {
  withAffected(withSelection(program.command('ls')))
    .description('list tasks and services')
    .option('--no-status', 'leave out whether each task is up to date, which takes a look at its files')
    .action((options) => list(context, options));
  withSelection(program.command('validate'))
    .description('report all problems of the build files')
    .action((options) => validate(context, options));
  withSelection(program.command('graph'))
    .description('print what depends on what')
    .argument('[task...]')
    .addOption(new Option('--format <format>', 'how to print it').choices(Object.keys(GRAPH_FORMATS)).default('text'))
    .action((names, options) => graph(context, names, options));
  program
    .command('init')
    .description('write a first build file')
    .action(() => init(context));
  withJson(program.command('includes').description('build files from git').command('pull'))
    .description('fetch them again, moving each to where its ref points now')
    .action((options) => pullIncludes(context, options));
  withJson(program.command('doctor'))
    .description('check the set-up')
    .option('--env <name>', 'the environment to check')
    .action((options) => doctor(context, options));
}

export async function list(
  context: Context,
  options: CommonOptions & AffectedOptions & { status?: boolean },
): Promise<void> {
  const selection = selectionOf(context, undefined, options);
  const affected = await findAffected(context, undefined, options);
  const all = await context.call('project.list', { ...selection, status: options.status ?? true });
  const names = new Set(affected?.tasks.map(({ name }) => name));
  const listing = affected
    ? { ...all, tasks: all.tasks.filter(({ name }) => names.has(name)), services: [], affected }
    : all;
  const { tasks, services } = listing;
  const { outStyle: style } = context;
  sayErrors(context, listing);
  if (listing.loads && !affected && !tasks.length && !services.length && (options.filter || options.exclude)) {
    context.say('swage: nothing matches the filters');
    context.exitCode = EXIT_NOT_FOUND;
  }
  if (options.json) return context.printJson(listing);

  const row = (info: (typeof tasks | typeof services)[number]) => {
    const ports =
      'ports' in info
        ? info.ports.map(
            ({ host, container, protocol, shown }) =>
              shown ??
              `${host === undefined ? ':' : `127.0.0.1:${host || 'any'} → `}${container}${protocol ? '/udp' : ''}`,
          )
        : [];
    const made = 'ports' in info ? info.deploys : info.builds && `builds ${info.builds[0] ?? 'an image'}`;
    const where = [('ports' in info ? info.shownImage : undefined) ?? info.image ?? made ?? [], ...new Set(ports)]
      .flat()
      .join(', ');
    return [
      `  ${style('bold', printable(info.name))}`,
      'status' in info && info.status
        ? style(TONE_COLOURS[info.status.tone], shortened(printable(markedText(info.status))))
        : '',
      printable(info.description?.split('\n')[0] ?? ''),
      where && style('dim', printable(where)),
    ];
  };
  if (tasks.length) context.print(`Tasks\n${table(tasks.map(row))}`);
  if (services.length) context.print(`${tasks.length ? '\n' : ''}Services\n${table(services.map(row))}`);
}

/** A long reason would push the descriptions of all tasks aside. `swage explain` has it whole. */
function shortened(text: string): string {
  return text.length > MOST_STATUS_COLUMNS ? `${text.slice(0, MOST_STATUS_COLUMNS - 1)}…` : text;
}

function sayErrors(context: Context, { diagnostics, loads }: Listing): void {
  for (const error of diagnostics.filter(({ severity }) => severity === 'error')) context.say(shown(context, error));
  if (!loads) context.exitCode = 1;
}

/** With a path that works from where the user is. */
function shown(context: Context, diagnostic: Diagnostic): string {
  const file = path.relative(
    fs.realpathSync.native(context.cwd),
    path.resolve(path.dirname(context.file), diagnostic.file),
  );
  return printable(formatDiagnostic({ ...diagnostic, file }));
}

async function validate(context: Context, options: CommonOptions): Promise<void> {
  const result = await context.call('project.validate', selectionOf(context, undefined, options));
  const errors = result.diagnostics.filter(({ severity }) => severity === 'error').length;
  if (errors) context.exitCode = 1;
  if (options.json) return context.printJson(result);
  for (const diagnostic of result.diagnostics) context.print(shown(context, diagnostic));
  context.say(
    result.diagnostics.length
      ? `${plural(errors, 'error')}, ${plural(result.diagnostics.length - errors, 'warning')}`
      : 'No problems.',
  );
}

async function graph(
  context: Context,
  names: string[],
  options: CommonOptions & { format: keyof typeof GRAPH_FORMATS },
): Promise<void> {
  const listing = await context.call('project.list', { caller: context.caller(options) });
  sayErrors(context, listing);
  const isNarrowed = names.length || options.filter || options.exclude;
  const selected = isNarrowed
    ? (await context.call('project.list', selectionOf(context, names, options))).tasks
    : undefined;
  if (listing.loads && selected?.length === 0)
    throw new UserError('no task matches the filters', { exitCode: EXIT_NOT_FOUND });
  const nodes = graphOf(
    listing,
    selected?.map(({ name }) => name),
  );
  if (!options.json) return context.print(GRAPH_FORMATS[options.format](nodes));
  context.printJson({
    nodes: nodes.map(({ name, kind, edges }) => ({
      name,
      kind,
      dependsOn: edges.map((edge) => ({ name: edge.name, kind: edge.kind })),
    })),
  });
}

function init(context: Context): void {
  const given: string | undefined = context.program.opts().file;
  const named = given === undefined ? undefined : path.resolve(context.cwd, given);
  if (named && !fs.existsSync(path.dirname(named))) throw new UserError(`no folder at ${path.dirname(given ?? '')}`);
  const place = placeForBuildFile(named ? path.dirname(named) : context.cwd);
  const target = named ?? path.join(place.folder, BUILD_FILE_NAMES[0]);
  const existing = fs.existsSync(target) ? target : !named && buildFileIn(place.folder);
  if (existing) throw new UserError(`${path.basename(existing)} is already here`);
  const imports = fs.realpathSync.native(path.dirname(target)) === place.folder ? place.imports : [];
  fs.writeFileSync(target, starterFile(imports), { flag: 'wx' });
  const shown = given ?? path.relative(fs.realpathSync.native(context.cwd), target);
  context.say(
    imports.length
      ? `Wrote ${shown}, which imports ${imports.join(' and ')}. Try "swage ls".`
      : `Wrote ${shown}. Try "swage example".`,
  );
}

async function pullIncludes(context: Context, options: CommonOptions): Promise<void> {
  const result = await context.call('includes.pull', { caller: context.caller() });
  if (options.json) return context.printJson(result);
  if (!result.includes.length) return context.say('No build file comes from git.');
  const row = ({ url, ref, commit, before = commit }: GitInclude) => [
    printable(url),
    printable(ref),
    [...new Set([before, commit])].map((each) => each.slice(0, 12)).join(' → '),
  ];
  context.print(table(result.includes.map(row)));
}

const CHECK_LOOKS = { ok: ['green', '✓'], warning: ['yellow', '!'], error: ['red', '✗'] } as const;

async function doctor(context: Context, options: CommonOptions): Promise<void> {
  context.allowNoProject();
  const result = await context.call('doctor', { caller: context.caller(options) });
  if (result.checks.some(({ status }) => status === 'error')) context.exitCode = 1;
  if (options.json) return context.printJson(result);
  const rows = result.checks.map(({ name, status, message }) => [
    `${context.outStyle(CHECK_LOOKS[status][0], CHECK_LOOKS[status][1])} ${name}`,
    printable(message),
  ]);
  context.print(table(rows));
}
