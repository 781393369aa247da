// A Compose file's services, and an image task for each that is built.
import path from 'node:path';
import { error, unknownName } from '../../problem';
import { type Leaf, listOf } from '../../text/located';
import type { SourceFile } from '../../text/parse';
import { childOf } from '../../text/yaml-tree';
import { type ImportedService, type ImportedTask, type ImportedWork, type ImportSource, literal } from '../imported';
import { commandOf, containerOf } from './container';
import { unsupported } from './keys';
import { pairsAt } from './merge';
import { checkNetworks, networkOf } from './network';
import { ComposeProject } from './project';
import { Reading, withoutUnset } from './reading';
import { buildSecretsOf, storageOf } from './storage';

const CONDITIONS = ['service_started', 'service_healthy', 'service_completed_successfully'];
/** As long as an image's check takes to fail with Docker's defaults. */
const IMAGE_CHECK_TIMEOUT = '2m';

type Services = Map<string, { reading: Reading; service: ImportedService }>;

export function importCompose(source: ImportSource): ImportedWork[] {
  const project = new ComposeProject(source);
  const projectName = projectNameOf(project);
  const services: Services = new Map();
  for (const part of project.parts)
    for (const { key, value } of pairsAt(part.tree, 'services')) {
      const first = services.get(key.text)?.service;
      if (first) {
        const related = [{ at: first.key.at, message: 'the other' }];
        first.problems.push(error('conflict', key.at, `two files of the project have "${key.text}"`, { related }));
      } else if (!/^[\w.-]+$/.test(key.text)) {
        source.report(error('invalid-value', key.at, 'a service\'s name holds letters, digits, ".", "_" and "-"'));
      } else {
        const reading = new Reading(project, part, literal(key.text, key.at), value);
        services.set(key.text, { reading, service: serviceOf(reading, projectName) });
      }
    }
  const all = [...services.values()];
  const tasks = all.flatMap(({ reading, service }) => imageTaskOf(reading, service, projectName) ?? []);
  for (const { reading, service } of all) connect(reading, service, services);
  for (const { reading, service } of all) {
    const { image } = reading.keys;
    // A service may run the image that another builds.
    const builder =
      !service.deps && image && all.find((each) => each.service.deps && each.reading.keys.image?.value === image.value);
    if (builder) service.deps = builder.service.deps;
    checkNetworks(
      reading,
      all.map((each) => each.reading),
      source.override(service).has('network'),
    );
    if (!service.fields.image?.value && !service.problems.some(({ severity }) => severity === 'error'))
      service.problems.push(error('missing-key', service.key.at, `service "${service.name}" needs "image" or "build"`));
    // Or its command would count as one for the host.
    service.fields.image ??= literal('', service.key.at);
    service.imported.checks = [...reading.part.checks, ...reading.values.checks];
  }
  return [...tasks, ...all.map(({ service }) => service)];
}

/** As a text with references. */
function projectNameOf({ parts: [part], source }: ComposeProject): Leaf {
  const written = childOf(part?.tree, 'name')?.value;
  const folder = path.basename(path.dirname(source.path)).toLowerCase();
  const usual =
    written?.kind === 'scalar' && written.text ? written.text : folder.replace(/[^\w-]/g, '').replace(/^[_-]+/, '');
  return { value: `\${COMPOSE_PROJECT_NAME:-${usual || 'default'}}`, at: written?.at ?? source.at };
}

function commonOf({ project, part, key, problems }: Reading) {
  return { file: project.files.get(key.at.file) as SourceFile, directory: part.directory, prefix: '', problems };
}

function serviceOf(reading: Reading, projectName: Leaf): ImportedService {
  const { key, keys } = reading;
  const fields = withoutUnset({ ...containerOf(reading), ...networkOf(reading), ...storageOf(reading, projectName) });
  // An empty one counts, since it clears the image's.
  const entrypoint = commandOf(reading, keys.entrypoint);
  return {
    ...commonOf(reading),
    kind: 'service',
    name: key.value,
    key,
    fields: { ...fields, ...(entrypoint && { entrypoint }), at: keys.at },
    imported: { keepsWorkdir: true },
  };
}

