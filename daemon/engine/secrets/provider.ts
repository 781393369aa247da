// Running a program that prints a secret.
import { codeOf } from '../../../schema/errors';
import { formatDuration, LONGEST_TIMER_MS } from '../../../schema/units';
import { onAbort } from '../../system/async';
import { HAS_GROUPS, killGroup, startProgram } from '../../system/programs';

export const MOST_BYTES = 2 ** 20;
export const TOO_LARGE = 'a secret may be 1 MiB at most';

export function runProvider(
  program: string,
  args: string[],
  { timeout, signal, ...options }: { cwd: string; env: NodeJS.ProcessEnv; timeout: number; signal: AbortSignal },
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
