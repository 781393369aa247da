import { type ChildProcess, spawn } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import type { Readable } from 'node:stream';
import { takePipe } from './pipes';

export interface Shell {
  child: ChildProcess;
  /** They close when the last process that holds them has ended. */
  outputs: Readable[];
}

interface Options {
  cwd: string;
  env: NodeJS.ProcessEnv;
}

/** Starts a script under a shell, in a process group of its own where the system has them. */
export function startShell(shell: string, script: string, options: Options, runtimeFolder: string): Shell {
  if (process.platform === 'win32') return withOutputs(startOnWindows(shell, script, options));
  // Both streams go one way, which keeps their order. macOS never reports the end of a named pipe, and needs none.
  const pipe = process.platform === 'linux' ? takePipe(runtimeFolder) : undefined;
  if (!pipe) {
    const args = ['-c', 'exec "$@" 2>&1', 'sh', shell, '-c', script];
    return withOutputs(spawn('/bin/sh', args, { ...options, detached: true, stdio: ['ignore', 'pipe', 'ignore'] }));
  }
  const output = new net.Socket({ fd: pipe.readFd, writable: false });
  try {
    const child = spawn(shell, ['-c', script], {
      ...options,
      detached: true,
      stdio: ['ignore', pipe.writeFd, pipe.writeFd],
    });
    return { child, outputs: [output] };
  } finally {
    fs.closeSync(pipe.writeFd);
  }
}

function withOutputs(child: ChildProcess): Shell {
  return { child, outputs: [child.stdout, child.stderr].flatMap((stream) => stream ?? []) };
}

function startOnWindows(shell: string, script: string, options: Options): ChildProcess {
  const start = (args: string[], more = {}) =>
    spawn(shell, args, { ...options, ...more, windowsHide: true, stdio: ['ignore', 'pipe', 'pipe'] });
  if (/pwsh|powershell/i.test(shell)) return start(['-NoProfile', '-NonInteractive', '-Command', script]);
  if (!/(^|[\\/])cmd(\.exe)?$/i.test(shell)) return start(['-c', script]);
  // cmd does not understand the backslashes that Node would put before the script's quotes.
  return start(['/d', '/s', '/c', `"${script}"`], { windowsVerbatimArguments: true });
}