function imageTaskOf(reading: Reading, service: ImportedService, projectName: Leaf): ImportedTask | undefined {
  const { keys, values, node, key, project } = reading;
  const { build } = keys;
  if (!build) return undefined;
  const written = childOf(node, 'build');
  const at = written?.key.at ?? build.at;
  const folder = values.fixed(build.context) ?? '.';
  const contextAt = build.context?.at ?? at;
  if (/^(\w+:\/\/|git@)/.test(folder))
    reading.problems.push(unsupported('a context that is no folder', contextAt, true));
  const context = reading.relative(folder, contextAt);
  const dockerfile = values.fixed(build.dockerfile);
  const usual = { value: `${projectName.value}-${key.value.toLowerCase()}`, at };
  // Of several, `docker compose up` builds only the one that it runs.
  const onlyPlatform = build.platforms?.length === 1 ? build.platforms[0] : undefined;
  const name = `${key.value}:image`;
  const task: ImportedTask = {
    ...commonOf(reading),
    kind: 'task',
    name,
    key: literal(name, at),
    fields: withoutUnset({
      at: build.at,
      build: withoutUnset({
        at: build.at,
        context: literal(context, contextAt),
        dockerfile: dockerfile
          ? literal(path.isAbsolute(dockerfile) ? dockerfile : `${context}/${dockerfile}`, build.dockerfile?.at ?? at)
          : undefined,
        target: values.text(build.target),
        tags: [
          keys.image ? values.text(keys.image) : literal(values.fixed(usual), at),
          ...(build.tags ?? []).map((tag) => values.text(tag)),
        ].filter((tag) => tag !== undefined),
        platforms: values.text(keys.platform ?? onlyPlatform),
      }),
      secrets: buildSecretsOf(reading),
      envs: reading.variables(written?.value, 'args', build.args),
      network:
        build.network && values.fixed(build.network) === 'none'
          ? { value: 'none' as const, at: build.network.at }
          : undefined,
    }),
    imported: {},
  };
  project.source.override(task);
  service.fields.image = listOf(task.fields.build?.tags)[0];
  service.deps = [{ written: literal(name, at), target: task }];
  return task;
}

function connect({ keys, values, problems }: Reading, service: ImportedService, services: Services): void {
  service.needs = [];
  const need = (written: Leaf, hostName = written.value) => {
    const target = services.get(written.value)?.service;
    if (!target) problems.push(unknownName('unknown-name', 'service', written, services.keys()));
    else if (!service.needs?.some((each) => each.hostName === hostName))
      service.needs?.push({ written, target, hostName });
    return target;
  };
  for (const { key, value } of keys.depends_on ?? []) {
    const written = literal(values.fixed(key), key.at);
    const other = services.get(written.value)?.service;
    const isLeftOut =
      !other || other.fields.profiles?.every((each) => !keys.profiles?.some(({ value }) => value === each.value));
    if (isLeftOut && values.flag(value.required)?.value === false) continue;
    const fields = need(written)?.fields;
    const condition = values.fixed(value.condition);
    const at = value.condition?.at ?? key.at;
    if (condition && !CONDITIONS.includes(condition))
      problems.push(unknownName('invalid-value', 'condition', { value: condition, at }, CONDITIONS));
    if (fields && condition === 'service_completed_successfully') fields.completes = { value: true, at };
    if (fields && condition === 'service_healthy')
      fields.healthcheck ??= { at, image: { value: true, at }, timeout: literal(IMAGE_CHECK_TIMEOUT, at) };
  }
  for (const link of keys.links ?? []) {
    const [name = '', alias] = values.fixed(link).split(':');
    need(literal(name, link.at), alias);
  }
}
