import path from 'node:path';
import type { BuildFile } from '../../schema/build-file';
import {
  BUILD_FILE_NAMES,
  importsAmong,
  looksLikeBuildFile,
  PACKAGE_MANIFEST,
  standsForBuildFile,
} from '../../schema/discovery';
import { InvalidField } from './keys/fields';
import { LIMITS } from './limits';
import type { Checkout, Instance, Link, Texts, Variable } from './model';
import { isWithin, portablePath } from './paths';
import { linksMatching } from './patterns/link-glob';
import { isGlob } from './patterns/sources';
import { error, type Problem, type Span, unknownName, warning } from './problem';
import type { Entry, Leaf, Located } from './text/located';
import { type ParsedFile, parseBuildFile } from './text/parse';
import { type Dotenv, parseDotenv } from './variables/dotenv';
import { referencesOf } from './variables/references';

type LinkEntry = NonNullable<Located<BuildFile>['references']>[number];
type Placed = Pick<Instance, 'file' | 'directory' | 'prefix' | 'checkout' | 'directoryCheckout'>;

/** `scheme://…` or `user@host:…`, but not a Windows drive. */
const REMOTE = /^[^/\\]{2,}:/;

/** Follows references and includes, depth first, so that each instance gets the first path to it as its prefix. */
export class InstanceLoader {
  readonly files = new Map<string, ParsedFile>();
  readonly instances = new Map<string, Instance>();
  readonly checkouts = new Map<string, Checkout>();
  readonly dotenvFiles = new Map<string, { text: string }>();
  readonly #dotenvs = new Map<string, Dotenv>();
  #definitions = 0;
  #isOverLimit = false;

  constructor(
    readonly texts: Texts,
    readonly problems: Problem[],
  ) {}

  loadRoot(rootFile: string): Instance {
    const directory = path.dirname(rootFile);
    const file = standsForBuildFile(path.basename(rootFile)) ? this.#impliedFile(rootFile) : this.#file(rootFile);
    if (this.#buildFilesIn(directory)[0] === rootFile) this.#discover(directory, { file: rootFile, start: 0, end: 0 });
    return this.#instantiate({ file, directory, prefix: '', overrides: [] }, 0);
  }

  #instantiate(request: Placed & { overrides: Variable[] }, depth: number) {
    const { overrides, ...place } = request;
    const inputs = inputsOf(overrides);
    const identity = [place.file.path, place.directory, ...inputs].join('\0');
    const known = this.instances.get(identity);
    if (known) return known;

    const instance: Instance = {
      ...place,
      variables: new Map(),
      inputs,
      dotenv: this.#dotenv(place.directory),
      links: new Map(),
      tasks: new Map(),
      services: new Map(),
    };
    this.instances.set(identity, instance);
    const { envs = [], references = [], includes = [], tasks = [], services = [] } = place.file.content;
    this.#definitions += tasks.length + services.length;
    for (const variable of [...variablesOf(envs, instance), ...overrides])
      instance.variables.set(variable.key.value, variable);
    for (const entry of references) {
      const matches = this.#matchesOf(instance, entry);
      for (const each of matches ?? [entry]) this.#link(instance, 'reference', each, depth, { isOfGlob: !!matches });
    }
    for (const entry of includes) this.#link(instance, 'include', entry, depth);
    return instance;
  }

