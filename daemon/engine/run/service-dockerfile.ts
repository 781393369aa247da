import type { ContainerForm, Service } from '../../analysis/resolved';
import { expansionOf } from '../../analysis/variables/extension';
import { TaskEnd } from '../runtime/task-end';

const USER = '1000:1000';

/** The user's texts go in as build arguments or as JSON, so that none can be read as an instruction. */
export function dockerfileOf(
  { ports, extensions }: Service,
  { image, workdir, volumes, entrypoint, command, healthcheck, options }: ContainerForm,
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
    ...env.map(([name, value]) => {
      const extension = extensions[name];
      return `ENV ${name}=${extension ? expansionOf(name, extension, argument) : argument(value)}`;
    }),
    destination && `COPY ${chown}["files/", ${argument(`${destination}/`)}]`,
    workdir && `WORKDIR ${argument(workdir)}`,
    ...ports.map(({ container, protocol }) => `EXPOSE ${container}${protocol ? '/udp' : ''}`),
    ...volumes.flatMap(({ containerPath }) => {
      const folder = argument(containerPath);
      return [overrideUser && `RUN mkdir -p ${folder} && chown -R ${USER} ${folder}`, `VOLUME [${folder}]`];
    }),
    overrideUser ? `USER ${USER}` : options?.user && `USER ${argument(options.user)}`,
    healthcheck && 'command' in healthcheck && `HEALTHCHECK CMD ${JSON.stringify(healthcheck.command)}`,
    entrypoint && `ENTRYPOINT ${JSON.stringify(entrypoint)}`,
    command && `CMD ${JSON.stringify(command)}`,
  ];
  const declarations = Object.keys(variables).map((name) => `ARG ${name}`);
  return { text: [`FROM ${image}`, ...declarations, ...instructions.filter(Boolean), ''].join('\n'), variables };
}
