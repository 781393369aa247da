import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../../schema/errors';
import { ancestorsOf } from '../../analysis/paths';
import { type PlaceSpec, TaskEnd } from '../../engine/runtime';

/** Writes a host task's secret files. Returns what was made, in the order to remove it. */
export function placeSecretFiles({ task, secrets }: PlaceSpec): string[] {
  const made: string[] = [];
  for (const { path: written, content } of secrets.files) {
    const file = path.resolve(task.directory, written);
    try {
      made.unshift(...[...ancestorsOf(file)].filter((folder) => !fs.existsSync(folder)));
      fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
      // Never over a file that is there: it is the user's.
      fs.writeFileSync(file, content, { flag: 'wx', mode: 0o400 });
      made.unshift(file);
    } catch (error) {
      removeMade(made);
      throw new TaskEnd('failed', `cannot put a secret at ${file}: ${messageOf(error)}`);
    }
  }
  return made;
}

export function removeMade(made: string[]): void {
  for (const target of made) {
    try {
      if (fs.lstatSync(target).isDirectory()) fs.rmdirSync(target);
      else fs.rmSync(target, { force: true });
    } catch {
      // It is gone already, or the task has put something of its own into the folder.
    }
  }
}
