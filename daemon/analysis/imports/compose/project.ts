// A Compose project's files as one tree: override files, `extends` and `include`.
import path from 'node:path';
import * as z from 'zod';
import { LIMITS } from '../../limits';
import { closest, didYouMean, error, type Problem, unknownName } from '../../problem';
import { type Leaf, listOf, readLocated } from '../../text/located';
import type { SourceFile } from '../../text/parse';
import { childOf, isNull, parseYaml, type YamlNode, type YamlPair } from '../../text/yaml-tree';
import type { Dotenv } from '../../variables/dotenv';
import type { ImportSource } from '../imported';
import { mapValues, merged, normalised, pairsAt, TAGS } from './merge';
import { Values } from './values';

const SECTIONS = ['services', 'volumes', 'networks', 'secrets', 'configs', 'models'];
const TOP_KEYS = [...SECTIONS, 'name', 'version', 'include'];

const oneOrMore = z.union([z.string(), z.array(z.string())]);
const includes = z.array(
  z.union([
    z.string(),
    z.strictObject({ path: oneOrMore, project_directory: z.string().optional(), env_file: oneOrMore.optional() }),
  ]),
);
const extension = z.union([z.string(), z.strictObject({ service: z.string(), file: z.string().optional() })]);

/** A file with its override files. A project is one of these, and those that it includes. */
export interface Part {
  tree: YamlNode;
  directory: string;
  dotenvs: Dotenv[];
  /** They stop all of its services. */
  problems: Problem[];
  checks: Leaf[];
}

export class ComposeProject {
  readonly parts: Part[] = [];
  readonly files = new Map<string, SourceFile>();
  /** By file: what its relative paths start from. */
  readonly #bases = new Map<string, string>();
  /** By service. */
  readonly #problems = new Map<string, Problem[]>();

