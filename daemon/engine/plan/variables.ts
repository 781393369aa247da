// The variables that a task or service gets.

import path from 'node:path';
import type { Caller } from '../../../schema/protocol';
import { layered, spellingIn } from '../../../schema/variable-names';
import { parseResources } from '../../analysis/keys/fields';
import { publishedPorts } from '../../analysis/keys/ports';
import { containerPathOf } from '../../analysis/paths';
import type { Task, Work } from '../../analysis/resolved';
import { extend, extendAll } from '../../analysis/variables/extension';
import { isInherited, isPassed, type Receiver, spellingsOf } from '../../analysis/variables/inherited';
import { placementOf } from '../runtime/placement';
import type { Spec } from '../runtime/spec';
import { terminalVariables } from './connection';
import type { Need, Plan } from './plan';

/** They say where a host command's effects go. */
const DESTINATIONS = ['DOCKER_HOST', 'DOCKER_CONTEXT', 'KUBECONFIG'];

function picked(env: Caller['env'], takes: (name: string) => boolean): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value !== undefined && takes(name) ? [[name, value]] : [])),
  );
}

function passedToContainer(env: Caller['env'], passEnv: string[]): Record<string, string> {
  const passed = Object.entries(picked(env, (name) => isPassed(name, { isContainer: true, passEnv })));
  return Object.fromEntries(
    passed.flatMap(([name, value]) => spellingsOf(name, ['CI', ...passEnv]).map((each) => [each, value])),
  );
}

function receiverOf(work: Work): Receiver {
  return { isContainer: work.kind === 'service' ? work.form.type !== 'host' : !!work.image, passEnv: work.passEnv };
}

/** For a program on the host: what it inherits, under what is declared for it. */
export function hostVariables(
  { env, extensions, passEnv = [] }: Pick<Work, 'env' | 'extensions'> & { passEnv?: string[] },
  caller: Caller,
): Record<string, string> {
  const inherited = picked(caller.env, (name) => isInherited(name, { isContainer: false, passEnv }));
  return layered(inherited, env, extendAll(extensions, inherited));
}

/** What an image task's build arguments are taken from. */
export function buildVariables(task: Task, { env }: Caller): Record<string, string> {
  const passed = picked(passedToContainer(env, task.passEnv), (name) => name !== 'CI');
  return { ...passed, ...task.env, ...extendAll(task.extensions, env) };
}

/** Values outside the key by which two runs of a task differ, so that one cannot stand in for the other. */
export function passedValues(task: Task, { env }: Caller): string {
  const receiver = receiverOf(task);
  const passed = task.passEnv.length ? Object.keys(env).filter((name) => isPassed(name, receiver)) : [];
  const names = ['CI', ...(receiver.isContainer ? [] : DESTINATIONS), ...passed.sort()];
  return JSON.stringify(names.map((name) => [name, env[name]]));
}

export function variablesFor(work: Work, needs: Need[], plan: Plan): Pick<Spec, 'env' | 'extensions'> {
  const { caller } = plan.request;
  const receiver = receiverOf(work);
  const { locations = {} } = work.definition.imported ?? {};
  if (!receiver.isContainer) {
    const env = {
      ...Object.fromEntries(needs.flatMap(addressesOnHost)),
      ...terminalVariables(work, plan),
      ...locations,
      ...work.env,
    };
    const all = hostVariables({ ...work, env }, caller);
    const name = spellingIn(all, 'PATH') ?? 'PATH';
    if (work.bin.length) all[name] = [...work.bin, all[name] ?? []].flat().join(path.delimiter);
    return { env: all, extensions: {} };
  }
  const passed = passedToContainer(caller.env, work.passEnv);
  const env = { ...terminalVariables(work, plan), ...passed, ...work.env };
  for (const [name, location] of Object.entries(locations)) env[name] ??= containerPathOf(location);
  const extensions: Spec['extensions'] = {};
  for (const [name, extension] of Object.entries(work.extensions)) {
    if (name in passed) env[name] = extend(extension, passed[name]);
    else {
      extensions[name] = extension;
      delete env[name];
    }
  }
  const bin = work.bin.map(containerPathOf).join(':');
  if (bin && env.PATH !== undefined) env.PATH = `${bin}:${env.PATH}`;
  else if (bin)
    extensions.PATH = extensions.PATH ? [`${bin}:`, ...extensions.PATH] : [bin, { separator: ':' }, { fallback: '' }];
  const { nodeHeap, resources } = placementOf(work, plan.target.environment);
  const { memoryBytes } = parseResources(resources).limits;
  if (nodeHeap && memoryBytes) {
    // Of two equal options Node takes the last, so the user's own still wins.
    const heap = `--max-old-space-size=${Math.floor((memoryBytes * 0.9) / 2 ** 20)}`;
    if (extensions.NODE_OPTIONS) extensions.NODE_OPTIONS = [`${heap} `, ...extensions.NODE_OPTIONS];
    else env.NODE_OPTIONS = [heap, env.NODE_OPTIONS ?? []].flat().join(' ');
  }
  return { env, extensions };
}

function addressesOnHost({ hostName, service }: Need): [string, string][] {
  // A program that listens on `localhost` may have taken the IPv6 address alone.
  return addressVariables(hostName, service.form.type === 'host' ? 'localhost' : '127.0.0.1', publishedPorts(service));
}

/** Those by which a host task finds a service. Each port is reached as `host`. */
export function addressVariables(
  hostName: string,
  address: string,
  ports: { host: number; container: number }[],
): [string, string][] {
  const prefix = `HAMMERKIT_${hostName
    .toUpperCase()
    .replace(/[^A-Z0-9]+/g, '_')
    .replace(/^_|_$/g, '')}`;
  return [
    [`${prefix}_HOST`, address],
    ...ports.slice(0, 1).map(({ host }): [string, string] => [`${prefix}_PORT`, String(host)]),
    ...ports.map(({ host, container }): [string, string] => [`${prefix}_PORT_${container}`, String(host)]),
  ];
}
