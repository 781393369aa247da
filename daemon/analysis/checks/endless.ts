import { addToGroup } from '../../../schema/groups';
import { isGroup } from '../members';
import type { Definition } from '../model';
import { error } from '../problem';

/** A group may gather continuous tasks, since it has nothing to do after them. Whatever else waits for one, waits for ever. */
export function reportEndlessDeps(definitions: Definition[]): void {
  const isEndless = (each: Definition) =>
    each.kind === 'task' && each.fields.continuous?.value && each.fields.cmds?.length;
  // For each task that never ends, the continuous task that is the reason.
  const reasons = new Map(definitions.filter(isEndless).map((task) => [task, task]));
  if (!reasons.size) return;
  const dependents = new Map<Definition, Definition[]>();
  for (const each of definitions) for (const { target } of each.deps) addToGroup(dependents, target, each);
  for (const [endless, reason] of reasons)
    for (const group of (dependents.get(endless) ?? []).filter(isGroup))
      if (!reasons.has(group)) reasons.set(group, reason);

  for (const definition of definitions.filter((each) => !isGroup(each))) {
    for (const { written, target } of definition.deps) {
      const reason = reasons.get(target);
      if (!reason) continue;
      const why = reason === target ? 'is continuous' : `waits for the continuous task ${reason.name}`;
      const message = `${target.name} ${why} and never ends, so ${definition.name} would never start. Make ${reason.name} a service, and list it under "needs"`;
      const related = [{ at: (reason.fields.continuous ?? reason.key).at, message: `${reason.name} is continuous` }];
      definition.problems.push(error('never-ends', written.at, message, { related }));
    }
  }
}
