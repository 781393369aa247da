import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../../schema/errors';
import { ancestorsOf } from '../../analysis/paths';
import { TaskEnd } from '../../engine/runtime/task-end';
import type { HostSpec } from './host-service';

/** The files and folders that this process has made, since tasks that run at once may name the same one. */
const inUse = new Map<string, { users: number; content?: Buffer }>();

/** Writes a host task's secret files. Returns what was made, in the order to remove it. */
export function placeSecretFiles({ task, secrets }: HostSpec): string[] {
  const made: string[] = [];
  function use(target: string, content?: Buffer): void {
    inUse.set(target, { users: (inUse.get(target)?.users ?? 0) + 1, content });
    made.unshift(target);
  }
  for (const { path: written, content } of secrets.files) {
    const file = path.resolve(task.directory, written);
    try {
      for (const folder of [...ancestorsOf(file)].reverse())
        if (inUse.has(folder) || !fs.existsSync(folder)) use(folder);
      fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
      // Never over a file that is there: it is the user's, or another secret.
      if (!inUse.get(file)?.content?.equals(content)) fs.writeFileSync(file, content, { flag: 'wx', mode: 0o400 });
      use(file, content);
    } catch (error) {
      removeMade(made);
      throw new TaskEnd('failed', `cannot put a secret at ${file}: ${messageOf(error)}`);
    }
  }
  return made;
}

export function removeMade(made: string[]): void {
  for (const target of made) {
    const shared = inUse.get(target);
    if (shared && --shared.users > 0) continue;
    inUse.delete(target);
    try {
      if (fs.lstatSync(target).isDirectory()) fs.rmdirSync(target);
      else fs.rmSync(target, { force: true });
    } catch {
      // It is gone already, or the task has put something of its own into the folder.
    }
  }
}

/** Whether the path holds a running task's secret, which no other task may take for a source or an output. */
export function isSecretFile(target: string): boolean {
  return inUse.size > 0 && inUse.get(target)?.content !== undefined;
}
