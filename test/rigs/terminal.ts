import fs from 'node:fs';
import { Terminal } from '@xterm/headless';
import { spawn } from 'node-pty';
import { onTestFinished } from 'vitest';
import { CLI, type project } from './project';
import { until } from './wait';

/** A user's terminal with a shell in it, in the project's folder. `swage` is a command there. */
export function terminalIn(p: Pick<ReturnType<typeof project>, 'dir' | 'env'>, { columns = 100, rows = 30 } = {}) {
  const screen = new Terminal({ cols: columns, rows, allowProposedApi: true });
  const env = Object.fromEntries(Object.entries(p.env).filter(([, value]) => value !== undefined));
  // Unlike bash, dash does not put the terminal right after a program that was killed.
  const shell = spawn('/bin/sh', ['-i'], {
    cols: columns,
    rows,
    cwd: p.dir,
    env: { ...env, PS1: '', ENV: '' },
    name: 'xterm',
  });
  let bytes = '';
  shell.onData((data) => {
    bytes += data;
    screen.write(data);
  });
  onTestFinished(() => shell.kill());
  shell.write(`swage() { '${process.execPath}' '${CLI}' "$@"; }; printf '\\033c%s\\n' open''ed\r`);

  function text(): string {
    const { active } = screen.buffer;
    const lines = Array.from({ length: active.length }, (_, y) => active.getLine(y)?.translateToString(true));
    return lines.join('\n').trimEnd();
  }
  async function waitFor(expected: string | RegExp): Promise<string> {
    const isThere = () => (typeof expected === 'string' ? text().includes(expected) : expected.test(text()));
    await until(isThere, () => `${expected} on a screen that shows:\n${text()}`);
    return text();
  }
  let commands = 0;
  /** Resolves when it has been typed. `ended` gives its exit code. */
  async function run(command: string) {
    if (!commands) await waitFor(/^opened$/);
    const mark = `exit${++commands}=`;
    shell.write(`${command}; echo "${mark}$?"\r`);
    const pattern = new RegExp(`${mark}(\\d+)`);
    return { ended: async () => Number(pattern.exec(await waitFor(pattern))?.[1]) };
  }
  return {
    screen,
    text,
    waitFor,
    run,
    bytes: () => bytes,
    type: (keys: string) => shell.write(keys),
    /** The process that the shell has started. */
    job: () => Number.parseInt(fs.readFileSync(`/proc/${shell.pid}/task/${shell.pid}/children`, 'utf8'), 10),
    device: (shell as unknown as { ptsName: string }).ptsName,
    /** As when its window is closed. */
    close: () => (shell as unknown as { destroy(): void }).destroy(),
    resize(newColumns: number, newRows: number) {
      screen.resize(newColumns, newRows);
      shell.resize(newColumns, newRows);
    },
  };
}
