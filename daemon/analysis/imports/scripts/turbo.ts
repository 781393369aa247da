// What `turbo.json` says of a task, in the root and in its package.
import path from 'node:path';
import * as z from 'zod';
import { error, type Problem, warning } from '../../problem';
import type { Leaf, Located } from '../../text/located';
import type { ImportSource } from '../imported';
import { parseJson, type ReadFile, readAlong } from '../json-tree';
import type { Package, Workspace } from './packages';

const LISTS = ['dependsOn', 'inputs', 'outputs', 'env', 'passThroughEnv', 'dotEnv', 'with'] as const;
/** In a package's list, it keeps the inherited entries. */
const EXTENDS = '$TURBO_EXTENDS$';
export const DEFAULT_INPUTS = '$TURBO_DEFAULT$';

const texts = z.array(z.string());
/** It says when Turborepo hashes the globs. Swage always does that after the deps. */
const timedInput = z.object({ mode: z.string(), globs: texts, withDefaults: z.boolean() }).partial();
const task = z
  .object({
    ...(Object.fromEntries(LISTS.map((key) => [key, texts])) as Record<(typeof LISTS)[number], typeof texts>),
    inputs: z.array(z.union([z.string(), timedInput])),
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
    /** The same under newer names. */
    global: z.object({ inputs: texts, env: texts, passThroughEnv: texts, envMode: z.string() }).partial(),
  })
  .partial();

/** `isLate` if it is meant even where an exclusion covers it. */
export type TurboInput = Leaf & { isLate?: boolean };
export type TurboTask = Omit<Located<z.infer<typeof task>>, 'inputs'> & { inputs?: TurboInput[] };
type TurboFile = ReadFile<z.infer<typeof turboJson>> & { tasks: Map<string, { key: Leaf; value: TurboTask }> };

function parseTurbo(file: string, text: string): TurboFile {
  const read = readAlong(turboJson, parseJson(file, text, { allowsComments: true }));
  const entries = read.content.tasks ?? read.content.pipeline ?? [];
  const unsupported = entries
    .flatMap(({ value }) => value.with?.slice(0, 1) ?? [])
    .map(({ at }) => warning('not-supported', at, '"with" is not supported. Name both tasks when you run them'));
  const { global } = read.content;
  const content = {
    globalDependencies: global?.inputs,
    globalEnv: global?.env,
    globalPassThroughEnv: global?.passThroughEnv,
    envMode: global?.envMode,
    ...read.content,
  };
  const taskOf = ({ inputs, ...rest }: Located<z.infer<typeof task>>): TurboTask =>
    inputs ? { ...rest, inputs: inputs.flatMap((each) => ('value' in each ? each : globsOf(each))) } : rest;
  return {
    ...read,
    content,
    problems: [...read.problems, ...unsupported],
    tasks: new Map(entries.map(({ key, value }) => [key.value, { key, value: taskOf(value) }])),
  };
}

function globsOf({ mode, globs = [], withDefaults, at }: Located<z.infer<typeof timedInput>>): TurboInput[] {
  // All outputs of its deps count anyway.
  if (mode?.value === 'dependencyOutputs') return [];
  const all = withDefaults?.value ? [{ value: DEFAULT_INPUTS, at }, ...globs] : globs;
  if (mode?.value !== 'jit') return all;
  return all.flatMap((glob) => (glob.value.startsWith('!') ? [] : { ...glob, isLate: true }));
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
