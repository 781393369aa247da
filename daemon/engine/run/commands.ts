import os from 'node:os';
import { folderNote } from '../../../schema/printed-places';
import { formatSize } from '../../../schema/units';
import { parseResources } from '../../analysis/keys/fields';
import { portablePath } from '../../analysis/paths';
import type { Command, Task } from '../../analysis/resolved';
import type { OpenPlace } from '../places/open-place';
import type { Terminal } from '../places/terminals';
import type { Plan } from '../plan/plan';
import { placementOf } from '../runtime/placement';
import type { Exit } from '../runtime/places';
import type { LoggedProgress } from '../runtime/progress';
import { TaskEnd } from '../runtime/task-end';

interface Surroundings extends LoggedProgress {
  terminal: Terminal;
  note(text: string): void;
}

/** Runs a task's commands in order, and ends the task at the first that fails. */
export async function runCommands(task: Task, plan: Plan, place: OpenPlace, progress: Surroundings): Promise<void> {
  let noted = task.directory;
  let isAtLineStart = true;
  let hasToldOfPipes = false;
  const onNoTerminal = (why: string) => {
    if (!hasToldOfPipes) progress.note(`it had pipes in place of a terminal: ${why}`);
    hasToldOfPipes = true;
  };
  const lineEnd = progress.terminal.connected.terminal ? '\r\n' : '\n';
  for (const command of task.commands) {
    const output = (data: Uint8Array) => {
      // Readers of the log, and the editor's links, need to know what a printed path is relative to.
      if (command.directory !== noted)
        progress.output(
          Buffer.from(
            `${isAtLineStart ? '' : '\n'}${folderNote(portablePath(task.directory, command.directory))}`.replaceAll(
              '\n',
              lineEnd,
            ),
          ),
        );
      noted = command.directory;
      isAtLineStart = data.at(-1) === 0x0a;
      progress.output(data);
    };
    const exit = await progress.terminal.connect((io) =>
      place.exec(command, { ...io, output, onNoTerminal, signal: progress.signal }),
    );
    if (exit.code !== 0) throw new TaskEnd('failed', describeExit(task, plan, command, exit), exit.code);
  }
}

function describeExit(task: Task, plan: Plan, { script }: Command, { code, outOfMemory }: Exit): string {
  const [firstLine = '', ...more] = script.trim().split('\n');
  const shown = `\`${firstLine.slice(0, 60)}${more.length || firstLine.length > 60 ? '…' : ''}\``;
  if (outOfMemory) {
    const { memoryBytes } = parseResources(placementOf(task, plan.target.environment).resources).limits;
    return `${shown} ran out of memory and was killed${memoryBytes ? `; its limit is ${formatSize(memoryBytes)}` : ''}`;
  }
  if (code === 127)
    return `${shown} exited with code 127: a program${task.shell ? `, or the shell ${task.shell},` : ''} was not found`;
  const signal = Object.entries(os.constants.signals).find(([, number]) => number === code - 128)?.[0];
  return `${shown} exited with code ${code}${signal ? ` (${signal})` : ''}`;
}
