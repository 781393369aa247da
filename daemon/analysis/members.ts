// What a group stands for.
import { closureOf } from './graph';
import type { Definition } from './model';

export function isGroup(definition: Definition): boolean {
  return definition.kind === 'task' && !definition.fields.cmds?.length && !definition.fields.build;
}

/** Each group gives way to the tasks that it gathers, however deep. */
export function withoutGroups(definitions: Definition[]): Definition[] {
  return leavesOf(definitions, gathered);
}

/**
 * The tasks that are meant when these are named. A package that lacks a group's script leads only to that script of
 * other packages, unless no package has it, as with a task of `turbo.json` that merely lists others.
 */
export function membersOf(definitions: Definition[]): Definition[] {
  return leavesOf(definitions, (group) => {
    const { imported, key } = group;
    const targets = gathered(group);
    if (!imported) return targets;
    if (imported.transit) return targets.filter((target) => target.key.value === key.value);
    const isList = targets.every((target) => target.imported?.transit);
    return isList ? targets.flatMap(gathered) : targets;
  });
}

/** Not the install, which only has to come first. */
function gathered({ deps }: Definition): Definition[] {
  return deps.flatMap(({ target, isOrderOnly }) => (isOrderOnly ? [] : target));
}

function leavesOf(definitions: Definition[], inside: (group: Definition) => Definition[]): Definition[] {
  const reached = closureOf(definitions, (each) => (isGroup(each) ? inside(each) : []));
  return [...reached].filter((each) => !isGroup(each));
}
