import type { Definition, Instance, Model } from '../analysis/model';
import { definitionsOf } from '../analysis/names';
import type { ParsedFile } from '../analysis/parse';
import { isWithin } from '../analysis/paths';
import type { Outside } from '../analysis/variables';

/** The file that a request is about. */
export interface AnalysedDocument {
  /** The outermost project that reaches it. */
  model: Model;
  /** Every project that does. */
  models: Model[];
  file: ParsedFile;
  /** One for each folder that the file is included from. */
  instances: Instance[];
  outside: Outside;
  /** The editor's folder that holds it, which paths are shown relative to. */
  folder: string;
}

/** The task or service that a path of keys leads into, once for each instance of the file. */
export function definitionsAt({ instances }: AnalysedDocument, [section, name = '']: string[]): Definition[] {
  if (section !== 'tasks' && section !== 'services') return [];
  return instances.flatMap(
    (instance) => definitionsOf(instance, section === 'tasks' ? 'task' : 'service').get(name) ?? [],
  );
}

/** Such a file is a fetched copy, so an edit would reach nobody and be lost with the next pull. */
export function isFromGit({ checkouts }: Model, file: string): boolean {
  return checkouts.some(({ folder }) => isWithin(folder, file));
}
