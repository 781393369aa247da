import path from 'node:path';
import { isBuildFileName, looksLikeBuildFile, standsForBuildFile } from '../../schema/discovery';
import { groupBy } from '../../schema/groups';
import type { Model } from '../analysis/model';
import { isWithin } from '../analysis/paths';
import { positionAt } from '../analysis/text/positions';
import { Project } from '../workspace/project/project';
import { readText } from '../workspace/project/read-text';

/** A file that no project reaches is ours only if its name says so too: Compose files have `services` as well. */
const LIBRARY_NAME = /^(build[.-].+|.*\b(swage|hammerkit)\b.*)\.ya?ml$/;
const OTHER_TOOLS = /[/\\]\.github[/\\]|(compose|taskfile)[^/\\]*$|\.jsonc?$/i;

/** The projects that the editor can see, with its unsaved buffers laid over the disk. */
export class Projects {
  readonly #buffers = new Map<string, string>();
  readonly #byRoot = new Map<string, Project>();
  /** See `librariesAmong`. They stay in `#byRoot`, so that they are not analysed again at each edit. */
  #libraries = new Set<Project>();
  #found: string[] = [];
  #current: Project[] | undefined;

  constructor(readonly stateFolderOf: (workspace: string) => string) {}

  /** Outermost first. A build file that an earlier project reaches is no project of its own, nor is a library. */
  get models(): Model[] {
    this.#current ??= this.#choose();
    return this.#current.map((project) => project.lastModel());
  }

  /** What a project would be with these texts in place of its files. */
  modelWith({ root }: Model, texts: Map<string, string>): Model {
    return new Project(root.file.path, this.stateFolderOf(root.directory), texts).lastModel();
  }

  modelsOf(file: string): Model[] {
    return this.models.filter(({ files }) => files.has(file));
  }

  modelsImporting(file: string): Model[] {
    return this.models.filter(({ importedFiles }) => importedFiles.has(file));
  }

  /** The models as last analysed, if they are behind in this one file at most. It analyses nothing. */
  modelsBeforeEditOf(file: string): Model[] {
    const isBehindElsewhere = ({ files, importedFiles }: Model) =>
      [...this.#buffers].some(
        ([other, text]) => other !== file && ((files.get(other) ?? importedFiles.get(other))?.text ?? text) !== text,
      );
    const models = [...this.#byRoot.values()]
      .filter((project) => !this.#libraries.has(project))
      .map((project) => project.modelBeforeEdits);
    return models.every((model) => model && !isBehindElsewhere(model))
      ? (models as Model[]).filter(({ files }) => files.has(file))
      : [];
  }

  setFound(files: string[]): void {
    this.#found = files;
    this.#current = undefined;
  }

  /** Undefined when the file was closed. Returns whether it matters to any project. */
  setBuffer(file: string, text: string | undefined): boolean {
    const isEdit = this.#buffers.has(file) && text !== undefined;
    if (text === undefined) this.#buffers.delete(file);
    else this.#buffers.set(file, text);
    const affected = [...this.#byRoot.values()].filter((project) => project.files.includes(file));
    for (const project of affected) project.invalidate(isEdit ? 'buffers' : 'disk');
    if (!affected.length && !this.#standsAlone(file)) return false;
    this.#current = undefined;
    return true;
  }

  /** Checks the disk for changes, for when no event can be relied on. */
  refresh(): void {
    for (const project of this.#byRoot.values()) project.model();
    this.#current = undefined;
  }

  /** The files that the projects' analyses depend on. */
  get files(): string[] {
    return [...new Set([...this.#found, ...[...this.#byRoot.values()].flatMap((project) => project.files)])];
  }

  get found(): readonly string[] {
    return this.#found;
  }

  /** Any file, as the editor has it. */
  textOf(file: string): string | undefined {
    const text = this.#buffers.get(file) ?? readText(file);
    return typeof text === 'string' ? text : undefined;
  }

  /**
   * An open file that no project reaches, if it may be a library in the making: but for the line that is being typed,
   * all its keys are ours. That is a guess, good enough to offer completion and not to report problems.
   */
  draftOf(file: string, line: number): Model | undefined {
    if (!this.#buffers.has(file) || OTHER_TOOLS.test(file) || this.modelsImporting(file).length) return undefined;
    const model = new Project(file, this.stateFolderOf(path.dirname(file)), this.#buffers).lastModel();
    const parsed = model.root.file;
    const isForeign = parsed.problems.some(
      ({ code, at }) => code !== 'syntax' && positionAt(parsed, at.start).line !== line,
    );
    const name = path.basename(file);
    const isNamedSo = LIBRARY_NAME.test(name) && !parsed.text.trim().includes('\n');
    return !isForeign && (isNamedSo || looksLikeBuildFile('', parsed.text)) ? model : undefined;
  }

  #choose(): Project[] {
    const chosen: Project[] = [];
    const reached = new Set<string>();
    const isImplied = (file: string) => standsForBuildFile(path.basename(file));
    const open = [...this.#buffers.keys()].filter((file) => this.#standsAlone(file));
    const roots = [...this.#found.filter((file) => !isImplied(file)), ...this.#found.filter(isImplied), ...open];
    for (const root of roots) {
      if (reached.has(root)) continue;
      const project =
        this.#byRoot.get(root) ?? new Project(root, this.stateFolderOf(path.dirname(root)), this.#buffers);
      if (!project.exists) continue;
      chosen.push(project);
      const { files, importedFiles } = project.lastModel();
      for (const file of [...files.keys(), ...importedFiles.keys()]) reached.add(file);
    }
    this.#byRoot.clear();
    for (const project of chosen) this.#byRoot.set(project.rootFile, project);
    this.#libraries = librariesAmong(chosen);
    return chosen.filter((project) => !this.#libraries.has(project));
  }

  #standsAlone(file: string): boolean {
    const [name, text] = [path.basename(file), this.#buffers.get(file)];
    return text !== undefined && (isBuildFileName(name) || LIBRARY_NAME.test(name)) && looksLikeBuildFile(name, text);
  }
}

/**
 * The root files that another project reaches only as an include. Their paths are meant for the includer's folder.
 * One that is included from below is still the project of the folder around.
 */
function librariesAmong(projects: Project[]): Set<Project> {
  const libraries = new Set<Project>();
  if (projects.length < 2) return libraries;
  const models = projects.map((project) => project.lastModel());
  const modelsByFile = groupBy(models, ({ files }) => [...files.keys()]);
  for (const project of projects) {
    const { file, directory } = project.lastModel().root;
    const onlyIncludes = ({ root, instances }: Model) =>
      !isWithin(directory, root.directory) &&
      !instances.some((instance) => instance.file.path === file.path && instance.directory === directory);
    if (modelsByFile.get(file.path)?.some(onlyIncludes)) libraries.add(project);
  }
  return libraries;
}