  /** An entry for each build file that a glob names. Undefined for a path, which may look like a glob. */
  #matchesOf(from: Instance, { key, value: source }: LinkEntry): LinkEntry[] | undefined {
    const fields = 'value' in source ? { at: source.at, path: source } : source;
    const { path: written, git } = fields;
    const base = path.dirname(from.file.path);
    if (!written || git || !isGlob(written.value)) return undefined;
    if ([base, from.directory].some((each) => this.texts.find(path.resolve(each, written.value)))) return undefined;
    const { references = [], includes = [] } = from.file.content;
    const explicit = new Set([...references, ...includes].map((entry) => entry.key.value));
    const files = new Map<string, string>();
    try {
      for (const { prefix, target } of linksMatching(this.texts, base, key.value, written.value)) {
        const found = this.texts.find(target);
        const file = found?.isFolder ? this.#discover(found.path, written.at) : found?.path;
        if (!file || file === from.file.path) continue;
        const other =
          files.get(prefix) ?? (explicit.has(prefix) ? undefined : from.links.get(prefix)?.target?.file.path);
        if (other && other !== file) {
          const both = [other, file].map((each) => portablePath(base, each)).join(' and ');
          const message = `${both} would both get the prefix "${prefix}". Give each glob a key of its own`;
          this.problems.push(error('conflict', written.at, message));
        } else files.set(prefix, file);
      }
      if (!files.size)
        this.problems.push(warning('no-match', written.at, `"${written.value}" matches no folder with a build file`));
    } catch (thrown) {
      if (!(thrown instanceof InvalidField)) throw thrown;
      this.problems.push(error('invalid-value', written.at, thrown.message));
    }
    return [...files]
      .filter(([prefix]) => !explicit.has(prefix) && !from.links.has(prefix))
      .map(([prefix, file]) => ({
        key: { ...key, value: prefix },
        value: { ...fields, path: { ...written, value: file } },
      }));
  }

  #link(
    from: Instance,
    kind: Link['kind'],
    { key: prefix, value: source }: LinkEntry,
    depth: number,
    { isOfGlob = false } = {},
  ): void {
    const taken = from.links.get(prefix.value);
    if (taken) {
      const related = [{ at: taken.prefix.at, message: 'the reference' }];
      this.problems.push(
        error('conflict', prefix.at, `"${prefix.value}" names a reference and an include`, { related }),
      );
      return;
    }
    const link: Link = { kind, prefix, isOfGlob, target: undefined };
    from.links.set(prefix.value, link);
    const excess = this.#excessAt(depth);
    if (excess) {
      // One message will do for what may be thousands of links.
      if (!this.#isOverLimit) this.problems.push(error('limit', prefix.at, excess));
      this.#isOverLimit = true;
      return;
    }

    const fields = 'value' in source ? { at: source.at, path: source } : source;
    if (!fields.git && (fields.ref || !fields.path)) {
      const message = `"${prefix.value}" needs ${fields.ref ? '"git"' : '"path" or "git"'}`;
      this.problems.push(error('missing-key', prefix.at, message));
      return;
    }
    const checkout = fields.git ? this.#checkout(from, fields.git, fields.ref?.value ?? 'HEAD') : from.checkout;
    if (checkout && !checkout.isFetched) return;
    const written = fields.path ?? { value: '.', at: prefix.at };
    const bases = fields.git && checkout ? [checkout.folder] : [path.dirname(from.file.path), from.directory];
    const found = this.#locate(written, bases);
    if (!found) return;
    if (checkout && !isWithin(checkout.folder, found)) {
      this.problems.push(error('invalid-value', written.at, `"${written.value}" lies outside its repository`));
      return;
    }

    const file = this.#file(found);
    const [directory, directoryCheckout] =
      kind === 'include' ? [from.directory, from.directoryCheckout] : [path.dirname(found), checkout];
    const overrides = this.#declaredInputs(fields.with ?? [], file).map((entry) => ({
      ...entry,
      scope: from,
      isInput: true,
    }));
    link.target = this.#instantiate(
      { file, directory, checkout, directoryCheckout, prefix: `${from.prefix}${prefix.value}:`, overrides },
      depth + 1,
    );
  }

  #excessAt(depth: number): string | undefined {
    if (depth >= LIMITS.linkDepth) return `build files may be linked ${LIMITS.linkDepth} deep`;
    if (this.instances.size >= LIMITS.instances) return `build files may be linked ${LIMITS.instances} times in all`;
    if (this.#definitions < LIMITS.linkedDefinitions) return undefined;
    return `no more files are linked once there are ${LIMITS.linkedDefinitions} tasks and services`;
  }

  #checkout(from: Instance, written: Leaf, ref: string): Checkout {
    const url = REMOTE.test(written.value) ? written.value : path.resolve(path.dirname(from.file.path), written.value);
    const place = this.texts.checkoutOf(url, ref);
    const found = this.texts.find(place);
    const checkout = { url, ref, written, folder: found?.path ?? place, isFetched: found !== undefined };
    this.checkouts.set(place, checkout);
    if (!found) {
      const message = 'this repository has not been fetched yet. Run a task, or "swage includes pull"';
      this.problems.push(error('not-fetched', written.at, message));
    }
    return checkout;
  }

  #declaredInputs(inputs: Entry<Leaf>[], file: ParsedFile): Entry<Leaf>[] {
    const declared = (file.content.envs ?? []).map(({ key }) => key.value);
    return inputs.filter(({ key }) => {
      if (declared.includes(key.value)) return true;
      this.problems.push(
        unknownName('unknown-name', `root variable of ${path.basename(file.path)} named`, key, declared),
      );
      return false;
    });
  }

  #locate(written: Leaf, bases: string[]): string | undefined {
    for (const base of bases) {
      const found = this.texts.find(path.resolve(base, written.value));
      const file = found?.isFolder ? this.#discover(found.path, written.at) : found?.path;
      if (file) return file;
    }
    this.problems.push(error('missing-file', written.at, `no build file at "${written.value}"`));
    return undefined;
  }

  #discover(folder: string, at: Span): string | undefined {
    const [first, ...rest] = this.#buildFilesIn(folder);
    const others = rest.filter((file) => looksLikeBuildFile(path.basename(file), String(this.texts.read(file))));
    if (first && others.length) {
      const ignored = others.map((file) => path.basename(file)).join(' and ');
      this.problems.push(warning('ambiguous-name', at, `${path.basename(first)} is used; ${ignored} beside it is not`));
    }
    return first;
  }

  /** A build file that is a symbolic link belongs to the folder that the link is in. */
  #buildFilesIn(folder: string): string[] {
    return BUILD_FILE_NAMES.map((name) => path.join(folder, name)).filter(
      (file) => this.texts.find(file)?.isFolder === false,
    );
  }

  #file(filePath: string): ParsedFile {
    let file = this.files.get(filePath);
    if (!file) {
      file = this.texts.parse(filePath, this.#read(filePath), parseBuildFile);
      this.files.set(filePath, file);
      for (const problem of file.problems) this.problems.push(problem);
    }
    return file;
  }

  /** The build file that a folder without one is taken to have. */
  #impliedFile(standIn: string): ParsedFile {
    const at = { file: standIn, start: 0, end: 0 };
    const exists = (name: string) => this.texts.find(path.join(path.dirname(standIn), name))?.isFolder === false;
    const isOther = (name: string) => (name === PACKAGE_MANIFEST) !== (path.basename(standIn) === PACKAGE_MANIFEST);
    const names = importsAmong((name) => name === path.basename(standIn) || (isOther(name) && exists(name)));
    const imports = names.map((value) => ({ value, at }));
    return { ...parseBuildFile(standIn, ''), content: { at, imports } };
  }

  #dotenv(directory: string): Dotenv {
    let entries = this.#dotenvs.get(directory);
    if (!entries) {
      const file = path.join(directory, '.env');
      const text = this.texts.find(file)?.isFolder === false ? this.#read(file) : '';
      if (text) this.dotenvFiles.set(file, { text });
      const parsed = parseDotenv(file, text);
      this.problems.push(...parsed.problems);
      entries = parsed.entries;
      this.#dotenvs.set(directory, entries);
    }
    return entries;
  }

  #read(file: string): string {
    const text = this.texts.read(file);
    if (typeof text === 'string') return text;
    this.problems.push(error('missing-file', { file, start: 0, end: 0 }, text.message));
    return '';
  }
}

export function variablesOf(entries: Entry<Leaf>[], scope: Instance): Variable[] {
  return entries.map((entry) => ({ ...entry, scope }));
}

/**
 * The values of `with`, and what each name that they lead to stands for where it is written. It is a set and not the
 * chain itself, which would grow with each turn around a circle of files.
 */
function inputsOf(overrides: Variable[]): string[] {
  const inputs = new Set(overrides.map(({ key, value }) => JSON.stringify([key.value, value.value])));
  const reached = new Set(overrides);
  for (const variable of reached) {
    const { scope } = variable;
    for (const { name } of referencesOf(variable)) {
      const meant = scope.variables.get(name);
      inputs.add(
        JSON.stringify([scope.file.path, name, meant?.value.value, scope.dotenv.has(name) && scope.directory]),
      );
      if (meant) reached.add(meant);
    }
  }
  return [...inputs].sort();
}
