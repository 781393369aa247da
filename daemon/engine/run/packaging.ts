// `swage package`: a container service as an image that needs nothing of the workspace.
import type { RunRequest } from '../../../schema/protocol';
import { IMAGE_TAG } from '../../analysis/image-names';
import { ancestorsOf, containerPathOf, isWithin, portablePath } from '../../analysis/paths';
import { refuseErrors } from '../../analysis/positions';
import { scopeOf } from '../../analysis/resolve';
import type { ContainerForm, Service, Work } from '../../analysis/resolved';
import { withSignals } from '../../system/async';
import { visibleItems, visiblePaths } from '../places/copy-back';
import { startTimeout } from '../plan/timeout';
import { imageTaskFor } from '../results/images';
import { builderFor, type ImageSpec } from '../runtime/builder';
import { TaskEnd } from '../runtime/runtime';
import type { Outcome } from './executions';
import type { Scheduler } from './scheduler';

type Options = NonNullable<RunRequest['package']>;

const USER = '1000:1000';

/** Its line in the run's record. */
export function packageTaskName({ name }: Work): string {
  return `package ${name}`;
}

export async function packageService(
  round: Scheduler,
  service: Service,
  options: Options,
  signal: AbortSignal,
): Promise<Outcome> {
  const { parts, plan, run, slots } = round;
  refuseErrors(plan.model, service.problems);
  if (service.form.type !== 'container') throw new TaskEnd('failed', 'only a service with an image can be packaged');
  const name = packageTaskName(service);
  const spec = await imageSpecOf(round, service, service.form, options);
  const leave = await slots.take(signal);
  const log = parts.runs.openLog(run.id);
  const late = new AbortController();
  const callOff = startTimeout(plan, undefined, (end) => late.abort(end));
  try {
    run.updateTask(name, { phase: 'running', runtime: 'docker', log: log.id, hasOutput: true });
    const activity = (text: string) => run.updateTask(name, { activity: text });
    const builder = await builderFor(parts.runtimes, plan);
    await withSignals([signal, late.signal], (either) =>
      builder.build(spec, { signal: either, activity, output: log.write }),
    );
    return { phase: 'succeeded', reason: `${options.push ? 'pushed' : 'built'} ${spec.tags[0]}` };
  } catch (error) {
    // The builder may tell of its interruption in words of its own.
    throw signal.reason ?? late.signal.reason ?? error;
  } finally {
    callOff();
    log.end();
    leave();
  }
}

async function imageSpecOf(
  { parts, plan, inspector }: Scheduler,
  service: Service,
  form: ContainerForm,
  options: Options,
): Promise<ImageSpec> {
  const name = service.name.toLowerCase().replace(/[^a-z0-9._]+/g, '-');
  const tag = `${options.registry.replace(/\/$/, '')}/${name}:latest`;
  if (!IMAGE_TAG.test(tag)) throw new TaskEnd('failed', `"${tag}" is not an image name`);
  const [kept] = visiblePaths(inspector, service).unexportedPaths;
  if (kept)
    throw new TaskEnd('failed', `${portablePath(parts.workspace, kept)} has "export: false", so it cannot be packaged`);
  if (options.login) parts.runs.masks.add(Buffer.from(options.login.password));

  const items = await visibleItems(inspector, service);
  const holdsAll = (folder: string) => items.every(({ path }) => isWithin(folder, path));
  const root = [service.directory, ...ancestorsOf(service.directory)].find(holdsAll) ?? service.directory;
  // A value from outside the build file may be a secret, and an image is handed to others.
  const { values } = scopeOf(plan.model, service.definition, plan.request.caller);
  const env = Object.entries(service.env).filter(([variable]) => values.get(variable)?.origin === 'build file');
  const { text, variables } = dockerfileOf(service, form, {
    env,
    destination: items.length ? containerPathOf(root) : undefined,
    overrideUser: options.overrideUser,
  });
  return {
    files: new Map(items.map((item) => [`files/${portablePath(root, item.path)}`, item])),
    dockerfile: { text },
    tags: [tag],
    push: options.push ?? false,
    variables,
    isOffline: false,
    pulls: (base: string) => !!plan.request.pull && !imageTaskFor(inspector, service, base),
    logins: options.login ? [options.login] : [],
  };
}

/** The user's texts go in as build arguments or as JSON, so that none can be read as an instruction. */
function dockerfileOf(
  { ports }: Service,
  { image, workdir, volumes, entrypoint, command, healthcheck }: ContainerForm,
  { env, destination, overrideUser }: { env: [string, string][]; destination?: string; overrideUser?: boolean },
): { text: string; variables: Record<string, string> } {
  const odd = [image, ...env.map(([name]) => name)].find((word) => !/^[\w.:/@-]+$/.test(word));
  if (odd !== undefined) throw new TaskEnd('failed', `"${odd}" cannot be written in a Dockerfile`);
  const variables: Record<string, string> = {};
  const argument = (value: string) => {
    const name = `SWAGE_${Object.keys(variables).length}`;
    variables[name] = value;
    return `"$${name}"`;
  };
  const chown = overrideUser ? `--chown=${USER} ` : '';
  const instructions = [
    ...env.map(([name, value]) => `ENV ${name}=${argument(value)}`),
    destination && `COPY ${chown}["files/", ${argument(`${destination}/`)}]`,
    workdir && `WORKDIR ${argument(workdir)}`,
    ...ports.map(({ container }) => `EXPOSE ${container}`),
    ...volumes.flatMap(({ containerPath }) => {
      const folder = argument(containerPath);
      return [overrideUser && `RUN mkdir -p ${folder} && chown -R ${USER} ${folder}`, `VOLUME [${folder}]`];
    }),
    overrideUser && `USER ${USER}`,
    healthcheck && `HEALTHCHECK CMD ${JSON.stringify(healthcheck.command)}`,
    entrypoint && `ENTRYPOINT ${JSON.stringify(entrypoint)}`,
    command && `CMD ${JSON.stringify(command)}`,
  ];
  const declarations = Object.keys(variables).map((name) => `ARG ${name}`);
  return { text: [`FROM ${image}`, ...declarations, ...instructions.filter(Boolean), ''].join('\n'), variables };
}
