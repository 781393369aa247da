// Rules between the keys of one definition, which the schema cannot state.

import { CONTAINER_OPTIONS } from '../keys/container-options';
import { debugProblems } from '../keys/debug';
import { secretIdOf } from '../keys/image-build';
import { runnerOf } from '../keys/runner';
import type { Definition, Model, ServiceDefinition, TaskDefinition } from '../model';
import { settingOf } from '../names';
import { error, type Problem, type Span, unknownName, warning } from '../problem';
import { type Leaf, listOf } from '../text/located';
import { withLiterals } from '../variables/references';
import { githubAppProblems } from './github-app';

const ENGINE_KEYS = [
  ...(['volumes', 'mounts', 'capAdd', 'privileged', 'resources'] as const),
  ...(['restarts', 'replicas', 'spread', 'context', 'kubeconfig', 'namespace'] as const),
];

export function checkDefinition(definition: Definition, model: Model): void {
  const problems = definition.kind === 'task' ? taskProblems(definition, model) : serviceProblems(definition);
  definition.problems.push(
    ...problems,
    ...unsupportedKeys(definition),
    ...runnerProblems(definition, model),
    ...secretProblems(definition, model),
    ...networkProblems(definition),
    ...debugProblems(definition),
    ...githubAppProblems(definition, model),
  );
}

/** The place of a field, whatever its shape. */
function spanOf(field: { at: Span } | ({ at: Span } | { key: Leaf })[] | undefined): Span | undefined {
  const first = Array.isArray(field) ? field[0] : field;
  return first && 'key' in first ? first.key.at : first?.at;
}

/** Ignoring such a key would change what runs or what it may reach, so a task that has one refuses to run. */
function refusal(at: Span, what: string): Problem {
  return error('not-supported', at, `${what} is not supported, and ignoring it would change what runs`);
}

function* runnerProblems(definition: Definition, { environments }: Model): Generator<Problem> {
  const runner = runnerOf(definition);
  const kind = runner && environments.get(runner.value)?.kind;
  if (runner && !kind) yield unknownName('unknown-name', 'environment', runner, environments.keys());
  if (runner && kind === 'docker')
    yield error('invalid-value', runner.at, `a runner is a Kubernetes environment, and "${runner.value}" is Docker`);
}

function* unsupportedKeys({ fields }: Definition): Generator<Problem> {
  if (fields.publish) yield warning('not-supported', fields.publish.at, '"publish" is not supported and has no effect');
}

function* buildProblems(fields: TaskDefinition['fields']): Generator<Problem> {
  const { build, network, secrets } = fields;
  if (!build) return;
  for (const key of ['image', 'cmds', 'shell'] as const) {
    const at = spanOf(fields[key]);
    if (at) yield error('conflict', at, `a task has "build" or "${key}", not both`);
  }
  for (const key of ['push', 'digest'] as const) {
    if (build[key]?.value && !listOf(build.tags).length)
      yield error('missing-key', build[key].at, `"${key}" needs "tags"`);
  }
  for (const key of ['cache', 'insecure'] as const) {
    if (build[key]?.value) yield warning('not-supported', build[key].at, `"${key}" is not supported and has no effect`);
  }
  const ids = new Set<string>();
  for (const { env, path, at } of secrets ?? []) {
    const id = secretIdOf(env?.value, path?.value);
    if (id && ids.has(id)) yield error('conflict', at, `two secrets of this build have the id "${id}"`);
    ids.add(id);
  }
  if (network && 'allow' in network) yield refusal(network.at, '"allow" on an image task');
}

function* taskProblems({ fields }: TaskDefinition, model: Model): Generator<Problem> {
  if (fields.reset?.[0] && !fields.extend) yield error('conflict', fields.reset[0].at, '"reset" needs "extend"');
  yield* buildProblems(fields);
  if (!fields.image && (fields.cmds?.length || fields.build)) {
    for (const key of ['mounts', 'ports', 'capAdd', 'privileged'] as const) {
      const at = spanOf(fields[key]);
      if (at) yield warning('no-effect', at, `"${key}" has no effect on a task without an image`);
    }
  }
  if (fields.reports?.[0] && !fields.cmds?.length)
    yield warning('no-effect', fields.reports[0].at, '"reports" has no effect on a task without "cmds"');
  const cacheName: Leaf | undefined = fields.cache && 'name' in fields.cache ? fields.cache.name : undefined;
  if (cacheName && cacheName.value !== 'default' && !model.caches.has(cacheName.value)) {
    yield unknownName('unknown-name', 'cache', cacheName, model.caches.keys());
  }
}

