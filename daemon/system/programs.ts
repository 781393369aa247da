// Starting the user's own programs, such as git, helm or a credential helper.

import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import spawnScript from 'cross-spawn';
import { codeOf, UserError } from '../../schema/errors';
import { variableIn } from '../../schema/variable-names';
import { ignore, onAbort, tryOrUndefined } from './async';
import { endTrees, type Root, rootOf } from './windows-processes';

const MOST_OUTPUT_BYTES = 256 * 2 ** 20;
/** In Windows' own order. The rest of `PATHEXT`, such as `.js`, are documents that another program opens. */
const WINDOWS_EXTENSIONS = ['.com', '.exe', '.bat', '.cmd'];

const roots = new WeakMap<ChildProcess, Root>();

export interface ProgramOptions {
  cwd?: string;
  env: NodeJS.ProcessEnv;
  input?: string;
  signal?: AbortSignal;
}

/**
 * Node's `spawn`, which on Windows also finds `.cmd` and `.bat` files and opens no window. Arguments stay text.
 * A missing program gives an `error` event with the code `ENOENT`. Stop it with `endProgram`.
 */
export const startProgram = ((program: string, args: string[], options: SpawnOptions): ChildProcess => {
  if (process.platform !== 'win32') return spawn(program, args, options);
  const startedAt = Date.now();
  const child = startOnWindows(program, args, options);
  if (child.pid) roots.set(child, rootOf(child, startedAt));
  return child;
}) as typeof spawn;

function startOnWindows(program: string, args: string[], options: SpawnOptions): ChildProcess {
  const hidden = { ...options, windowsHide: true };
  const file = programFile(program, options);
  if (!/\.(bat|cmd)$/i.test(file)) return spawn(file, args, hidden);
  if (args.some((each) => /[\r\n]/.test(each)))
    throw new UserError(`${file} is a batch file, and cannot take an argument with a line break`);
  return spawnScript(file, args, hidden);
}

/** What to give `spawn`. As on other systems, Windows is to look in `PATH` alone, so no checkout stands in for `git`. */
export function programFile(program: string, options: SpawnOptions): string {
  if (process.platform !== 'win32') return program;
  // Given the bare name, it would look in the working directory. Nothing is found below a file.
  return findOnWindows(program, options) ?? path.join(process.execPath, 'missing');
}

function findOnWindows(program: string, { cwd = '.', env = process.env }: SpawnOptions): string | undefined {
  const hasExtension = WINDOWS_EXTENSIONS.includes(path.extname(program).toLowerCase());
  const names = hasExtension ? [program] : WINDOWS_EXTENSIONS.map((extension) => program + extension);
  const searched = (variableIn(env, 'PATH') ?? process.env.PATH ?? '').replaceAll('"', '').split(';').filter(Boolean);
  return (/[\\/]/.test(program) ? ['.'] : searched)
    .flatMap((folder) => names.map((name) => path.resolve(String(cwd), folder, name)))
    .find(isProgramFile);
}

/** Not `stat`, which fails for the links by which Windows offers the programs of its store. */
function isProgramFile(file: string): boolean {
  return tryOrUndefined(() => fs.lstatSync(file, { throwIfNoEntry: false }))?.isDirectory() === false;
}

/** On Windows it ends what the program has started too, since a batch file's child would outlive it. */
export function endProgram(child: ChildProcess, signal: NodeJS.Signals = 'SIGTERM'): void {
  const root = roots.get(child);
  roots.delete(child);
  if (process.platform !== 'win32') child.kill(signal);
  else if (root && !root.endedAt) void endTrees([root]);
}

/** For `detached`: where there are process groups, a program gets one of its own, for `killGroup`. */
export const HAS_GROUPS = process.platform !== 'win32';

/** Kills a program with all that it has started. It may have ended already. */
export function killGroup(child: ChildProcess): void {
  if (HAS_GROUPS) tryOrUndefined(() => child.pid && process.kill(-child.pid, 'SIGKILL'));
  else endProgram(child);
}

/** Runs one of the user's tools, without a shell. Gives what it printed, or throws what it complained of. */
export function runProgram(
  program: string,
  args: string[],
  { input, signal, cwd, env }: ProgramOptions,
): Promise<string> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const child = startProgram(program, args, { cwd, env });
    function fail(error: unknown): void {
      reject(error);
      endProgram(child);
      child.stdout.destroy();
      child.stderr.destroy();
    }
    let bytes = 0;
    const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => {
      const chunks: Buffer[] = [];
      stream.on('data', (chunk: Buffer) => {
        chunks.push(chunk);
        bytes += chunk.length;
        if (bytes > MOST_OUTPUT_BYTES) fail(new UserError(`${program} printed too much`));
      });
      return () => Buffer.concat(chunks).toString();
    }) as [() => string, () => string];
    child.on('error', (error) => {
      const why = codeOf(error) === 'ENOENT' ? 'was not found. Install it, or add it to PATH' : undefined;
      reject(new UserError(`${program} ${why ?? `failed (${codeOf(error)})`}`));
    });
    const stopListening = signal && onAbort(signal, () => fail(signal.reason));
    child.on('close', (code, killer) => {
      stopListening?.();
      if (code === 0) resolve(stdout());
      else reject(new UserError(stderr().trim() || `${program} failed (${code ?? killer})`));
    });
    child.stdin.on('error', ignore).end(input);
  });
}
