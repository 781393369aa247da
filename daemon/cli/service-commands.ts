import type { Command } from 'commander';
import { UserError } from '../../schema/errors';
import { WITHOUT_PODS, type Workload } from '../../schema/reports';
import { printable, table } from '../client/text/style';
import type { Context } from './context';
import { diff, exitWithTrouble } from './diff';
import { runInForeground } from './foreground';
import { onlyNameFor } from './names';
import { type CommonOptions, selectionOf, withCaller, withJson, withSelection } from './options';
import { remoteWorkOf, withRemote } from './remote';
import { restart } from './restart';
import { type RunOptions, requestOf, withRunOptions } from './run-commands';
import { shell } from './shell';

export function addServiceCommands(program: Command, context: Context): void {
  withRunOptions(program.command('up'))
    .description('start services, and leave them running; with --watch, keep them current until Ctrl-C')
    .argument('[service...]')
    .option('-d, --detach', 'accepted, since this is what up does')
    .option(
      '--profile <name>',
      'start the services of this profile too (default: COMPOSE_PROFILES)',
      (name, names: string[] = []) => [...names, name],
    )
    .option('--take-over', 'let a release take objects that exist and are not its own')
    .option('--prune-all', 'prune claims, namespaces and resource definitions too')
    .action((names, options) => up(context, names, options));
  withSelection(program.command('down'))
    .description('stop the services that up started')
    .argument('[service...]')
    .option('--volumes', 'delete their named volumes too')
    .option('--prune-all', "delete releases' claims, namespaces and resource definitions too")
    .option('--no-hooks', "do not run charts' delete hooks")
    .action((names, options) => down(context, names, options));
  withCaller(withJson(program.command('restart')))
    .description('start a service anew, or a continuous task of a run or a watch')
    .argument('[name]')
    .action((name, options) => (name ? restart(context, name, options) : runOwnTask(context, 'restart', options)));
  withSelection(program.command('diff'))
    .description('show what up would change in releases, and what was changed by hand; exits with 1 if anything')
    .argument('[service...]')
    .exitOverride(exitWithTrouble)
    .action((names, options) => diff(context, names, options));
  withRunOptions(program.command('package'))
    .description('build the image <registry>/<service> of each container service, with its files inside')
    .argument('<registry>')
    .argument('[service...]')
    .option('--push', 'push the images')
    .option('--build-override-user', 'run them as user 1000, who owns the files')
    .option('-u, --username <name>', 'for the registry (default: what docker login stored)')
    .option('-p, --password <password>', 'for the registry')
    .action((registry, names, options) => packageServices(context, registry, names, options));
  withCaller(withJson(program.command('ps')))
    .description('list what is running, and where')
    .action((options) => ps(context, options));
  withRemote(withCaller(program.command('shell')))
    .description(
      'open a terminal in a running task, service or pod, or in a fresh sandbox of a task; a command may follow --',
    )
    .argument('<name>')
    .option('--container <name>', 'which container of the pod')
    .option('--sandbox', 'a fresh sandbox, even if the task has a container')
    .action(async (name, options) => {
      const remote = await remoteWorkOf(context, name, options);
      if (!remote) return shell(context, await onlyNameFor(context, name), options);
      const { pod, environment } = await context.call('remote.pod', {
        caller: context.caller(options),
        id: remote.run.id,
        name: remote.name,
      });
      return shell(context, pod, { ...options, env: environment });
    });
  withCaller(withJson(program.command('attach')))
    .description('show a running task or host service, and type to it')
    .argument('[name]')
    .action(async (name, options) =>
      name
        ? (await import('./attach')).attach(context, await onlyNameFor(context, name))
        : runOwnTask(context, 'attach', options),
    );
}

async function up(
  context: Context,
  names: string[],
  { profile: profiles, ...options }: RunOptions & { profile?: string[] },
): Promise<void> {
  const record = await runInForeground(context, { ...requestOf(context, names, options), up: true, profiles }, options);
  if (options.json) context.printJson(record);
  else if (!options.watch && record?.phase === 'succeeded')
    context.say(record.targets.length ? 'They keep running until "swage down".' : 'The build file has no services.');
}

