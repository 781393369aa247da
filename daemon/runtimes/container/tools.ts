import { Readable, Writable } from 'node:stream';
import { decodePath } from '../../system/file-names';
import { quoteForShell } from '../../system/quote';

const WORDS_PER_COMMAND = 200;
/** Longer scripts go through standard input, because Kubernetes puts a command into a URL. */
export const LONGEST_INLINE_SCRIPT = 4000;

/** The length is given, because not every engine can signal the end of the input. */
export interface Input {
  data: Readable;
  bytes: number;
}

/** A shell with `find`, `stat`, `tar` and their kin that sees the container's volumes. */
export interface Tools {
  /** What stands for the container's `/` there. */
  prefix: string;
  /** Rejects unless the script exits with 0 and all its output has been written. It never ends `output`. */
  run(script: string, io: { input?: Input; output: Writable; signal: AbortSignal }): Promise<void>;
  /** Repeats an action, which must be safe to repeat, if its connection is cut. */
  retry?<T>(action: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

export function inputOf(bytes: Buffer): Input {
  return { data: Readable.from([bytes]), bytes: bytes.length };
}

/** Runs it in the folder that stands for the container's `/`. */
export function runScript(tools: Tools, script: string, io: Parameters<Tools['run']>[1]): Promise<void> {
  const enter = `cd ${tools.prefix}/ || exit; export LC_ALL=C`;
  if (io.input || script.length <= LONGEST_INLINE_SCRIPT) return tools.run(`${enter}; ${script}`, io);
  // In braces, so that a script that is cut short does not run at all.
  return tools.run(`${enter}; sh`, { ...io, input: inputOf(Buffer.from(`{\n${script}\n}`)) });
}

export async function outputOf(tools: Tools, script: string, signal: AbortSignal, input?: Input): Promise<string> {
  const chunks: Buffer[] = [];
  const output = new Writable({ write: (chunk, _, done) => void (chunks.push(chunk) && done()) });
  await runScript(tools, script, { input, output, signal });
  return decodePath(Buffer.concat(chunks));
}

/** A container path as a word of such a script. */
export function wordFor(containerPath: string): string {
  return quoteForShell(`.${containerPath}`);
}

export function inBatches(command: string, targets: string[], toWord = wordFor): string[] {
  const commands: string[] = [];
  for (let start = 0; start < targets.length; start += WORDS_PER_COMMAND)
    commands.push([command, ...targets.slice(start, start + WORDS_PER_COMMAND).map((each) => toWord(each))].join(' '));
  return commands;
}
