import path from 'node:path';
import { cacheProblems } from './checks/caches';
import { reportEndlessDeps } from './checks/endless';

import { type Miss, reportMisses } from './checks/misses';
import { checkDefinition, reportSharedReleases } from './checks/rules';
import { addRootEntries, applyExtends } from './extend';
import { reportCycles } from './graph';
import { Importer } from './imports/importer';
import { InstanceLoader } from './instances';
import { readContext } from './keys/image-build';
import { LIMITS } from './limits';
import { expandMatrices } from './matrix';
import type { Definition, Edge, Instance, Model, ServiceDefinition, TaskDefinition, Texts } from './model';
import { type DefinitionOf, isTemplate, lookUp, matching, visibleFrom } from './names';
import { error, type Problem, warning } from './problem';
import type { Leaf } from './text/located';
import { withLiterals } from './variables/references';

/** Texts in, graph out. It never throws on bad input: every problem is recorded with its place. */
export function analyse(rootFile: string, texts: Texts): Model {
  const problems: Problem[] = [];
  const loader = new InstanceLoader(texts, problems);
  const root = loader.loadRoot(rootFile);
  const instances = [...loader.instances.values()];
  const model: Model = {
    root,
    instances: [...instances],
    files: loader.files,
    importedFiles: new Map(),
    otherFiles: loader.dotenvFiles,
    tasks: new Map(),
    services: new Map(),
    transits: [],
    templates: [],
    environments: new Map(),
    ignoreRules: texts.ignoreRulesOf(root.directory),
    caches: new Map(),
    checkouts: [...loader.checkouts.values()],
    folders: [...new Set([...gitRootOf(root.directory, texts), ...instances.map(({ directory }) => directory)])],
    problems,
    importProblems: [],
    mentions: [],
  };
  const misses: Miss[] = [];
  const importer = new Importer(model, texts);
  for (const instance of instances) declare(instance, importer, model);
  // Of two environments or caches with one name, the file nearer the root wins.
  for (const instance of instances.toReversed()) declareSettings(instance, model, misses);

  expandMatrices(model);
  const definitions = allDefinitions(model);
  for (const definition of [...definitions, ...model.templates]) connect(definition, model, misses);
  reportMisses(misses.splice(0), [...definitions, ...model.templates]);
  applyExtends([...model.tasks.values(), ...model.templates]);
  for (const task of model.tasks.values()) connectOpenDeps(task, model, misses);
  reportMisses(misses, definitions);
  for (const { problems } of model.templates) model.importProblems.push(...problems);
  for (const task of model.tasks.values()) {
    readContext(task, texts);
    if (task.context) model.otherFiles.set(task.context.ignoreFile, { text: task.context.ignoreText });
  }
  for (const definition of definitions) checkDefinition(definition, model);
  reportSharedReleases(model);
  reportEndlessDeps(definitions);
  reportCycles(definitions);
  return model;
}

/** Tasks and services, and the init tasks that are written inside services. */
export function allDefinitions(model: Model): Definition[] {
  const services = [...model.services.values()];
  const inits = services.flatMap(({ init }) => init?.target ?? []);
  return [...new Set([...model.tasks.values(), ...model.transits, ...services, ...inits])];
}

function gitRootOf(folder: string, texts: Texts): string[] {
  if (texts.find(path.join(folder, '.git'))) return [folder];
  return path.dirname(folder) === folder ? [] : gitRootOf(path.dirname(folder), texts);
}

function blank(instance: Instance, key: Leaf) {
  const name = instance.prefix + key.value;
  return { name, key, instance, deps: [], needs: [], variables: new Map(), labels: new Map(), problems: [] };
}

function declare(instance: Instance, importer: Importer, model: Model): void {
  const { tasks, services, imported } = importer.load(instance);
  for (const { key, value } of tasks) {
    const task: TaskDefinition = { kind: 'task', ...blank(instance, key), fields: value };
    instance.tasks.set(key.value, task);
    if (value.template?.value) model.templates.push(Object.assign(task, { isTemplate: true }));
    else register(task, model.tasks);
  }
  for (const { key, value } of services) {
    const service: ServiceDefinition = { kind: 'service', ...blank(instance, key), fields: value };
    instance.services.set(key.value, service);
    register(service, model.services);
    declareInit(service);
  }
  for (const definition of imported) {
    if (definition.kind === 'service') {
      register(definition, model.services);
      declareInit(definition);
    } else if (definition.imported?.transit) model.transits.push(definition);
    else register(definition, model.tasks);
  }
}

function declareInit(service: ServiceDefinition): void {
  const {
    key,
    fields: { init, image },
    instance,
  } = service;
  if (!init || 'value' in init) return;
  const written = { value: `${key.value}:init`, at: key.at };
  const target: TaskDefinition = { kind: 'task', ...blank(instance, written), fields: { image, ...init } };
  target.needs.push({ written, target: service, hostName: hostNameOf(key.value) });
  service.init = { written, target };
}

/** A local `p:t` keeps its name; the `t` behind the prefix `p` stays reachable from its own file only. */
function register<D extends Definition>(definition: D, byName: Map<string, D>): void {
  const local = byName.get(definition.name);
  if (local) {
    const message = `"${local.key.value}" hides the ${local.kind} of the same name behind that prefix`;
    local.problems.push(
      warning('ambiguous-name', local.key.at, message, { related: [{ at: definition.key.at, message: 'hidden' }] }),
    );
  }
  while (byName.has(definition.name)) definition.name += '~';
  byName.set(definition.name, definition);
}

