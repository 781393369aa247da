import { execFile } from 'node:child_process';
import { codeOf, UserError } from '../../schema/errors';

const MOST_OUTPUT_BYTES = 256 * 2 ** 20;

export interface ProgramOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  input?: string;
  signal?: AbortSignal;
}

/** Runs one of the user's tools, without a shell. Gives what it printed, or throws what it complained of. */
export function runProgram(program: string, args: string[], { input, ...options }: ProgramOptions): Promise<string> {
  return new Promise((resolve, reject) => {
    const settings = { ...options, maxBuffer: MOST_OUTPUT_BYTES, windowsHide: true };
    const child = execFile(program, args, settings, (error, stdout, stderr) => {
      if (!error) resolve(stdout);
      else if (options.signal?.aborted) reject(options.signal.reason);
      else if (codeOf(error) === 'ENOENT')
        reject(new UserError(`${program} was not found. Install it, or add it to PATH`));
      else reject(new UserError(stderr.trim() || `${program} failed (${error.code ?? error.signal})`));
    });
    child.stdin?.on('error', () => {}).end(input);
  });
}
