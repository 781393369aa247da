import path from 'node:path';
import { parseArgsStringToArgv as splitArguments } from 'string-argv';
import { placement } from '../../schema/placement';
import { durationMs } from '../../schema/units';
import { peersOf, resolveOptions } from './keys/container-options';
import { parseMount, parsePorts, parseResources, parseVolume } from './keys/fields';
import { resolveHealthcheck } from './keys/healthcheck';
import { resolveBuild } from './keys/image-build';
import { excludeReports, resolveOutputs } from './keys/outputs';
import { releaseForm, releaseSourcesOf } from './keys/release-form';
import { needsShell } from './keys/shell-text';
import type { Definition, Model, ServiceDefinition, TaskDefinition } from './model';
import { containerPathOf } from './paths';
import { type SourcePattern, type SourceSet, sourceSet } from './patterns/sources';
import { error } from './problem';
import type { ContainerForm, ForwardForm, HostForm, Service, Task, Work } from './resolved';
import { type Leaf, listOf, withoutPlaces } from './text/located';
import { isPassed } from './variables/inherited';
import { clusterPlaceOf, fillEach, parseEach, secretSourceOf, textOf } from './variables/substitution';
import { type Outside, Scope } from './variables/variables';

/** Results that took nothing from the request hold for every request. */
const constant = new WeakMap<Definition, Work>();

export function resolve(model: Model, definition: TaskDefinition, outside: Outside): Task;
export function resolve(model: Model, definition: ServiceDefinition, outside: Outside): Service;
export function resolve(model: Model, definition: Definition, outside: Outside): Work;
export function resolve(model: Model, definition: Definition, outside: Outside): Work {
  const known = constant.get(definition);
  if (known) return known;
  const scope = scopeOf(model, definition, outside);
  const work =
    definition.kind === 'task' ? resolveTask(model, definition, scope) : resolveService(model, definition, scope);
  work.problems.push(...patternsOf(work).flatMap(({ problem }) => problem ?? []));
  if (!scope.usedOutside && !definition.fields.mounts) constant.set(definition, work);
  return work;
}

export function scopeOf(model: Model, { variables, instance, problems, fields }: Definition, outside: Outside): Scope {
  const secretNames = (fields.secrets ?? []).flatMap(({ env }) => env?.value ?? []);
  const user = { secretNames, isContainer: !!fields.image, passEnv: (fields.passEnv ?? []).map(({ value }) => value) };
  return new Scope(variables, { instance, root: model.root }, outside, [...problems], user);
}

function patternsOf(work: Work): SourcePattern[] {
  const outputs =
    work.kind === 'task' ? [...work.outputs.map(({ pattern }) => pattern), ...work.outputSet.excludes] : [];
  return [...work.sources.includes, ...work.sources.excludes, ...outputs];
}

function resolveTask(model: Model, definition: TaskDefinition, scope: Scope): Task {
  const { fields, instance } = definition;
  const commands = (fields.cmds ?? []).map((command) => {
    const [script, folder] = 'cmd' in command ? [command.cmd, command.path] : [command];
    if (!script.isLiteral) scope.passMentioned(script.value);
    const directory = path.resolve(instance.directory, textOf(scope, folder) ?? '.');
    return { script: script.value, directory, ...(script === definition.imported?.mainCommand && { isMain: true }) };
  });
  const { outputs, outputSet } = resolveOutputs(model, definition, scope);
  const cache = fields.cache && 'value' in fields.cache ? { method: fields.cache, name: undefined } : fields.cache;
  const cacheName = cache?.name?.value ?? 'default';
  const method = (cache?.method ?? model.caches.get(cacheName)?.fields.method)?.value;
  const { build, sources } = resolveBuild(definition, scope, outputs) ?? {};
  const task: Task = {
    kind: 'task',
    definition,
    image: textOf(scope, fields.image),
    shell: textOf(scope, fields.shell),
    commands,
    build,
    isGroup: !commands.length && !build,
    outputs,
    outputSet,
    isInteractive: fields.interactive?.value ?? false,
    isPure: fields.pure?.value ?? false,
    cache: { name: cacheName, method: method === 'modify-date' ? 'checksum' : method },
    timeoutMs: fields.timeout && durationMs(fields.timeout.value),
    ...resolveShared(model, definition, scope, sources, portsOf(definition, scope)),
  };
  excludeReports(task.sources, outputs);
  return task;
}

function resolveService(model: Model, definition: ServiceDefinition, scope: Scope): Service {
  const { selector, manifests, helm, image, cmd } = definition.fields;
  const ports = portsOf(definition, scope);
  const ownForm = cmd && !image ? hostForm : containerForm;
  const form = (selector ? forwardForm : manifests || helm ? releaseForm : ownForm)(definition, scope, ports);
  if (form.type === 'container') {
    // A peer's problems are its own.
    const peerScope = ({ fields, variables, instance }: ServiceDefinition) => {
      const isPlain = fields.hostNames?.every(({ isLiteral, fill }) => isLiteral && !fill);
      scope.usedOutside ||= !isPlain;
      return new Scope(isPlain ? new Map() : variables, { instance, root: model.root }, scope.outside, []);
    };
    form.peers = peersOf(model, definition, peerScope);
  }
  fillEach(scope, definition.imported?.checks);
  const implied = form.type === 'release' ? releaseSourcesOf(form) : undefined;
  return { kind: 'service', definition, form, ...resolveShared(model, definition, scope, implied, ports) };
}

