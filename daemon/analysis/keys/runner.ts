import type { Definition } from '../model';
import type { Leaf } from '../text/located';

/** The environment in which a task runs remotely. */
export function runnerOf(definition: Definition): Leaf | undefined {
  return definition.kind === 'task' ? (definition.fields.runner ?? definition.instance.file.content.runner) : undefined;
}
