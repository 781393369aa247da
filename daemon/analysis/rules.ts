// Rules between the keys of one definition, which the schema cannot state.
import type { CacheFields } from '../../schema/build-file';
import type { Leaf, Located } from './located';
import type { Definition, Model, ServiceDefinition, TaskDefinition } from './model';
import { settingOf } from './names';
import { error, type Problem, type Span, unknownName, warning } from './problem';

/** Ignoring one of these would change what runs or what it may reach, so a task that has one refuses to run. */
const UNSUPPORTED_KEYS = ['build', 'runner'] as const;

export function checkDefinition(definition: Definition, model: Model): void {
  const problems = definition.kind === 'task' ? taskProblems(definition, model) : serviceProblems(definition);
  definition.problems.push(
    ...problems,
    ...unsupportedKeys(definition),
    ...secretProblems(definition, model),
    ...networkProblems(definition),
  );
}

/** The place of a field, whatever its shape. */
function placeOf(field: { at: Span } | { at: Span }[] | undefined): Span | undefined {
  return Array.isArray(field) ? field[0]?.at : field?.at;
}

function* unsupportedKeys({ fields, instance, kind }: Definition): Generator<Problem> {
  const present: Partial<Record<(typeof UNSUPPORTED_KEYS)[number], { at: Span } | { at: Span }[]>> = {
    runner: kind === 'task' ? instance.file.content.runner : undefined,
    ...fields,
  };
  for (const key of UNSUPPORTED_KEYS) {
    const at = placeOf(present[key]);
    if (at) yield error('not-supported', at, `"${key}" is not supported, and ignoring it would change what runs`);
  }
  if (fields.publish) yield warning('not-supported', fields.publish.at, '"publish" is not supported and has no effect');
}

function* taskProblems({ fields }: TaskDefinition, model: Model): Generator<Problem> {
  if (fields.reset?.[0] && !fields.extend) yield error('conflict', fields.reset[0].at, '"reset" needs "extend"');
  if (!fields.image && fields.cmds?.length) {
    for (const key of ['mounts', 'ports', 'capAdd', 'privileged'] as const) {
      const at = placeOf(fields[key]);
      if (at) yield warning('no-effect', at, `"${key}" has no effect on a task without an image`);
    }
  }
  const cacheName: Leaf | undefined = fields.cache && 'name' in fields.cache ? fields.cache.name : undefined;
  if (cacheName && cacheName.value !== 'default' && !model.caches.has(cacheName.value)) {
    yield unknownName('unknown-name', 'cache', cacheName, model.caches.keys());
  }
}

function* serviceProblems({ fields, key }: ServiceDefinition): Generator<Problem> {
  const [kind, second] = (['image', 'selector'] as const).filter((candidate) => fields[candidate]);
  if (!kind) yield error('missing-key', key.at, `service "${key.value}" needs "image" or "selector"`);
  if (second)
    yield error('conflict', placeOf(fields[second]) ?? key.at, `a service has "${kind}" or "${second}", not both`);
  if (kind === 'image' || !kind) return;
  for (const containerKey of ['healthcheck', 'cmd', 'volumes', 'mounts'] as const) {
    const at = placeOf(fields[containerKey]);
    if (at) yield warning('no-effect', at, `"${containerKey}" has no effect on a service without an image`);
  }
}

export function* cacheProblems({ backend, retention }: Located<CacheFields>): Generator<Problem> {
  const type = backend?.type;
  if (type?.value === 'registry')
    yield warning('not-supported', type.at, 'a "registry" cache is not supported; the local cache is used');
  if (type?.value === 's3' && !backend?.bucket) yield error('missing-key', type.at, 'an "s3" cache needs "bucket"');
  if (type?.value === 's3' && retention) {
    yield warning(
      'not-supported',
      retention.at,
      '"retention" applies to the local copies only; give the bucket a lifecycle rule',
    );
  }
}

function* networkProblems({ fields: { network, image } }: Definition): Generator<Problem> {
  if (network && !image && !('value' in network && network.value === 'open')) {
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