function declareSettings(instance: Instance, model: Model, misses: Miss[]): void {
  const { environments = [], caches = [] } = instance.file.content;
  for (const { key, value } of caches) {
    model.caches.set(key.value, { instance, fields: value });
    model.problems.push(...cacheProblems(value));
  }
  for (const { key, value } of environments) {
    const { docker, kubernetes } = 'context' in value ? { docker: undefined, kubernetes: value } : value;
    if (docker && kubernetes) {
      model.problems.push(error('conflict', key.at, 'an environment has "docker" or "kubernetes", not both'));
    } else if (kubernetes) {
      model.environments.set(key.value, { kind: 'kubernetes', key, instance, fields: kubernetes });
      for (const { service } of [...(kubernetes.ingresses ?? []), ...(kubernetes.httpRoutes ?? [])]) {
        follow(model, misses, { from: instance, kind: 'service', written: service, problems: model.problems });
      }
    } else if (!docker && !/\bdocker\b/.test(instance.file.text.slice(value.at.start, value.at.end))) {
      model.problems.push(
        error('missing-key', key.at, `environment "${key.value}" needs "docker", or "kubernetes" with a "context"`),
      );
    } else {
      model.environments.set(key.value, { kind: 'docker', key, instance, host: docker?.host });
    }
  }
}

function connect(definition: Definition, model: Model, misses: Miss[]): void {
  const { fields, problems } = definition;
  const instance = definition.imported?.by ?? definition.instance;
  const use = { from: instance, problems, waiter: definition };
  addRootEntries(definition);
  for (const written of fields.deps ?? [])
    if (!isOpen(definition, written)) addDep(definition, written, instance, model, misses);
  for (const need of fields.needs ?? []) {
    const edge = follow(model, misses, { ...use, kind: 'service', written: 'service' in need ? need.service : need });
    if (edge)
      definition.needs.push({ ...edge, hostName: 'service' in need ? need.name.value : hostNameOf(need.value) });
  }
  if (definition.kind === 'task') {
    const { extend } = definition.fields;
    const base = extend && follow(model, misses, { ...use, kind: 'task', written: extend }, { isBase: true })?.target;
    definition.base = base?.matrix?.written ?? base;
  } else if (definition.fields.init && 'value' in definition.fields.init) {
    // An init task may need its own service.
    definition.init = follow(model, misses, {
      from: instance,
      problems,
      kind: 'task',
      written: definition.fields.init,
    });
  }
}

/** A template's dep may name a variable of a matrix, which only the tasks that extend it can fill in. */
function isOpen(definition: Definition, { value }: Leaf): boolean {
  return isTemplate(definition) && value.includes('$');
}

function connectOpenDeps(task: TaskDefinition, model: Model, misses: Miss[]): void {
  const resetsDeps = ({ fields }: TaskDefinition) => fields.reset?.some(({ value }) => value === 'deps');
  const seen = new Set<Leaf>();
  for (let heir = task, depth = 0; heir.base && !resetsDeps(heir) && depth < LIMITS.extendDepth; depth++) {
    heir = heir.base;
    const { fields, base, imported, instance } = heir;
    // Without deps of its own, it has its base's list.
    if (!heir.isTemplate || fields.deps === base?.fields.deps) continue;
    for (const written of fields.deps ?? [])
      if (isOpen(heir, written) && !seen.has(written)) {
        seen.add(written);
        addDep(task, written, imported?.by ?? instance, model, misses);
      }
  }
}

const visibleTasks = new WeakMap<Instance, Map<string, TaskDefinition>>();

/** A name with `*` is a glob, unless a task has just that name. */
function addDep(waiter: Definition, written: Leaf, from: Instance, model: Model, misses: Miss[]): void {
  const { problems } = waiter;
  const name = filledName(written, from, waiter);
  if (!name.includes('*') || lookUp(from, 'task', name).target) {
    const edge = follow(model, misses, { from, problems, waiter, kind: 'task', written });
    if (edge) waiter.deps.push(edge);
    return;
  }
  const visible = visibleTasks.get(from) ?? visibleFrom(from, 'task');
  visibleTasks.set(from, visible);
  // The tasks of a matrix share their key.
  const others = matching(name, visible).filter(
    ({ key, instance }) => key !== waiter.key || instance !== waiter.instance,
  );
  for (const target of others) waiter.deps.push({ written, target });
  if (!others.length && [...from.links.values()].every(({ target }) => target))
    problems.push(error('no-match', written.at, `no other task matches "${name}"`));
}

/** hammerkit 1.5 replaces root variables in the names of deps. Those of a matrix come first. */
function filledName({ value }: Leaf, { variables }: Instance, waiter: Definition | undefined): string {
  const own = waiter?.kind === 'task' && waiter.combination?.map((each) => [each.key.value, each] as const);
  return withLiterals(value, own && value.includes('$') ? new Map([...variables, ...own]) : variables);
}

export function hostNameOf(needName: string): string {
  return needName.replaceAll(':', '-');
}

function follow<K extends Definition['kind']>(
  model: Model,
  misses: Miss[],
  use: Miss & { kind: K },
  { isBase = false } = {},
): Edge<DefinitionOf<K>> | undefined {
  const { from, kind, written } = use;
  const name = filledName(written, from, kind === 'task' && !isBase ? use.waiter : undefined);
  const { target, via } = lookUp<K>(from, kind, name);
  model.mentions.push({ kind, written, from, via, target });
  if (target && isTemplate(target) && !isBase) {
    use.problems.push(error('conflict', written.at, `"${name}" is a template, which only "extend" can name`));
    return undefined;
  }
  // A file that could not be loaded has been reported; the names behind it are not at fault.
  if (!target && via.every((link) => link.target))
    misses.push(
      name === withLiterals(written.value, from.variables) ? use : { ...use, written: { ...written, value: name } },
    );
  return target && { written, target };
}
