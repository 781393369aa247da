import fs from 'node:fs';
import path from 'node:path';
import { allDefinitions } from '../../analysis/analyse';
import { lint } from '../../analysis/checks/lint';
import type { Model } from '../../analysis/model';
import { ancestorsOf, foldersAbove } from '../../analysis/paths';
import type { SourcePattern } from '../../analysis/patterns/sources';
import { distinctProblems, type Problem, warning } from '../../analysis/problem';
import { resolve } from '../../analysis/resolve';
import type { Work } from '../../analysis/resolved';
import { shownPattern } from '../../analysis/shown';
import type { Outside } from '../../analysis/variables/variables';

/** After this many names without a match, a glob is assumed to match: validation runs at each keystroke. */
const MOST_NAMES_TRIED = 5000;
const BACKSLASH_HINT = '. A glob has "/" between folders on every system';

/** What the problems rest on, besides build files: they may change when one of these paths comes or goes. */
export interface Seen {
  paths: Set<string>;
  /** The folders in which a glob found nothing, where any new name counts. */
  listed: Set<string>;
}

/** All that is wrong with a project. `swage validate` and the editor both show exactly this. */
export function problemsOf(
  model: Model,
  outside: Outside,
  definitions = allDefinitions(model),
  seen?: Seen,
): Problem[] {
  const works = definitions.map((definition) => resolve(model, definition, outside));
  // Whether a variable is set depends on who asks, and is no fault of the file.
  const own = works.flatMap(({ problems }) => problems).filter(({ code }) => code !== 'unset-variable');
  return distinctProblems([
    ...model.problems,
    ...model.importProblems,
    ...own,
    ...emptySources(works, seen),
    ...lint(works),
  ]);
}

function emptySources(works: Work[], seen: Seen | undefined): Problem[] {
  const outputs = new Set(
    works.flatMap((work) => (work.kind === 'task' ? work.outputs.map((output) => output.path) : [])),
  );
  const aboveOutputs = foldersAbove(outputs);
  const mayBeGenerated = ({ base, glob }: SourcePattern, { directory }: Work) =>
    [base, ...ancestorsOf(base)].some((target) => outputs.has(target)) ||
    (aboveOutputs.has(base) && !(glob && base === directory));

  // An entry of an included or extended task is at fault only if it finds nothing wherever it is used.
  const uses = new Map<string, { pattern: SourcePattern; isFound: boolean }>();
  for (const work of works) {
    for (const pattern of work.sources.includes.filter(({ isImplied }) => !isImplied)) {
      const place = `${pattern.at.file}:${pattern.at.start}`;
      if (!uses.get(place)?.isFound)
        uses.set(place, {
          pattern,
          isFound:
            mayBeGenerated(pattern, work) ||
            (pattern.base === work.directory && !pattern.glob) ||
            findsSomething(pattern, seen),
        });
    }
  }
  return [...uses.values()].filter(({ isFound }) => !isFound).map(({ pattern }) => noMatchWarning(pattern));
}

export function noMatchWarning(pattern: SourcePattern): Problem {
  const [{ at, glob }, text] = [pattern, shownPattern(pattern)];
  return glob
    ? warning('no-match', at, `"${text}" matches no file${text.includes('\\') ? BACKSLASH_HINT : ''}`)
    : warning('missing-file', at, `"${text}" does not exist`);
}

function findsSomething(pattern: SourcePattern, seen: Seen | undefined): boolean {
  const { base, glob, problem } = pattern;
  if (problem) return true;
  if (!glob || !fs.existsSync(base)) {
    seen?.paths.add(base);
    return fs.existsSync(base);
  }
  const folders = [{ prefix: '', depth: 1 }];
  let tried = 0;
  for (const { prefix, depth } of folders) {
    for (const entry of entriesOf(path.join(base, prefix))) {
      if (++tried > MOST_NAMES_TRIED) return true;
      if (glob.matches(prefix + entry.name)) {
        seen?.paths.add(path.join(base, prefix, entry.name));
        return true;
      }
      if (entry.isDirectory() && depth < glob.depth)
        folders.push({ prefix: `${prefix}${entry.name}/`, depth: depth + 1 });
    }
  }
  seen?.paths.add(base);
  for (const { prefix } of folders) seen?.listed.add(path.resolve(base, prefix));
  return false;
}

function entriesOf(folder: string): fs.Dirent[] {
  try {
    return fs.readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}
