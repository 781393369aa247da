// Windows has no process groups. A process knows its parent's id, though, even when that is gone.
import { type ChildProcess, spawn } from 'node:child_process';
import path from 'node:path';
import { layered } from '../../schema/variable-names';
import { tryOrUndefined } from './async';

/** A process that Swage has started. Outside these times, its id is a stranger's. */
export interface Root {
  pid: number;
  /** From just before its start. */
  startedAt: number;
  endedAt?: number;
}

export interface Listed {
  pid: number;
  parent: number;
  startedAt: number;
}

/** The system's clock moves in steps of 16 ms. */
const CLOCK_SLACK_MS = 32;
const FILE_TIME_OF_1970_MS = 11_644_473_600_000;
const PROGRAM_TIMEOUT_MS = 60_000;
/** The output's end is not waited for, since a process that the system starts on the way may inherit it. */
const END = 'end of list';
const LIST_PROCESSES = `foreach ($each in CimCmdlets\\Get-CimInstance Win32_Process) {
  if ($each.CreationDate) { '{0} {1} {2}' -f $each.ProcessId, $each.ParentProcessId, $each.CreationDate.ToFileTimeUtc() }
}
'${END}'`;

/** Until the `exit` event, Node's handle keeps the id from being used again. */
export function rootOf(child: ChildProcess, startedAt: number): Root {
  const root: Root = { pid: child.pid ?? 0, startedAt };
  child.once('exit', () => {
    root.endedAt = Date.now();
  });
  return root;
}

/** Ends these processes by force, with their children, and all that descend from those through living parents. */
export async function endTrees(roots: Root[]): Promise<void> {
  const left: Root[] = [];
  // This is quicker than a listing, but needs the root to be alive.
  for (const root of roots) if (root.endedAt || !(await taskkill(root.pid))) left.push(root);
  if (!left.length) return;
  const descendants = descendantsOf(left, await processTable());
  for (const { pid } of [...left.filter(({ endedAt }) => !endedAt), ...descendants])
    tryOrUndefined(() => process.kill(pid));
}

/** Parents come before their children. */
export function descendantsOf(roots: Root[], table: Listed[]): Listed[] {
  const isChildOf = ({ parent, startedAt }: Listed, { pid, startedAt: from, endedAt = Infinity }: Root) =>
    parent === pid && startedAt >= from - CLOCK_SLACK_MS && startedAt <= endedAt;
  const found = new Set(table.filter((each) => roots.some((root) => isChildOf(each, root))));
  for (const { pid, startedAt } of found)
    for (const each of table) if (each.parent === pid && each.startedAt >= startedAt) found.add(each);
  return [...found];
}

export async function processTable(): Promise<Listed[]> {
  const options = ['-NoProfile', '-NonInteractive', '-ExecutionPolicy', 'Bypass', '-Command', LIST_PROCESSES];
  const powerShell = startOwn('WindowsPowerShell/v1.0/powershell.exe', options, 'pipe');
  let text = '';
  await new Promise<unknown>((resolve) => {
    powerShell.on('error', resolve).on('close', resolve);
    powerShell.stdout?.on('data', (data) => {
      text += data;
      if (text.includes(END)) resolve(undefined);
    });
  });
  powerShell.stdout?.destroy();
  return [...text.matchAll(/^(\d+) (\d+) (\d+)/gm)].map(([, pid, parent, fileTime]) => ({
    pid: Number(pid),
    parent: Number(parent),
    startedAt: Math.floor(Number(fileTime) / 10_000) - FILE_TIME_OF_1970_MS,
  }));
}

function taskkill(pid: number): Promise<boolean> {
  return new Promise((resolve) => {
    startOwn('taskkill.exe', ['/pid', String(pid), '/T', '/F'], 'ignore')
      .on('error', () => resolve(false))
      .on('exit', (code) => resolve(code === 0));
  });
}

/** One of Windows' own programs, whatever `PATH` holds. */
function startOwn(program: string, args: string[], stdout: 'pipe' | 'ignore'): ChildProcess {
  return spawn(path.join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', program), args, {
    env: layered(process.env, { PSModulePath: undefined }),
    stdio: ['ignore', stdout, 'ignore'],
    windowsHide: true,
    timeout: PROGRAM_TIMEOUT_MS,
  });
}
