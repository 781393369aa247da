import { type ChildProcess, spawn } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { messageOf } from '../../../schema/errors';
import { END_OF_FILE, type TerminalSize } from '../../../schema/terminal';
import type { Controls } from '../../engine/runtime/places';
import { ignore, tryOrUndefined } from '../../system/async';
import type { ShellRequest } from './messages';
import { takePipe } from './pipes';
import { Pty } from './pty';
import { windowsCommandLine } from './windows-shell';

export interface Shell {
  child: ChildProcess;
  /** They close when the last process that holds them has ended. */
  outputs: Readable[];
  controls: Controls;
  /** Where the exit code is told, if `child` outlasts the command. */
  status?: Readable;
  /** Set if it was to have a terminal. */
  whyNoTerminal?: string;
}

/** What the commands of one task share. */
export interface Shared {
  runtimeFolder: string;
  /** One pipe for all, so that what a command leaves unread is the next one's. */
  input?: { readFd: number; writer: Writable };
}

type Stdio = number | 'ignore' | 'pipe';

/**
 * A session's leader that opens a terminal by name makes it the session's own: `/dev/tty`, and the source of signals. Its
 * end would hang up on what the command left in the background, so it tells the exit code on descriptor 3 and stays.
 * It tells it before it lets go of the terminal, since the last to do so is hung up on.
 */
const LEAD_SESSION = `: <>"$0"; exec 2>/dev/null; trap : INT QUIT TERM; (exec "$@" 2>&1 3>&-); code=$?
trap - TERM; echo $code >&3; exec <&- >&-; read -r _ <&3`;

/** Starts a script under a shell, in a process group of its own where the system has them. */
export function startShell(request: ShellRequest, shared: Shared): Shell {
  if (process.platform === 'win32') {
    const whyNoTerminal = request.terminal && request.input === 'keyboard' ? 'there are none on Windows' : undefined;
    return { ...withPipes(startOnWindows(request)), whyNoTerminal };
  }
  let pty: Pty | undefined;
  try {
    pty = request.terminal && new Pty(request.terminal);
  } catch (error) {
    return { ...startWithPipes(request, shared), whyNoTerminal: messageOf(error) };
  }
  return pty ? startOnTerminal(request, pty) : startWithPipes(request, shared);
}

export function closeInput({ input }: Shared): void {
  input?.writer.destroy();
  if (input) fs.closeSync(input.readFd);
}

function startOnTerminal(request: ShellRequest, pty: Pty): Shell {
  const { shell, script, input } = request;
  const prelude = input === 'keyboard' ? ['/bin/sh', '-c', LEAD_SESSION, pty.slavePath] : [];
  let output: number | undefined;
  try {
    // A pager that finds no `/dev/tty` reads its keys from standard error, if it can.
    output = fs.openSync(pty.slavePath, fs.constants.O_NOCTTY | fs.constants[prelude.length ? 'O_RDWR' : 'O_WRONLY']);
    const child = start([...prelude, shell, '-c', script], request, [
      input ? pty.slave : 'ignore',
      output,
      output,
      ...(prelude.length ? (['pipe'] as const) : []),
    ]);
    const status = prelude.length ? (child.stdio[3] as Readable | undefined)?.on('error', ignore) : undefined;
    const resize = (size: TerminalSize) => {
      pty.resize(size);
      const { pid, exitCode, signalCode } = child;
      if (input !== 'keyboard' && pid && exitCode === null && !signalCode)
        tryOrUndefined(() => process.kill(-pid, 'SIGWINCH'));
    };
    const endInput = () => void pty.write(END_OF_FILE);
    return { child, status, outputs: [pty.output], controls: { write: (data) => pty.write(data), endInput, resize } };
  } finally {
    if (output !== undefined) fs.closeSync(output);
    pty.closeSlave();
  }
}

function startWithPipes(request: ShellRequest, shared: Shared): Shell {
  const { shell, script, input } = request;
  // macOS never reports the end of a named pipe, and needs none.
  const take = () => (process.platform === 'linux' ? takePipe(shared.runtimeFolder) : undefined);
  const inputPipe = input && !shared.input ? take() : undefined;
  if (inputPipe)
    shared.input = {
      readFd: inputPipe.readFd,
      writer: new net.Socket({ fd: inputPipe.writeFd, readable: false }).on('error', ignore),
    };
  const stdin = input ? (shared.input?.readFd ?? 'pipe') : 'ignore';
  // Both streams go one way, which keeps their order.
  const pipe = take();
  if (!pipe) {
    const words = ['/bin/sh', '-c', 'exec "$@" 2>&1', 'sh', shell, '-c', script];
    return withPipes(start(words, request, [stdin, 'pipe', 'ignore']), shared.input?.writer);
  }
  const output = new net.Socket({ fd: pipe.readFd, writable: false });
  try {
    const child = start([shell, '-c', script], request, [stdin, pipe.writeFd, pipe.writeFd]);
    return { ...withPipes(child, shared.input?.writer), outputs: [output] };
  } finally {
    fs.closeSync(pipe.writeFd);
  }
}

let nullFd: number | undefined;

function start([program = '', ...args]: string[], { cwd, env }: ShellRequest, standard: Stdio[]): ChildProcess {
  // The command would inherit the terminals of other tasks, so it gets /dev/null under their numbers.
  const hide = () => (nullFd ??= fs.openSync('/dev/null', 'r'));
  const stdio = Array.from(
    { length: Math.max(standard.length - 1, ...Pty.descriptors) + 1 },
    (_, fd) => standard[fd] ?? (Pty.descriptors.has(fd) ? hide() : 'ignore'),
  );
  return spawn(program, args, { cwd, env, detached: true, stdio });
}

function withPipes(child: ChildProcess, writer = child.stdin?.on('error', ignore) as Writable | undefined): Shell {
  return {
    child,
    outputs: [child.stdout, child.stderr].flatMap((stream) => stream ?? []),
    controls: {
      write: (data) => new Promise((resolve) => (writer ? writer.write(data, () => resolve()) : resolve())),
      // On a named pipe, `end` would wait for a shutdown that only sockets have.
      endInput: () => void (writer?.writable && writer.write('', () => writer.destroy())),
      resize: ignore,
    },
  };
}

function startOnWindows(request: ShellRequest): ChildProcess {
  const { shell, cwd, input } = request;
  const { args, ...options } = windowsCommandLine(request);
  return spawn(shell, args, { cwd, ...options, windowsHide: true, stdio: [input ? 'pipe' : 'ignore', 'pipe', 'pipe'] });
}
