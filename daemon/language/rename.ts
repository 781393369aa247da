import { LSPErrorCodes, ResponseError } from 'vscode-languageserver';
import { groupBy } from '../../schema/groups';
import { allDefinitions } from '../analysis/analyse';
import type { Model } from '../analysis/model';
import { isFromGit } from './document';
import type { Projects } from './projects';
import { type Occurrence, occurrencesOf, scalarIdOf } from './symbols';
import { applyEdits, type Edit, isPlain, scalarText } from './yaml-edits';

/** Refuses a name that would change what any name stands for. */
export function renameEdits(
  { declaration, meaning }: Occurrence,
  newName: string,
  projects: Projects,
): { model: Model; edit: Edit }[] {
  const { models } = projects;
  const refuse = (why: string) => new ResponseError(LSPErrorCodes.RequestFailed, why);
  if (!newName.trim() || /\p{Cc}/u.test(newName)) throw refuse('A name must be one line of text.');
  if (!('key' in meaning) && newName.includes(':')) throw refuse('A prefix cannot hold a colon.');

  // A name that passes through one prefix twice has two parts to change.
  const byScalar = groupBy(occurrencesOf(declaration, models), ({ occurrence }) => [scalarIdOf(occurrence)]);
  const edits = [...byScalar.values()].flatMap((found) => {
    const [model, parts] = [found.at(-1)?.model as Model, found.map(({ occurrence }) => occurrence)];
    return editsOfScalar(parts, newName).map((edit) => ({ model, edit }));
  });

  if (edits.some(({ model, edit }) => isFromGit(model, edit.at.file)))
    throw refuse('It is named in a file from git, which cannot be changed from here.');
  for (const model of models.filter(({ files }) => edits.some(({ edit }) => files.has(edit.at.file)))) {
    const editsOf = (file: string) => edits.map(({ edit }) => edit).filter(({ at }) => at.file === file);
    const texts = new Map([...model.files].map(([file, { text }]) => [file, applyEdits(text, editsOf(file))]));
    if (shapeOf(projects.modelWith(model, texts), model) !== shapeOf(model, model)) {
      throw refuse(`"${newName}" is taken, or would make another name stand for something else.`);
    }
  }
  return edits;
}

function editsOfScalar(parts: Occurrence[], newName: string): Edit[] {
  const [first] = parts;
  if (!first) return [];
  const inValue = parts.map(({ from, declaration }) => ({
    at: { file: '', start: from, end: from + declaration.value.length },
    text: newName,
  }));
  const value = applyEdits(first.written.value, inValue);
  const isQuoted = first.written.at.end - first.written.at.start > first.written.value.length;
  const fitsInPlace = parts.every(({ isExact }) => isExact) && (isQuoted ? !/["'\\]/.test(newName) : isPlain(value));
  return fitsInPlace
    ? parts.map(({ at }) => ({ at, text: newName }))
    : [{ at: first.written.at, text: scalarText(value) }];
}

/** The graph without its names, to compare before and after a rename. Mentions unresolved in `before` are ignored. */
function shapeOf(model: Model, before: Model): string {
  const numbers = new Map(allDefinitions(model).map((definition, index) => [definition, index]));
  const targets = model.mentions.map(
    ({ target }, index) => before.mentions[index]?.target && target && numbers.get(target),
  );
  return JSON.stringify([
    numbers.size,
    model.instances.map(({ links }) => links.size),
    targets,
    model.problems.filter(({ severity }) => severity === 'error').length,
  ]);
}
