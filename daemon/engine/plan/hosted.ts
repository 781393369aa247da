// A remote run has no host, so its host tasks run in pods of the environment's `hostImage`.

import type { Definition } from '../../analysis/model';
import { literalPattern } from '../../analysis/patterns/sources';
import type { Environment, Task } from '../../analysis/resolved';
import { WORKER } from '../runtime/remote';

export function inHostImage(definition: Definition, environment: Environment): Definition {
  const value = environment.kind === 'kubernetes' ? environment.cluster.hostImage : undefined;
  if (!value || definition.kind !== 'task' || definition.fields.image || !definition.fields.cmds?.length)
    return definition;
  // What has no effect on the host has none in its stand-in.
  const { mounts: _mounts, ports: _ports, capAdd: _capAdd, privileged: _privileged, ...fields } = definition.fields;
  return { ...definition, fields: { ...fields, image: { value, at: definition.key.at } } };
}

export function isHosted({ image, definition }: Task): boolean {
  return image !== undefined && !definition.fields.image;
}

/** On the host a task can read any file, declared or not. This owns those files, as a dep owns its sources. */
export function workingTreeFor(task: Task, tree: ReadonlySet<string>): Task {
  const { definition, directory } = task;
  return {
    ...task,
    name: `\0tree of ${directory}`,
    definition: { ...definition, imported: undefined },
    sources: {
      includes: [literalPattern(directory, WORKER.root, definition.key.at)],
      excludes: [],
      ignore: { text: 'all but the working tree', leavesOut: (path) => !tree.has(path) },
    },
    outputs: [],
    outputSet: { includes: [], excludes: [] },
  };
}
