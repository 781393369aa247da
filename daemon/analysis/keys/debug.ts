// The `debug` key, and what can be debugged.
import type { Definition } from '../model';
import { error, type Problem } from '../problem';

/** Undefined if it can be debugged. */
export function debugObstacleOf({ kind, fields }: Definition): string | undefined {
  if (kind === 'task') return fields.cmds?.length ? undefined : 'it has no commands';
  return fields.selector || fields.manifests || fields.helm ? 'Swage does not start its program' : undefined;
}

/** A service that is nothing but an image, such as a database, runs none of the user's code. */
export function offersDebug(definition: Definition): boolean {
  const { kind, fields, deps } = definition;
  const hasOwnCode = kind === 'task' || fields.debug || fields.cmd || fields.src || fields.mounts || deps.length;
  return !!hasOwnCode && !definition.imported?.install && !debugObstacleOf(definition);
}

/** With `debug.cmd` in place of a task's last command, or of a service's. */
export function withDebugCommand(definition: Definition): Definition {
  const cmd = definition.fields.debug?.cmd;
  if (!cmd) return definition;
  if (definition.kind === 'service') return { ...definition, fields: { ...definition.fields, cmd } };
  const { cmds = [] } = definition.fields;
  const last = cmds.at(-1);
  const replaced = last && 'cmd' in last ? { ...last, cmd } : cmd;
  return { ...definition, fields: { ...definition.fields, cmds: [...cmds.slice(0, -1), replaced] } };
}

export function* debugProblems({ fields: { debug } }: Definition): Generator<Problem> {
  if (debug?.port && !debug.launch?.some(({ key }) => key.value === 'type'))
    yield error('missing-key', debug.port.at, '"port" needs "launch", with the "type" of a debugger');
  if (debug?.root && !debug.root.value.startsWith('/'))
    yield error('invalid-value', debug.root.at, '"root" must be an absolute path in the container');
}