  constructor(readonly source: ImportSource) {
    const directory = path.dirname(source.path);
    const named = source.merge;
    const files = [{ value: source.path, at: source.at }, ...(named ?? this.#usualOverride())];
    this.#load(files, directory, [source.dotenv(path.join(directory, '.env')) ?? new Map()]);
  }

  /** A path as the file that holds it means it. */
  pathOf(text: string, { file }: Leaf['at']): string {
    return path.resolve(this.#bases.get(file) ?? path.dirname(file), text);
  }

  problemsOf(service: string): Problem[] {
    const problems = this.#problems.get(service) ?? [];
    this.#problems.set(service, problems);
    return problems;
  }

  #usualOverride(): Leaf[] {
    const { path: file, at } = this.source;
    if (!/^(docker-)?compose\.ya?ml$/.test(path.basename(file))) return [];
    return ['compose', 'docker-compose']
      .flatMap((stem) => ['yml', 'yaml'].map((ending) => path.join(path.dirname(file), `${stem}.override.${ending}`)))
      .filter((each) => this.source.find(each))
      .slice(0, 1)
      .map((value) => ({ value, at }));
  }

  #load(files: Leaf[], directory: string, dotenvs: Dotenv[]): void {
    const problems: Problem[] = [];
    const values = new Values(dotenvs, problems);
    const trees = files.flatMap((written) => this.#read(written, directory, problems) ?? []);
    const extended = trees.map((tree) =>
      mapValues(tree, (key, section) =>
        key === 'services'
          ? mapValues(section, (name, node) => this.#extended(node, tree, values, this.problemsOf(name), []))
          : section,
      ),
    );
    const tree = extended.reduce<YamlNode | undefined>((base, over) => merged(base, over), undefined);
    if (tree) this.parts.push({ tree, directory, dotenvs, problems, checks: values.checks });
    const included = childOf(tree, 'include')?.value;
    for (const entry of (included && !isNull(included) && readLocated(includes, included, problems, '"include"')) ||
      []) {
      const fields = 'value' in entry ? { path: entry, project_directory: undefined, env_file: undefined } : entry;
      const absolute = (leaf: Leaf) => ({ ...leaf, value: path.resolve(directory, values.fixed(leaf)) });
      const paths = listOf(fields.path).map(absolute);
      // Two files may include a third, and files may include each other.
      if (!paths[0] || this.parts.some((part) => part.tree.at.file === paths[0]?.value)) continue;
      const folder = fields.project_directory ? absolute(fields.project_directory).value : path.dirname(paths[0].value);
      const envFiles = fields.env_file
        ? listOf(fields.env_file).map((each) => absolute(each).value)
        : [path.join(folder, '.env')];
      if (this.parts.length >= LIMITS.linkDepth)
        problems.push(error('limit', entry.at, `a project may include ${LIMITS.linkDepth} files`));
      else
        this.#load(paths, folder, [
          ...dotenvs,
          ...envFiles.reverse().flatMap((each) => this.source.dotenv(each) ?? []),
        ]);
    }
    for (const problem of problems) this.source.report(problem);
  }

  #read({ value: target, at }: Leaf, base: string, problems: Problem[]): YamlNode | undefined {
    const file = this.source.read(target, parseCompose);
    if (!file) {
      problems.push(error('missing-file', at, `no Compose file at "${path.relative(path.dirname(at.file), target)}"`));
      return undefined;
    }
    this.files.set(target, file);
    if (!this.#bases.has(target)) this.#bases.set(target, base);
    problems.push(...file.problems);
    return file.tree;
  }

  #extended(written: YamlNode, tree: YamlNode, values: Values, problems: Problem[], chain: YamlNode[]): YamlNode {
    const own = normalised(written);
    const node = childOf(own, 'extends')?.value;
    const fields = node && !isNull(node) && readLocated(extension, node, problems, '"extends"');
    if (!fields) return own;
    if (chain.includes(written) || chain.length >= LIMITS.extendDepth) {
      problems.push(error('cycle', node.at, 'these services extend each other'));
      return own;
    }
    const { service, file } = 'value' in fields ? { service: fields, file: undefined } : fields;
    const target = file && this.pathOf(values.fixed(file), file.at);
    const other = file && target ? this.#read({ value: target, at: file.at }, path.dirname(target), problems) : tree;
    const candidates = pairsAt(other, 'services');
    const name = values.fixed(service);
    const base = candidates.find(({ key }) => key.text === name);
    if (other && !base) problems.push(unknownName('unknown-name', 'service', service, namesOf(candidates)));
    if (!other || !base) return own;
    const whole = merged(this.#extended(base.value, other, values, problems, [...chain, written]), own);
    return { ...whole, at: own.at, tag: own.tag };
  }
}

export function namesOf(pairs: YamlPair[]): string[] {
  return pairs.map(({ key }) => key.text);
}

function parseCompose(file: string, text: string): SourceFile {
  const isTooLong = text.length > LIMITS.fileBytes;
  const { tree, problems } = parseYaml(file, isTooLong ? '' : text, TAGS);
  if (isTooLong) problems.push(error('limit', tree.at, 'this file is too long'));
  // The shape of a text with broken syntax is a guess.
  if (!problems.length) problems.push(...shapeProblems(tree));
  return { path: file, text, tree, problems };
}

function* shapeProblems(tree: YamlNode): Generator<Problem> {
  if (tree.kind !== 'map' && !isNull(tree))
    yield error('invalid-value', tree.at, 'a Compose file is a map with "services"');
  for (const { key, value } of tree.kind === 'map' ? tree.pairs : []) {
    if (!TOP_KEYS.includes(key.text) && !key.text.startsWith('x-')) {
      const suggestion = closest(key.text, TOP_KEYS);
      yield error('unknown-key', key.at, `unknown key "${key.text}".${didYouMean(suggestion)}`, { suggestion });
    } else if (SECTIONS.includes(key.text) && value.kind !== 'map' && !isNull(value) && !value.tag)
      yield error('invalid-value', value.at, `"${key.text}" must be a map`);
  }
}