function* serviceProblems({ fields, key }: ServiceDefinition): Generator<Problem> {
  const [kind, second] = (['image', 'selector', 'manifests', 'helm'] as const).filter((candidate) => fields[candidate]);
  const isOnHost = !kind && !!fields.cmd;
  if (!kind && !isOnHost)
    yield error(
      'missing-key',
      key.at,
      `service "${key.value}" needs "image", "cmd", "selector", "manifests" or "helm"`,
    );
  if (second)
    yield error('conflict', spanOf(fields[second]) ?? key.at, `a service has "${kind}" or "${second}", not both`);
  for (const releaseKey of kind === 'image' || kind === 'selector' || isOnHost
    ? (['release', 'timeout', 'sync'] as const)
    : []) {
    const at = spanOf(fields[releaseKey]);
    if (at) yield warning('no-effect', at, `"${releaseKey}" has no effect without "manifests" or "helm"`);
  }
  for (const engineKey of isOnHost ? [...ENGINE_KEYS, ...CONTAINER_OPTIONS, 'entrypoint' as const] : []) {
    const at = spanOf(fields[engineKey]);
    if (at) yield warning('no-effect', at, `"${engineKey}" has no effect on a service that runs on the host`);
  }
  if (isOnHost && fields.healthcheck?.image)
    yield error(
      'conflict',
      fields.healthcheck.image.at,
      'a service on the host has no image to take a healthcheck from',
    );
  for (const words of isOnHost ? [fields.cmd, fields.healthcheck?.cmd] : [])
    if (Array.isArray(words))
      yield error('invalid-value', spanOf(words) ?? key.at, 'on the host, "cmd" is one text for the shell');
  if (kind === 'image' || !kind) return yield* healthcheckProblems(fields);
  for (const containerKey of ['healthcheck', 'cmd', 'volumes', 'mounts', 'secrets'] as const) {
    const at = spanOf(fields[containerKey]);
    if (at) yield warning('no-effect', at, `"${containerKey}" has no effect on a service without an image`);
  }
}

function* healthcheckProblems({ healthcheck }: ServiceDefinition['fields']): Generator<Problem> {
  if (!healthcheck) return;
  const [kind, second] = (['cmd', 'http', 'port', 'log', 'image'] as const).filter(
    (candidate) => healthcheck[candidate],
  );
  if (!kind) yield error('missing-key', healthcheck.at, 'a healthcheck needs "cmd", "http", "port" or "log"');
  if (second)
    yield error(
      'conflict',
      spanOf(healthcheck[second]) ?? healthcheck.at,
      `a healthcheck has "${kind}" or "${second}", not both`,
    );
}

/** Two services with one inventory would prune each other's objects. */
export function reportSharedReleases(model: Model): void {
  const users = new Map<string, ServiceDefinition>();
  for (const service of model.services.values()) {
    const { release, context, namespace } = service.fields;
    if (!release) continue;
    const id = JSON.stringify(
      [release, context, namespace].map((leaf) => leaf && withLiterals(leaf.value, service.variables)),
    );
    const other = users.get(id);
    if (other) service.problems.push(error('conflict', release.at, `service ${other.name} has this release name too`));
    else users.set(id, service);
  }
}

function* networkProblems({ fields }: Definition): Generator<Problem> {
  const { network, image } = fields;
  if (network && !image && !('build' in fields) && !('value' in network && network.value === 'open')) {
    yield error('conflict', network.at, '"network" needs an image: only a container can be limited');
  }
}

function* secretProblems({ fields, instance }: Definition, model: Model): Generator<Problem> {
  const namesOf = (key: 'secretProviders' | 'secretAccounts') =>
    [...model.files.values()].flatMap(({ content }) => (content[key] ?? []).map((entry) => entry.key.value));
  for (const { from, env, path, at } of fields.secrets ?? []) {
    if (!env === !path) yield error('conflict', at, 'a secret takes "env" or "path": one of them');
    const [provider = ''] = from.value.split(':');
    if (provider === 'env' || provider === 'file' || settingOf(model, instance, 'secretProviders', provider)) continue;
    // A fix would replace the whole value, so the suggestion is in the message only.
    yield {
      ...unknownName('unknown-name', 'secret provider', { value: provider, at: from.at }, [
        'env',
        'file',
        ...namesOf('secretProviders'),
      ]),
      suggestion: undefined,
    };
  }
  for (const account of [fields.account, ...(fields.secrets ?? []).map((secret) => secret.account)]) {
    if (account && !settingOf(model, instance, 'secretAccounts', account.value))
      yield unknownName('unknown-name', 'secret account', account, namesOf('secretAccounts'));
  }
}
