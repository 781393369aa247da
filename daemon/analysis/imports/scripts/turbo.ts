// What `turbo.json` says of a task, in the root and in its package.
import path from 'node:path';
import * as z from 'zod';
import type { Leaf, Located } from '../../located';
import { error, type Problem, warning } from '../../problem';
import type { ImportSource } from '../imported';
import { parseJson, type ReadFile, readAlong } from '../json-tree';
import type { Package, Workspace } from './packages';

const LISTS = ['dependsOn', 'inputs', 'outputs', 'env', 'passThroughEnv', 'dotEnv', 'with'] as const;
/** In a package's list, it keeps the inherited entries. */
const EXTENDS = '$TURBO_EXTENDS$';

const texts = z.array(z.string());
const task = z
  .object({
    ...(Object.fromEntries(LISTS.map((key) => [key, texts])) as Record<(typeof LISTS)[number], typeof texts>),
    cache: z.boolean(),
    persistent: z.boolean(),
    interactive: z.boolean(),
    description: z.string(),
    extends: z.boolean(),
  })
  .partial();
const tasks = z.record(z.string(), task);
const turboJson = z
  .object({
    tasks,
    /** Its name before version 2. */
    pipeline: tasks,
    extends: texts,
    globalDependencies: texts,
    globalDotEnv: texts,
    globalEnv: texts,
    globalPassThroughEnv: texts,
    envMode: z.string(),
  })
  .partial();

export type TurboTask = Located<z.infer<typeof task>>;
type TurboFile = ReadFile<z.infer<typeof turboJson>> & { tasks: Map<string, { key: Leaf; value: TurboTask }> };

function parseTurbo(file: string, text: string): TurboFile {
  const read = readAlong(turboJson, parseJson(file, text, { allowsComments: true }));
  const entries = read.content.tasks ?? read.content.pipeline ?? [];
  const unsupported = entries
    .flatMap(({ value }) => value.with?.slice(0, 1) ?? [])
    .map(({ at }) => warning('not-supported', at, '"with" is not supported. Name both tasks when you run them'));
  return {
    ...read,
    problems: [...read.problems, ...unsupported],
    tasks: new Map(entries.map((entry) => [entry.key.value, entry])),
  };
}

export class Turbo {
  readonly #files = new Map<Package, TurboFile | undefined>();
  readonly #byName: Map<string, Package>;

  private constructor(
    readonly source: ImportSource,
    readonly workspace: Workspace,
    readonly root: TurboFile,
  ) {
    this.#byName = new Map([...workspace.members.map((each) => [each.name, each] as const), ['//', workspace.root]]);
    for (const member of workspace.members) {
      const file = fileIn(source, member.directory);
      this.#files.set(member, file);
      member.problems.push(...(file?.problems ?? []));
      for (const { value, at } of file?.content.extends ?? [])
        if (!this.#byName.has(value)) this.#refuse(error('unknown-name', at, `no package "${value}"`), member.problems);
    }
  }

  /** Undefined for a workspace that has no `turbo.json`. */
  static of(source: ImportSource, workspace: Workspace): Turbo | undefined {
    const root = fileIn(source, workspace.root.directory);
    return root && new Turbo(source, workspace, root);
  }

  /** The tasks that any of the files names, each with a place where it does. */
  get names(): Map<string, Leaf> {
    const keys = [...this.#files.values(), this.root].flatMap((file) => [...(file?.tasks.values() ?? [])]);
    return new Map(keys.map(({ key }) => [key.value.slice(key.value.lastIndexOf('#') + 1), key]));
  }

  packageNamed(name: string): Package | undefined {
    return this.#byName.get(name);
  }

  /** Undefined if Turborepo would not run it in this package. */
  taskOf(owner: Package, name: string): TurboTask | undefined {
    let merged = this.#sharedEntryOf(owner, name)?.value;
    for (const file of this.#chainOf(owner)) {
      const own = file.tasks.get(name)?.value;
      if (own?.extends?.value === false) merged = Object.keys(own).length > 2 ? own : undefined;
      else if (own) merged = laidOver(own, merged);
    }
    return merged;
  }

  /** The keys that `taskOf` reads. */
  keysOf(owner: Package, name: string): Leaf[] {
    const entries = [this.#sharedEntryOf(owner, name), ...this.#chainOf(owner).map(({ tasks }) => tasks.get(name))];
    return entries.flatMap((entry) => entry?.key ?? []);
  }

  #sharedEntryOf(owner: Package, name: string) {
    const { root, members } = this.workspace;
    const { tasks: shared } = this.root;
    if (owner === root) return shared.get(`//#${name}`) ?? (members.length ? undefined : shared.get(name));
    return shared.get(`${owner.name}#${name}`) ?? shared.get(name);
  }

  /** Its own file last, after those of the packages that it extends. */
  #chainOf(owner: Package, seen = new Set<Package>()): TurboFile[] {
    const file = this.#files.get(owner);
    if (!file || seen.has(owner)) return [];
    seen.add(owner);
    const bases = (file.content.extends ?? []).flatMap(({ value }) => this.#byName.get(value) ?? []);
    return [...bases.flatMap((base) => this.#chainOf(base, seen)), file];
  }

  #refuse(problem: Problem, to: Problem[]): void {
    this.source.report(problem);
    to.push(problem);
  }
}

function fileIn(source: ImportSource, folder: string): TurboFile | undefined {
  return (
    source.read(path.join(folder, 'turbo.json'), parseTurbo) ??
    source.read(path.join(folder, 'turbo.jsonc'), parseTurbo)
  );
}

function laidOver(own: TurboTask, base: TurboTask | undefined): TurboTask {
  const merged = { ...base, ...own };
  for (const key of LISTS) {
    const list = own[key];
    if (list?.some(({ value }) => value === EXTENDS))
      merged[key] = [...(base?.[key] ?? []), ...list.filter(({ value }) => value !== EXTENDS)];
  }
  return merged;
}
