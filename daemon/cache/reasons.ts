import path from 'node:path';
import { isSource } from '../analysis/patterns/sources';
import type { Task } from '../analysis/resolved';
import { shownPath } from '../analysis/shown';
import type { Ingredients } from './key';

export interface Inputs {
  ingredients: Ingredients;
  /** Signatures of the sources, by relative path. */
  files: Record<string, string>;
  /** The image as messages name it. Absent on the host, and in a state of an earlier release. */
  shownImage?: string;
}

/** What differs between the last success and now, for people; empty if nothing does. */
export function describeChange(task: Task, before: Inputs, now: Inputs): string {
  const [was, is] = [before.ingredients, now.ingredients];
  const reasons: string[] = [];
  if (was.definition.identity !== is.definition.identity) reasons.push('the task moved');
  if (was.definition.commands !== is.definition.commands) reasons.push('its commands or arguments changed');
  if (was.definition.paths !== is.definition.paths)
    reasons.push('its src, generates, reports, mounts, ports, secrets or permissions changed');
  if (was.definition.image !== is.definition.image) reasons.push(describeImageChange(before, now));
  else if (was.runsOn !== is.runsOn)
    reasons.push(now.shownImage ? `the image ${now.shownImage} changed` : 'the platform changed');
  reasons.push(...differences(was.definition.variables, is.definition.variables, 'variable '));
  reasons.push(...differences(was.secrets ?? {}, is.secrets ?? {}, 'secret '));
  reasons.push(...sourceChanges(task, before.files, now.files));
  for (const [name, dep] of Object.entries(is.deps)) {
    const old = Object.hasOwn(was.deps, name) ? was.deps[name] : undefined;
    const { transit } = task.definition.deps.find(({ target }) => target.name === name)?.target.imported ?? {};
    if (!old) reasons.push(`dep ${name} was added`);
    else if (old.outputs !== dep.outputs) reasons.push(`the outputs of dep ${name} changed`);
    else if (old.key !== dep.key) reasons.push(`${transit ?? `dep ${name}`} changed`);
  }
  for (const name of Object.keys(was.deps)) if (!Object.hasOwn(is.deps, name)) reasons.push(`dep ${name} was removed`);
  if (String(was.sharedOutputs) !== String(is.sharedOutputs)) reasons.push('the outputs of an indirect dep changed');
  reasons.push(...differences(was.needs, is.needs, 'service '));
  return summarise(reasons);
}

function describeImageChange(before: Inputs, now: Inputs): string {
  if (now.shownImage && now.shownImage === before.shownImage) return `the image ${now.shownImage} changed`;
  const earlier = before.ingredients.definition.image ? before.shownImage : 'the host';
  return `it now runs on ${now.shownImage ?? 'the host'}${earlier ? `, not ${earlier}` : ''}`;
}

/** A file that `src` no longer takes was not removed, and its name may be the earlier value of a variable. */
export function sourceChanges(task: Task, before: Inputs['files'], now: Inputs['files']): string[] {
  const isTaken = (name: string) =>
    Object.hasOwn(now, name) || isSource(task.sources, path.resolve(task.directory, name));
  return fileDifferences(task, Object.fromEntries(Object.entries(before).filter(([name]) => isTaken(name))), now, '');
}

/** Of signatures by relative path. */
export function fileDifferences(
  task: Task,
  before: Record<string, string>,
  now: Record<string, string>,
  prefix: string,
): string[] {
  const show = (name: string) => {
    const file = path.resolve(task.directory, name);
    const isSliced = !prefix && task.sources.includes.some(({ base, part }) => part?.of === 'lock' && base === file);
    return isSliced ? `its dependencies in ${path.basename(file)}` : shownPath(task, file);
  };
  return [...new Set(differences(before, now, prefix, show))];
}

function differences(
  before: Record<string, string>,
  now: Record<string, string>,
  prefix: string,
  show = (name: string) => name,
): string[] {
  const changes: string[] = [];
  for (const [name, value] of Object.entries(now)) {
    if (before[name] !== value)
      changes.push(`${prefix}${show(name)} ${Object.hasOwn(before, name) ? 'changed' : 'was added'}`);
  }
  for (const name of Object.keys(before))
    if (!Object.hasOwn(now, name)) changes.push(`${prefix}${show(name)} was removed`);
  return changes.sort();
}

export function summarise(reasons: string[]): string {
  return reasons.length > 4 ? `${reasons.slice(0, 3).join(', ')} and ${reasons.length - 3} more` : reasons.join(', ');
}
