import type { Model } from '../analysis/model';
import type { Problem, Span } from '../analysis/problem';
import type { ParsedFile } from '../analysis/text/parse';
import { childOf } from '../analysis/text/yaml-tree';
import { withLiterals } from '../analysis/variables/references';
import { isFromGit } from './document';
import { makeService } from './make-service';
import { scalarAt, touches } from './scalar-context';
import {
  addEntry,
  addToList,
  breaksSyntax,
  type Edit,
  prependCommand,
  removal,
  scalarText,
  sourceOf,
} from './yaml-edits';

interface Fix {
  title: string;
  edits: Edit[];
}

/** The likeliest first. */
export function fixesFor(model: Model, problem: Problem): Fix[] {
  const { code, at, suggestion, subject } = problem;
  const file = model.files.get(at.file);
  const fixes: { title: string; edit: Edit | Edit[] | undefined }[] = [];
  if (!file) return [];
  if (suggestion && code === 'syntax') fixes.push({ title: `Change to ${suggestion}`, edit: { at, text: suggestion } });
  else if (suggestion) fixes.push(...correction(model, file, at, suggestion));
  if (code === 'unknown-task' || code === 'unknown-service') fixes.push(...creation(model, problem));
  if (code === 'duplicate') fixes.push({ title: 'Remove the duplicate', edit: removal(file, at) });
  if (code === 'missing-dep' && subject)
    fixes.push({ title: `Add "${subject}" to deps`, edit: addToOwner(model, problem, 'deps', subject) });
  if (code === 'inherited-cmds')
    fixes.push({ title: 'Replace the inherited commands', edit: addToOwner(model, problem, 'reset', 'cmds') });
  if (code === 'lost-failure') fixes.push({ title: 'Start with "set -e"', edit: prependCommand(file, at, 'set -e') });
  if (code === 'never-ends') fixes.push(...conversion(model, problem));
  return fixes
    .map(({ title, edit }) => ({ title, edits: [edit ?? []].flat() }))
    .filter(({ edits }) => edits.length > 0 && edits.every((edit) => canBeMade(model, edit)));
}

/** A group has no command to make a service of. */
function conversion(model: Model, { at }: Problem) {
  const task = model.mentions.find(({ written }) => written.at === at)?.target;
  if (task?.kind !== 'task' || !task.fields.cmds?.length) return [];
  return [{ title: `Make "${task.key.value}" a service, and need it`, edit: makeService(model, task) }];
}

/** What is there already is not written twice: a misspelt item goes, and a key's value is for the user to merge. */
function correction(model: Model, file: ParsedFile, at: Span, suggestion: string) {
  const { parent, isKey, scalar } = scalarAt(file.tree, at.start) ?? {};
  if (parent?.kind === 'list' && parent.items.some((item) => item.kind === 'scalar' && item.text === suggestion))
    return [{ title: `Remove "${scalar?.text}", since "${suggestion}" is listed`, edit: removal(file, at) }];
  const taken = isKey && childOf(parent, suggestion)?.key;
  // A key that `<<` brings may be given again.
  if (taken && parent && touches(parent.at, taken.at.start)) return [];
  return [{ title: `Change to "${suggestion}"`, edit: { at, text: scalarText(suggestion, sourceOf(model, at)) } }];
}

function canBeMade(model: Model, edit: Edit): boolean {
  const file = model.files.get(edit.at.file);
  return !!file && !isFromGit(model, file.path) && !breaksSyntax(file, edit);
}

/** Behind a prefix, the task or service is made in the file that the prefix leads to. */
function creation(model: Model, { at }: Problem) {
  const mention = model.mentions.find(({ written, target }) => !target && written.at === at);
  const instance = mention && (mention.via.at(-1)?.target ?? mention.from);
  if (!mention || !instance) return [];
  const meant = withLiterals(mention.written.value, mention.from.variables);
  const name = meant.split(':').slice(mention.via.length).join(':');
  const field = mention.kind === 'task' ? 'cmds: []' : `image: ${scalarText(name.replace(/.*:/, '') || 'image')}`;
  const title = `Create ${mention.kind} "${meant}"`;
  return name ? [{ title, edit: addEntry(instance.file, `${mention.kind}s`, name, field) }] : [];
}

function addToOwner(model: Model, { owner }: Problem, key: string, value: string): Edit | undefined {
  const file = owner && model.files.get(owner.file);
  const sections = ['tasks', 'services'].map((section) => childOf(file?.tree, section)?.value);
  const entry = sections
    .flatMap((section) => (section?.kind === 'map' ? section.pairs : []))
    .find((pair) => pair.key.at.start === owner?.start);
  return file && entry && addToList(file, entry, key, value);
}
