// Reading a secret from a file, or from a program that prints it.
import fs from 'node:fs';
import path from 'node:path';
import { codeOf, messageOf } from '../../../schema/errors';
import { formatDuration, LONGEST_TIMER_MS } from '../../../schema/units';
import { Masks } from '../../runs/masking';
import { onAbort } from '../../system/async';
import { HAS_GROUPS, killGroup, startProgram } from '../../system/programs';

const MOST_BYTES = 2 ** 20;
const TOO_LARGE = 'a secret may be 1 MiB at most';

interface Options {
  cwd: string;
  env: NodeJS.ProcessEnv;
  timeout: number;
  signal: AbortSignal;
}

export async function readSecretFile(written: string, directory: string, home: string): Promise<Buffer> {
  const file = secretFileOf(written, directory, home);
  try {
    if (fs.statSync(file).size <= MOST_BYTES) return await fs.promises.readFile(file);
  } catch (error) {
    // The system's message ends with the call and its path.
    throw new Error(messageOf(error).replace(/, \w+( '.*)?$/s, ''));
  }
  throw new Error(TOO_LARGE);
}

export async function printedBy(
  [program = '', ...args]: string[],
  { masks, ...options }: Options & { masks: Masks },
): Promise<Buffer> {
  const { stdout, stderr, trouble } = await runProvider(program, args, options);
  if (!trouble) return Buffer.from(stdout.toString('latin1').replace(/\r?\n$/, ''), 'latin1');
  // It may have failed after printing the secret. Masked before the cut, which could leave half of one.
  const printed = new Masks();
  if (stdout.length <= MOST_BYTES) printed.add(stdout);
  const said = printed.hide(masks.hide(stderr.toString())).trim().split('\n').at(-1)?.slice(0, 300);
  throw new Error(`${program} ${trouble}${said ? `: ${said}` : ''}`);
}

function runProvider(
  program: string,
  args: string[],
  { timeout, signal, ...options }: Options,
): Promise<{ stdout: Buffer; stderr: Buffer; trouble?: string }> {
  signal.throwIfAborted();
  // In a group of its own, so that what a wrapper script has started ends with it.
  const child = startProgram(program, args, { ...options, detached: HAS_GROUPS, stdio: ['ignore', 'pipe', 'pipe'] });
  let [stdout, stderr] = [Buffer.alloc(0), Buffer.alloc(0)];
  let trouble: string | undefined;
  function stop(why: string): void {
    trouble ??= why;
    killGroup(child);
    child.stdout.destroy();
    child.stderr.destroy();
  }
  const timeUp = () => stop(`did not answer within ${formatDuration(timeout)}`);
  const timer = setTimeout(timeUp, Math.min(timeout, LONGEST_TIMER_MS));
  const stopListening = onAbort(signal, () => stop('was stopped'));
  child.on('error', (error) => stop(codeOf(error) === 'ENOENT' ? 'was not found' : `failed (${codeOf(error)})`));
  child.stdout.on('data', (data) => {
    stdout = Buffer.concat([stdout, data]);
    if (stdout.length > MOST_BYTES) stop(`printed too much (${TOO_LARGE})`);
  });
  child.stderr.on('data', (data) => {
    stderr = Buffer.concat([stderr, data]).subarray(-MOST_BYTES);
  });
  return new Promise((resolve) => {
    child.on('close', (code, killer) => {
      clearTimeout(timer);
      stopListening();
      resolve({ stdout, stderr, trouble: trouble ?? (code === 0 ? undefined : `failed (${code ?? killer})`) });
    });
  });
}

export function secretFileOf(written: string, directory: string, home: string): string {
  return path.resolve(
    directory,
    written.replace(/^~(?=[/\\])/, () => home),
  );
}
