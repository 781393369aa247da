import { type ChildProcess, spawn } from 'node:child_process';
import type { Readable } from 'node:stream';

// Node gives children sockets, on which `> /dev/stderr` fails, and one for each stream, which mixes their order up.
// So `cat` reads both from a real pipe. It ignores SIGTERM to carry the task's last words; fd 3 carries the status.
const POSIX_WRAPPER = `trap : TERM; { trap : TERM; (exec "$@" 2>&1 3>&-); echo $? >&3; } | { trap '' TERM; PATH=/bin:/usr/bin:$PATH; exec cat 3>&-; }`;

/** Starts a script under a shell, in a process group of its own where the system has them. */
export function startShell(
  shell: string,
  script: string,
  options: { cwd: string; env: NodeJS.ProcessEnv },
): ChildProcess {
  if (process.platform !== 'win32') {
    return spawn('/bin/sh', ['-c', POSIX_WRAPPER, 'sh', shell, '-c', script], {
      ...options,
      detached: true,
      stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
    });
  }
  const start = (args: string[], more = {}) =>
    spawn(shell, args, { ...options, ...more, windowsHide: true, stdio: ['ignore', 'pipe', 'pipe'] });
  if (/pwsh|powershell/i.test(shell)) return start(['-NoProfile', '-NonInteractive', '-Command', script]);
  if (!/(^|[\\/])cmd(\.exe)?$/i.test(shell)) return start(['-c', script]);
  // cmd does not understand the backslashes that Node would put before the script's quotes.
  return start(['/d', '/s', '/c', `"${script}"`], { windowsVerbatimArguments: true });
}

export function exitCodeOf(child: ChildProcess): Promise<number> {
  const status = child.stdio[3] as Readable | undefined;
  return new Promise((resolve) => {
    if (!status) child.on('exit', (code) => resolve(code ?? 1));
    status?.on('data', (text) => resolve(Number.parseInt(String(text), 10)));
    // The wrapper was killed before it could tell.
    status?.on('close', () => resolve(137));
  });
}