/** A build file may have a task of that name. */
async function runOwnTask(context: Context, command: 'restart' | 'attach', options: CommonOptions): Promise<void> {
  const { tasks } = await context.call('project.list', { caller: context.caller(options) });
  if (!tasks.some(({ name }) => name === command))
    throw new UserError(`name the service or the task to ${command === 'attach' ? 'attach to' : command}`);
  const record = await runInForeground(context, requestOf(context, [command], options), options);
  if (options.json) context.printJson(record);
}

async function down(
  context: Context,
  names: string[],
  options: CommonOptions & { volumes?: boolean; pruneAll?: boolean; hooks?: boolean },
): Promise<void> {
  const { volumes, pruneAll, hooks } = options;
  const result = await context.call('services.down', {
    ...selectionOf(context, names, options),
    volumes,
    pruneAll,
    hooks,
  });
  if (options.json) return context.printJson(result);
  context.say(result.stopped.length ? `Stopped ${printable(result.stopped.join(', '))}.` : 'Nothing was up.');
  for (const note of result.notes) context.say(`${context.style('yellow', 'note:')} ${printable(note)}`);
}

interface PackageOptions extends RunOptions {
  push?: boolean;
  buildOverrideUser?: boolean;
  username?: string;
  password?: string;
}

async function packageServices(context: Context, registry: string, names: string[], given: PackageOptions) {
  const { push, buildOverrideUser: overrideUser, username: user, password, ...options } = given;
  if (!user !== !password) throw new UserError('--username and --password go together');
  const login = user && password ? { user, password } : undefined;
  const request = { ...requestOf(context, names, options), package: { registry, push, overrideUser, login } };
  const record = await runInForeground(context, request, options);
  if (options.json) context.printJson(record);
}

async function ps(context: Context, options: CommonOptions): Promise<void> {
  const caller = context.caller(options);
  const [listed, { services }] = await Promise.all([
    context.call('workloads.list', { caller }),
    context.call('services.status', { caller }),
  ]);
  const result = { ...listed, services };
  if (options.json) return context.printJson(result);
  const shown = services.filter(({ state }) => state !== 'stopped');
  if (!result.workloads.length && !shown.length) return context.say('Nothing is running.');
  const statuses = shown.map(({ name, text, ports }) => [printable(name), printable(text), describePorts(ports)]);
  if (shown.length) context.print(`${table([['SERVICE', 'STATUS', 'PORTS'], ...statuses])}\n`);
  // What stands for a release without pods would call a broken one "Deployed".
  const workloads = result.workloads.filter(({ phase, ready }) => ready || phase !== WITHOUT_PODS);
  if (!workloads.length) return;
  const hasNodes = workloads.some(({ restarts }) => restarts !== undefined);
  const row = ({ node, name, kind, lifetime, phase, restarts, address, ports, id }: Workload) => [
    hasNodes ? (node ?? '-') : '',
    printable(name),
    lifetime && lifetime !== 'run' ? `${kind} (${lifetime})` : kind,
    phase,
    hasNodes ? String(restarts ?? 0) : '',
    address ?? '-',
    describePorts(ports),
    id,
  ];
  const sorted = workloads.toSorted(
    (a, b) => (a.node ?? '').localeCompare(b.node ?? '') || a.name.localeCompare(b.name),
  );
  const header = [
    hasNodes ? 'NODE' : '',
    'NAME',
    'KIND',
    'PHASE',
    hasNodes ? 'RESTARTS' : '',
    'ADDRESS',
    'PORTS',
    hasNodes ? 'POD' : 'CONTAINER',
  ];
  context.print(table([header, ...sorted.map(row)]));
}

function describePorts(ports: Workload['ports']): string {
  return (
    ports
      .map(({ host, container, protocol }) => `127.0.0.1:${host} → ${container}${protocol ? '/udp' : ''}`)
      .join(', ') || '-'
  );
}
