import { LSPErrorCodes, ResponseError } from 'vscode-languageserver';
import { groupBy } from '../../schema/groups';
import { allDefinitions } from '../analysis/analyse';
import type { Model } from '../analysis/model';
import { portablePath } from '../analysis/paths';
import { escapeExpression } from '../analysis/patterns/glob';
import type { Span } from '../analysis/problem';
import type { Leaf } from '../analysis/text/located';
import { locationOf } from '../analysis/text/positions';
import { isFromGit } from './document';
import { editorTaskEdits, editorTaskFilesIn } from './editor-tasks';
import { describeNewHostNames, usedHostNameOf } from './host-names';
import type { Projects } from './projects';
import { touches } from './scalar-context';
import { isImported, isSamePlace, type Occurrence, occurrencesOf, scalarIdOf } from './symbols';
import { applyEdits, type Edit, isPlain, scalarText, sourceOf } from './yaml-edits';

type Found = { model: Model; occurrence: Occurrence };

export interface Rename {
  /** Each with the text of its file. */
  edits: { source: { text: string }; edit: Edit }[];
  /** What else changes with the name. */
  warnings: string[];
}

/** Refuses a name that would change what any name stands for. `folders` are the editor's. */
export function rename(symbol: Occurrence, typed: string, projects: Projects, folders: string[]): Rename {
  const { models } = projects;
  const { declaration, meaning } = symbol;
  refuseFixedName(symbol);
  const newName = typed.trim();
  if (!newName || /\p{Cc}/u.test(newName)) throw refusal('A name must be one line of text.');
  if (!('key' in meaning) && meaning.isOfGlob) throw refusal('This prefix comes from a glob. Rename the folder.');
  if (!('key' in meaning) && newName.includes(':')) throw refusal('A prefix cannot hold a colon.');
  if (newName === declaration.value) return { edits: [], warnings: [] };

  const found = occurrencesOf([symbol], models).filter(({ occurrence }) => !occurrence.isWhole);
  for (const model of models) refuseUnreadUses(model, declaration, found);
  for (const each of found) refuseIndirection(each, found);
  // A name that passes through one prefix twice has two parts to change.
  const byScalar = groupBy(found, ({ occurrence }) => (occurrence.indirection ? [] : [scalarIdOf(occurrence)]));
  const edits = [...byScalar.values()].flatMap((parts) => {
    const { model } = parts.at(-1) as Found;
    const occurrences = parts.map(({ occurrence }) => occurrence);
    return editsOfScalar(model, occurrences, newName).map((edit) => ({ model, edit }));
  });

  if (edits.some(({ model, edit }) => isFromGit(model, edit.at.file)))
    throw refusal('It is named in a file from git, which cannot be changed from here.');
  const foreign = edits.find(({ model, edit }) => !model.files.has(edit.at.file));
  if (foreign)
    throw refusal(
      `It is named at ${placeOf(foreign.model, foreign.edit.at)}, which is no build file. Change it by hand.`,
    );
  const warnings = models
    .filter(({ files }) => edits.some(({ edit }) => files.has(edit.at.file)))
    .flatMap((model) => {
      const editsOf = (file: string) => edits.map(({ edit }) => edit).filter(({ at }) => at.file === file);
      const texts = new Map(
        [...model.importedFiles, ...model.files].map(([file, { text }]) => [file, applyEdits(text, editsOf(file))]),
      );
      const after = projects.modelWith(model, texts);
      if (shapeOf(after, model) !== shapeOf(model, model))
        throw refusal(`"${newName}" is taken, or would make another name stand for something else.`);
      return describeNewHostNames(model, after);
    });
  const nameOf = (key: Leaf) => (isSamePlace(key, declaration) ? newName : key.value);
  const inEditorFiles = folders.flatMap(editorTaskFilesIn).flatMap((file) => {
    const source = { file, text: projects.textOf(file) ?? '' };
    return editorTaskEdits(source, models, nameOf).map((edit) => ({ source, edit }));
  });
  const inBuildFiles = edits.map(({ model, edit }) => ({
    source: model.files.get(edit.at.file) ?? { text: '' },
    edit,
  }));
  return { edits: [...inBuildFiles, ...inEditorFiles], warnings: [...new Set(warnings)] };
}

