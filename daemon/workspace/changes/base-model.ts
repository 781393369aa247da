// The project as it was before some changes.
import path from 'node:path';
import { groupBy } from '../../../schema/groups';
import type { Model, Texts } from '../../analysis/model';
import { foldersAbove } from '../../analysis/paths';
import type { Project } from '../project/project';
import type { Change } from './changes';

/** Undefined if no change can bear on the analysis. */
export async function modelBefore(project: Project, changes: Change[]): Promise<Model | undefined> {
  const files = new Set(project.files);
  const folders = foldersAbove(files);
  const bears = ({ path: file, isTree, isDeleted }: Change) =>
    files.has(file) || (isTree && folders.has(file)) || (isDeleted && /\.(ya?ml|json)$/.test(file));
  if (!changes.some(bears)) return undefined;

  // The analysis cannot wait for git, so it is repeated until it has had every text that it asked for.
  const texts = new Map<Change, string>();
  const wanted = new Set(changes.filter((change) => files.has(change.path)));
  for (;;) {
    for (const change of wanted) if (change.before) texts.set(change, await change.before());
    wanted.clear();
    const textOf = (change: Change) => texts.get(change) ?? (wanted.add(change) && '');
    const model = project.modelOver((disk) => textsBefore(disk, changes, textOf));
    if (!wanted.size) return model;
  }
}

function textsBefore(disk: Texts, changes: Change[], textOf: (change: Change) => string): Texts {
  const byPath = new Map(changes.map((change) => [change.path, change]));
  const trees = changes.filter(({ isTree }) => isTree).map((change) => change.path + path.sep);
  const gone = foldersAbove(changes.filter(({ isDeleted }) => isDeleted).map((change) => change.path));
  const goneIn = groupBy(gone, (folder) => (path.dirname(folder) === folder ? [] : [path.dirname(folder)]));
  return {
    find(target) {
      const change = byPath.get(target);
      if (change) return change.before && { path: target, isFolder: false };
      // What it held is not known, so all that it declares counts as new.
      if (trees.some((tree) => target.startsWith(tree))) return undefined;
      return disk.find(target) ?? (gone.has(target) ? { path: target, isFolder: true } : undefined);
    },
    read(file) {
      const change = byPath.get(file);
      if (!change) return disk.read(file);
      return change.before ? textOf(change) : new Error('it is new');
    },
    foldersIn: (folder) =>
      [
        ...new Set([...disk.foldersIn(folder), ...(goneIn.get(folder) ?? []).map((each) => path.basename(each))]),
      ].sort(),
    parse: (file, text, parser) => disk.parse(file, text, parser),
    ignoreRulesOf: disk.ignoreRulesOf,
    checkoutOf: disk.checkoutOf,
  };
}
