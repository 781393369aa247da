import path from 'node:path';
import type { ServiceFields, TaskFields } from '../../../schema/build-file';
import { PACKAGE_MANIFEST } from '../../../schema/discovery';
import type { Definition, Instance, Model, ServiceDefinition, TaskDefinition, Texts } from '../model';
import { definitionsOf } from '../names';
import { isWithin } from '../paths';
import { error } from '../problem';
import type { Entry, Leaf, Located } from '../text/located';
import type { SourceFile } from '../text/parse';
import { type Dotenv, parseDotenv } from '../variables/dotenv';
import { importCompose } from './compose/import';
import type { ImportedWork, ImportSource } from './imported';
import { Overrides } from './overrides';
import { importWorkspace } from './scripts/import';

interface Loaded {
  /** The file's own, without its overrides. */
  tasks: Entry<Located<TaskFields>>[];
  services: Entry<Located<ServiceFields>>[];
  imported: Definition[];
}

/** Carries out `imports`. What is imported is named and looked up as if the importing file had declared it. */
export class Importer {
  constructor(
    readonly model: Model,
    readonly texts: Texts,
  ) {}

  load(by: Instance): Loaded {
    const { imports = [], tasks = [], services = [] } = by.file.content;
    if (!imports.length) return { tasks, services, imported: [] };
    const overrides = { task: new Overrides('task', tasks), service: new Overrides('service', services) };
    const imported: Definition[] = [];
    for (const entry of imports) {
      const { path: written, prefix: given } = 'path' in entry ? entry : { path: entry, prefix: undefined };
      const prefix = given ? `${given.value}:` : '';
      const override = (work: ImportedWork) => overrides[work.kind].layOver(work, namesOf(work, prefix));
      const works = this.#import(by, written, override, 'path' in entry ? entry.merge : undefined);
      for (const definition of this.#declare(by, works, prefix, written)) imported.push(definition);
    }
    for (const kind of ['task', 'service'] as const)
      this.model.importProblems.push(...overrides[kind].problems([...definitionsOf(by, kind).keys()]));
    return { tasks: overrides.task.others, services: overrides.service.others, imported };
  }

  #import(by: Instance, written: Leaf, override: ImportSource['override'], merge?: Leaf[]): ImportedWork[] {
    const { model, texts } = this;
    const file = path.resolve(by.directory, written.value);
    const folder = texts.find(path.dirname(file))?.path;
    if (!folder || texts.find(file)?.isFolder !== false) {
      model.importProblems.push(error('missing-file', written.at, `no file at "${written.value}"`));
      return [];
    }
    const source: ImportSource = {
      path: path.join(folder, path.basename(file)),
      at: written.at,
      merge: merge?.map(({ value, at }) => ({ value: path.resolve(by.directory, value), at })),
      dotenv: (target) => this.#dotenv(target),
      find: (target) => texts.find(target),
      foldersIn: (target) => texts.foldersIn(target),
      ignoreRules: model.ignoreRules,
      read: (target, parser) => this.#read(target, parser),
      report: (problem) => model.importProblems.push(problem),
      override,
    };
    if (path.basename(file) === PACKAGE_MANIFEST) return importWorkspace(source);
    if (/\.ya?ml$/.test(file)) return importCompose(source);
    source.report(error('invalid-value', written.at, 'an import is a package.json or a Compose file'));
    return [];
  }

  #read<File extends SourceFile>(target: string, parser: (path: string, text: string) => File): File | undefined {
    if (this.texts.find(target)?.isFolder !== false) return undefined;
    const text = this.texts.read(target);
    const file =
      typeof text === 'string'
        ? this.texts.parse(target, text, parser)
        : {
            ...parser(target, ''),
            problems: [error('missing-file', { file: target, start: 0, end: 0 }, text.message)],
          };
    if (!this.model.importedFiles.has(target))
      for (const problem of file.problems) this.model.importProblems.push(problem);
    this.model.importedFiles.set(target, file);
    return file;
  }

  #dotenv(target: string): Dotenv | undefined {
    const text = this.texts.find(target)?.isFolder === false ? this.texts.read(target) : undefined;
    if (typeof text !== 'string') return undefined;
    const { entries, problems } = parseDotenv(target, text);
    if (!this.model.otherFiles.has(target)) this.model.importProblems.push(...problems);
    this.model.otherFiles.set(target, { text });
    return entries;
  }

  #declare(by: Instance, works: ImportedWork[], prefix: string, written: Leaf): Definition[] {
    const instances = new Map<string, Instance>();
    const definitions = new Map<ImportedWork, Definition>();
    for (const work of works) {
      const identity = `${work.file.path}\0${work.directory}\0${work.prefix}`;
      const instance = instances.get(identity) ?? this.#instanceFor(work, by, prefix);
      instances.set(identity, instance);
      const { kind, key, fields, problems } = work;
      const blank = { deps: [], needs: [], variables: new Map(), labels: new Map() };
      const name = by.prefix + prefix + work.name;
      const definition = {
        kind,
        name,
        key,
        instance,
        fields,
        ...blank,
        problems: [...problems],
        imported: { ...work.imported, by, written },
      } as Definition;
      definitions.set(work, definition);
      if (work.imported.transit) continue;
      definitionsOf(instance, kind).set(key.value, definition);
      const visible = definitionsOf(by, kind);
      const taken = visible.get(prefix + work.name);
      if (taken) {
        const message = `two imports have the ${kind} "${prefix}${work.name}". Give one of them a "prefix"`;
        definition.problems.push(
          error('conflict', written.at, message, { related: [{ at: taken.key.at, message: 'the other' }] }),
        );
      }
      for (const each of namesOf(work, prefix)) if (!visible.has(each)) visible.set(each, definition);
    }
    for (const [{ deps = [], needs = [] }, definition] of definitions) {
      definition.deps = deps.map((edge) => ({ ...edge, target: definitions.get(edge.target) as TaskDefinition }));
      definition.needs = needs.map((edge) => ({ ...edge, target: definitions.get(edge.target) as ServiceDefinition }));
    }
    return [...definitions.values()];
  }

  #instanceFor({ file, directory, prefix: own }: ImportedWork, by: Instance, prefix: string): Instance {
    const { labels, gitignore } = by.file.content;
    const instance: Instance = {
      ...by,
      file: { ...file, content: { at: file.tree.at, labels, gitignore } },
      directory,
      prefix: by.prefix + prefix + own,
      links: new Map(),
      tasks: new Map(),
      services: new Map(),
    };
    this.model.instances.push(instance);
    if (!this.model.folders.some((folder) => isWithin(folder, directory))) this.model.folders.push(directory);
    return instance;
  }
}

function namesOf({ name, aliases = [] }: ImportedWork, prefix: string): string[] {
  return [name, ...aliases].map((each) => prefix + each);
}