export function refuseFixedName({ meaning, isWhole, written }: Occurrence): void {
  if (isWhole && written.value.includes('*')) throw refusal('This is a pattern, and no name of its own.');
  if (!isImported(meaning)) return;
  const { name, key, imported } = meaning;
  throw refusal(
    `"${name}" is imported from ${portablePath(imported.by.directory, key.at.file)}, where other tools use it too. Rename it there by hand.`,
  );
}

function refusal(why: string): ResponseError {
  return new ResponseError(LSPErrorCodes.RequestFailed, why);
}

function placeOf(model: Model, at: Span): string {
  const { file, line } = locationOf(model, at);
  return `${file}:${line}`;
}

/** An error makes the analysis pass over part of a file, and the name may be used there or behind it. */
function refuseUnreadUses(model: Model, { value: name }: Leaf, found: Found[]): void {
  const word = new RegExp(`(?<![\\w./-])${escapeExpression(name)}(?![\\w./-])`, 'g');
  const isKnown = (file: string, offset: number) =>
    found.some(({ occurrence: { written } }) => written.at.file === file && touches(written.at, offset));
  const isUnresolved = model.mentions.some(({ target, written }) => !target && written.value.search(word) >= 0);
  for (const { path, text, problems } of model.files.values()) {
    const errors = problems.filter(({ severity }) => severity === 'error');
    const unknown = errors.length ? [...text.matchAll(word)].filter(({ index }) => !isKnown(path, index)) : [];
    const hiding = errors.find(({ code, at }) =>
      code === 'syntax' ? unknown.length || isUnresolved : unknown.some(({ index }) => touches(at, index)),
    );
    if (hiding) throw refusal(`Mend the error at ${placeOf(model, hiding.at)} first. It may hide a use of "${name}".`);
  }
}

/** A name that comes from a variable is changed in that variable, if nothing but such names reads it. */
function refuseIndirection({ model, occurrence: { indirection, written } }: Found, found: Found[]): void {
  if (!indirection) return;
  const where = `"${written.value}" at ${placeOf(model, written.at)}`;
  if (indirection === 'pieces') throw refusal(`${where} puts the name together from parts. Change it there by hand.`);
  const reference = new RegExp(`\\$\\{?${escapeExpression(indirection.key.value)}(?!\\w)`, 'gi');
  for (const { path, text } of model.files.values()) {
    const isName = (offset: number) => found.some(({ occurrence: { at } }) => at.file === path && touches(at, offset));
    const start = [...text.matchAll(reference)].find(({ index }) => !isName(index))?.index;
    if (start === undefined) continue;
    const other = placeOf(model, { file: path, start, end: start });
    throw refusal(`${where} takes the name from a variable that ${other} uses too. Change it by hand.`);
  }
}

function editsOfScalar(model: Model, parts: Occurrence[], newName: string): Edit[] {
  const [first] = parts;
  if (!first) return [];
  const { written } = first;
  const inValue = parts.map(({ from, declaration }) => ({
    at: { file: '', start: from, end: from + declaration.value.length },
    text: newName,
  }));
  const value = applyEdits(written.value, inValue);
  const source = sourceOf(model, written.at);
  const hostName = usedHostNameOf(model, written);
  if (hostName)
    return [{ at: written.at, text: `{ service: ${scalarText(value, source)}, name: ${scalarText(hostName)} }` }];
  const isQuoted = /^["']/.test(source);
  const fitsInPlace = parts.every(({ isExact }) => isExact) && (isQuoted ? !/["'\\]/.test(newName) : isPlain(value));
  return fitsInPlace
    ? parts.map(({ at }) => ({ at, text: newName }))
    : [{ at: written.at, text: scalarText(value, source) }];
}

/** The graph without its names, to compare before and after a rename. Mentions unresolved in `before` are ignored. */
function shapeOf(model: Model, before: Model): string {
  const numbers = new Map(allDefinitions(model).map((definition, index) => [definition, index]));
  const targets = model.mentions.map(
    ({ target }, index) => before.mentions[index]?.target && target && numbers.get(target),
  );
  // The deps that are no mentions come from globs.
  const mentioned = new Set(model.mentions.map(({ written }) => written));
  return JSON.stringify([
    numbers.size,
    model.instances.map(({ links }) => links.size),
    targets,
    [...numbers.keys()].map(({ deps }) => deps.filter(({ written }) => !mentioned.has(written)).length),
    model.problems.filter(({ severity }) => severity === 'error').length,
  ]);
}
