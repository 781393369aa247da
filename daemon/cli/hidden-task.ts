import fs from 'node:fs';
import type { Command } from 'commander';
import type { Context } from './context';

/** `swage diff` is the command even if a task has that name, and a script that meant the task must not pass silently. */
export function noteHiddenTask(context: Context, action: Command): void {
  const name = (action.parent?.parent ? action.parent : action).name();
  if (name === 'run' || !rootTaskNames(rootTextOf(context)).includes(name)) return;
  context.say(
    `${context.style('yellow', 'note:')} this is the command "${name}". To run the task of that name: swage run ${name}`,
  );
}

/** Read from the lines alone, as most commands have no YAML parser and some no project. It misses flow style. */
export function rootTaskNames(text: string): string[] {
  const lines = text.split(/\r\n?|\n/).filter((line) => !/^\s*(#|$)/.test(line));
  const start = lines.findIndex((line) => /^\uFEFF?["']?tasks["']?\s*:\s*(#.*)?$/.test(line));
  if (start < 0) return [];
  const below = lines.slice(start + 1);
  const end = below.findIndex((line) => !line.startsWith(' '));
  const key = new RegExp(`^ {${below[0]?.search(/[^ ]/) ?? 0}}["']?([\\w-]+)["']?\\s*:(\\s|$)`);
  return below.slice(0, end < 0 ? undefined : end).flatMap((line) => key.exec(line)?.[1] ?? []);
}

function rootTextOf(context: Context): string {
  try {
    const file = context.findFile();
    return file && fs.statSync(file).isFile() ? fs.readFileSync(file, 'utf8') : '';
  } catch {
    // The command itself says what is wrong with the file, if it needs one.
    return '';
  }
}