function hostForm(definition: ServiceDefinition, scope: Scope, ports: Work['ports']): HostForm {
  const { fields, instance } = definition;
  const script = listOf(fields.cmd)[0]?.value ?? '';
  scope.passMentioned(script);
  for (const { at } of ports.filter(({ host, container }) => host !== container))
    scope.problems.push(
      error('invalid-value', at, 'a service on the host opens its ports itself. Write just the number'),
    );
  const firstPort = ports[0]?.container;
  return {
    type: 'host',
    command: { script, directory: path.resolve(instance.directory, textOf(scope, fields.workdir) ?? '.') },
    shell: textOf(scope, fields.shell),
    healthcheck: resolveHealthcheck(definition, scope, {
      firstPort,
      commandOf: (check) => [check],
      byDefault: firstPort ? { port: firstPort } : undefined,
    }),
  };
}

function containerForm(definition: ServiceDefinition, scope: Scope, ports: Work['ports']): ContainerForm {
  const { fields, instance, deps } = definition;
  const shell = textOf(scope, fields.shell);
  const { cmd } = fields;
  const script = Array.isArray(cmd) ? undefined : cmd;
  if (script) scope.passMentioned(script.value);
  const wordsOf = (words: Leaf[]) => fillEach(scope, words).map(({ value }) => value);
  // A service that is given nothing of the project keeps its image's directory, which databases rely on.
  const hasFileDeps = deps.some(({ target }) => !target.fields.build);
  const seesProject =
    !definition.imported?.keepsWorkdir &&
    (fields.src?.length || hasFileDeps || fields.mounts?.some(({ value }) => !/:\//.test(value)));
  return {
    type: 'container',
    image: textOf(scope, fields.image) ?? '',
    entrypoint: shell && script ? [shell, '-c'] : fields.entrypoint && wordsOf(fields.entrypoint),
    command: Array.isArray(cmd) ? wordsOf(cmd) : cmd && (shell ? [cmd.value] : splitArguments(cmd.value)),
    workdir: textOf(scope, fields.workdir) ?? (seesProject ? containerPathOf(instance.directory) : undefined),
    healthcheck: resolveHealthcheck(definition, scope, {
      firstPort: ports[0]?.container,
      commandOf: (check) => checkCommand(check, shell, scope),
    }),
    volumes: parseEach(scope, fields.volumes, ({ value }) => parseVolume(value, instance.directory)),
    replicas: fields.replicas?.value ?? 1,
    spread: fields.spread?.value ?? false,
    restarts: fields.restarts?.value ?? (fields.completes?.value ? 0 : 2),
    options: resolveOptions(definition, scope),
  };
}

/** Without a shell if it can be, since an image need not have one. */
function checkCommand(script: string, shell: string | undefined, scope: Scope): string[] {
  const isSet = (name: string) =>
    scope.values.has(name) || scope.user.secretNames.includes(name) || isPassed(name, scope.user);
  return shell || needsShell(script, isSet) ? [shell ?? '/bin/sh', '-c', script] : splitArguments(script);
}

function forwardForm(definition: ServiceDefinition, scope: Scope): ForwardForm {
  const { selector } = definition.fields;
  return {
    type: 'forward',
    selector: { type: selector?.type.value ?? 'service', name: textOf(scope, selector?.name) ?? '' },
    ...clusterPlaceOf(definition, scope),
  };
}

function portsOf({ fields }: Definition, scope: Scope): Work['ports'] {
  return parseEach(scope, fields.ports, ({ value, at, shown }) =>
    parsePorts(value).map((port) => ({ ...port, at, shown })),
  ).flat();
}

/** Called last, because replacing variables in other fields may add `.env` entries to `env`. */
function resolveShared(
  { ignoreRules }: Model,
  { name, fields, instance, imported }: Definition,
  scope: Scope,
  ofForm: SourceSet | undefined,
  ports: Work['ports'],
) {
  const implied = ofForm ?? imported?.sources;
  const { directory } = instance;
  const declared = sourceSet(directory, fillEach(scope, fields.src));
  if ((fields.gitignore ?? instance.file.content.gitignore)?.value)
    for (const pattern of declared.includes) pattern.skips = ignoreRules;
  scope.takeInputs((fields.inputEnv ?? []).map(({ value }) => value));
  const { network } = fields;
  const placed = withoutPlaces(placement, fields);
  if (fields.resources)
    parseEach(scope, [{ value: 'resources', at: fields.resources.at }], () => parseResources(placed.resources));
  return {
    name,
    description: fields.description && scope.substituteShown(fields.description.value.trim()),
    directory,
    sources: implied
      ? {
          ...implied,
          includes: [...declared.includes, ...implied.includes],
          excludes: [...declared.excludes, ...implied.excludes],
        }
      : declared,
    mounts: parseEach(scope, fields.mounts, ({ value, shown }) => ({
      ...parseMount(value, directory, scope.outside.home),
      shown,
    })),
    ports,
    placement: placed,
    continuous: fields.continuous?.value ?? false,
    bin: fillEach(scope, fields.bin).map(({ value }) => path.resolve(directory, value)),
    secrets: (fields.secrets ?? []).map(({ from, account, env, path: file, cache }) => ({
      ...secretSourceOf(scope, from),
      account: (account ?? fields.account)?.value,
      env: env?.value,
      path: textOf(scope, file),
      cache: cache?.value ?? false,
    })),
    allowedHosts:
      network && 'allow' in network
        ? network.allow.map(({ value }) => value.toLowerCase())
        : network?.value === 'none'
          ? []
          : undefined,
    capabilities: (fields.capAdd ?? []).map(({ value }) => value.toUpperCase().replace(/^CAP_/, '')),
    privileged: fields.privileged?.value ?? false,
    env: scope.env,
    extensions: scope.extensions,
    passEnv: scope.user.passEnv,
    problems: scope.problems,
  };
}
