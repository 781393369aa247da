import type { Definition, Instance, Model } from '../analysis/model';
import { definitionsOf } from '../analysis/names';
import { isWithin } from '../analysis/paths';
import type { ParsedFile, SourceFile } from '../analysis/text/parse';
import type { Outside } from '../analysis/variables/variables';

/** The file that a request is about: a build file, or one that is imported. */
export interface SourceDocument {
  /** The outermost project that reaches it. */
  model: Model;
  /** Every project that does. */
  models: Model[];
  file: SourceFile;
  /** The editor's folder that holds it, which paths are shown relative to. */
  folder: string;
}

/** A build file. */
export interface AnalysedDocument extends SourceDocument {
  file: ParsedFile;
  /** One for each folder that the file is included from. */
  instances: Instance[];
  outside: Outside;
}

export function isBuildFile(document: SourceDocument): document is AnalysedDocument {
  return 'instances' in document;
}

/** The task or service that a path of keys leads into, once for each instance of the file. A pattern leads into all that it fits. */
export function definitionsAt(
  { model, file, instances }: AnalysedDocument,
  [section, name = '']: string[],
): Definition[] {
  if (section !== 'tasks' && section !== 'services') return [];
  const kind = section === 'tasks' ? 'task' : 'service';
  const named = instances.flatMap((instance) => definitionsOf(instance, kind).get(name) ?? []);
  // The variables of a matrix are those of its tasks, and not of the group over them.
  const tasksOf = (each: Definition) =>
    each.kind === 'task' && each.matrix?.members.length ? each.matrix.members : each;
  if (named.length) return named.flatMap<Definition>(tasksOf);
  return [...model[section].values()].filter(({ imported }) =>
    imported?.configuredAt?.some(({ value, at }) => value === name && at.file === file.path),
  );
}

/** Such a file is a fetched copy, so an edit would reach nobody and be lost with the next pull. */
export function isFromGit({ checkouts }: Model, file: string): boolean {
  return checkouts.some(({ folder }) => isWithin(folder, file));
}
