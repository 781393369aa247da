import type { Ingredients } from './key';

export interface Inputs {
  ingredients: Ingredients;
  /** Signatures of the sources, by relative path. */
  files: Record<string, string>;
}

/** What differs between the last success and now, for people; empty if nothing does. */
export function describeChange(before: Inputs, now: Inputs): string {
  const [was, is] = [before.ingredients, now.ingredients];
  const reasons: string[] = [];
  if (was.definition.identity !== is.definition.identity) reasons.push('the task moved');
  if (was.definition.commands !== is.definition.commands) reasons.push('its commands or arguments changed');
  if (was.definition.paths !== is.definition.paths)
    reasons.push('its src, generates, reports, mounts, ports, secrets or permissions changed');
  if (was.definition.image !== is.definition.image) {
    reasons.push(`it now runs on ${is.definition.image || 'the host'}, not ${was.definition.image || 'the host'}`);
  } else if (was.runsOn !== is.runsOn) {
    reasons.push(is.definition.image ? `the image ${is.definition.image} changed` : 'the platform changed');
  }
  reasons.push(...differences(was.definition.variables, is.definition.variables, 'variable '));
  reasons.push(...differences(was.secrets ?? {}, is.secrets ?? {}, 'secret '));
  reasons.push(...differences(before.files, now.files, ''));
  for (const [name, dep] of Object.entries(is.deps)) {
    const old = Object.hasOwn(was.deps, name) ? was.deps[name] : undefined;
    if (!old) reasons.push(`dep ${name} was added`);
    else if (old.outputs !== dep.outputs) reasons.push(`the outputs of dep ${name} changed`);
    else if (old.key !== dep.key) reasons.push(`dep ${name} changed`);
  }
  for (const name of Object.keys(was.deps)) if (!Object.hasOwn(is.deps, name)) reasons.push(`dep ${name} was removed`);
  if (String(was.sharedOutputs) !== String(is.sharedOutputs)) reasons.push('the outputs of an indirect dep changed');
  reasons.push(...differences(was.needs, is.needs, 'service '));
  return summarise(reasons);
}

export function differences(before: Record<string, string>, now: Record<string, string>, prefix: string): string[] {
  const changes: string[] = [];
  for (const [name, value] of Object.entries(now)) {
    if (before[name] !== value)
      changes.push(`${prefix}${name} ${Object.hasOwn(before, name) ? 'changed' : 'was added'}`);
  }
  for (const name of Object.keys(before)) if (!Object.hasOwn(now, name)) changes.push(`${prefix}${name} was removed`);
  return changes.sort();
}

export function summarise(reasons: string[]): string {
  return reasons.length > 4 ? `${reasons.slice(0, 3).join(', ')} and ${reasons.length - 3} more` : reasons.join(', ');
}
