// Drives the built CLI on Windows' own Node, under Wine. See test/testbed/windows.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { CLI } from '../rigs/compiled-code.mts';
import { type Files, writeFiles } from '../rigs/files';
import { describeWith } from '../rigs/suites';
import { until } from '../rigs/wait';

const TOOLS = '/opt/testbed-windows';
const WINE = '/usr/lib/wine/wine64';
const WINE_SERVER = '/usr/lib/wine/wineserver64';

type Env = Record<string, string | undefined>;

/** The folder of the Wine machine that runs now. */
let machine = '';
let count = 0;

const driveC = () => path.join(machine, 'drive_c');
const wineEnv = () => ({
  WINEPREFIX: machine,
  WINEDEBUG: '-all',
  WINEDLLOVERRIDES: 'winemenubuilder.exe=;powershell.exe=n',
  HOME: machine,
  TMPDIR: machine,
  USER: 'root',
  LANG: 'C.UTF-8',
});

export function onWindows(file: string): string {
  const isOnC = file.startsWith(`${driveC()}/`);
  return (isOnC ? `C:${file.slice(driveC().length)}` : `Z:${file}`).replaceAll('/', '\\');
}

const NODE_FOLDER = `Z:${TOOLS}/node`.replaceAll('/', '\\');
export const SEARCH_PATH = `${NODE_FOLDER};C:\\windows\\system32;C:\\windows\\system32\\WindowsPowerShell\\v1.0`;

/** A suite with a machine of its own. Ending that ends every process on it. */
export function describeOnWindows(name: string, body: () => void): void {
  // Only in the testbed, where PowerShell's telemetry has no way out.
  describeWith(['wine', 'docker'], name, () => {
    beforeAll(async () => {
      machine = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'swage-wine-')));
      const installed = path.join(TOOLS, 'machine');
      for (const file of ['system.reg', 'user.reg', 'userdef.reg'])
        fs.copyFileSync(path.join(installed, file), path.join(machine, file));
      writeFiles(machine, { '.update-timestamp': 'disable\n', 'drive_c/users/root/Temp/.keep': '' });
      fs.symlinkSync(path.join(installed, 'drive_c/windows'), path.join(driveC(), 'windows'));
      fs.mkdirSync(path.join(machine, 'dosdevices'));
      fs.symlinkSync(driveC(), path.join(machine, 'dosdevices/c:'));
      fs.symlinkSync('/', path.join(machine, 'dosdevices/z:'));
      // It ends by itself a minute after its last program, should the tests be killed.
      spawnSync(WINE_SERVER, ['--persistent=60'], { env: wineEnv(), stdio: 'ignore' });
      await once(spawn(WINE, ['cmd', '/c', 'exit'], { env: wineEnv(), stdio: 'ignore' }), 'close');
    });
    afterAll(() => {
      for (const option of ['--kill', '--wait']) spawnSync(WINE_SERVER, [option], { env: wineEnv(), stdio: 'ignore' });
      fs.rmSync(machine, { recursive: true, force: true, maxRetries: 5 });
    });
    body();
  });
}

/** Wine has its own ideas of some variables, such as `PATH`, so they are set once Node has started. */
const SET_VARIABLES = `const given = JSON.parse(process.env.TEST_VARIABLES);
for (const name of ['TEST_VARIABLES', ...Object.keys(given)]) delete process.env[name];
Object.assign(process.env, given);`;

/** A project on drive C, in a folder whose name has a space. Its daemon is stopped when the test finishes. */
export function windowsProject(files: Files, extra: Env = {}) {
  const root = path.join(driveC(), String(count++));
  const dir = path.join(root, 'my project');
  const home = path.join(root, 'home');
  const runtimeFolder = path.join(root, 'local/swage/run');
  const variables = {
    // As Windows spells it.
    Path: SEARCH_PATH,
    LOCALAPPDATA: onWindows(path.join(root, 'local')),
    SWAGE_HOME: onWindows(home),
    DOCKER_HOST: 'npipe:////./pipe/no-docker',
    ...extra,
  };
  writeFiles(root, { 'variables.js': SET_VARIABLES });
  writeFiles(dir, files);

  /** Under Wine, Node cannot write to a Unix pipe, so its output goes to files. */
  function startNode(args: string[], env: Env = {}, input = '') {
    const streams = ['in', 'out', 'err'].map((name) => path.join(root, `${count}.${name}`));
    count++;
    const [stdin, stdout, stderr] = streams as [string, string, string];
    fs.writeFileSync(stdin, input);
    const stdio = streams.map((file) => fs.openSync(file, file === stdin ? 'r' : 'w'));
    const words = [`${TOOLS}/node/node.exe`, '--require', onWindows(path.join(root, 'variables.js')), ...args];
    const all = { ...wineEnv(), TEST_VARIABLES: JSON.stringify({ ...variables, ...env }) };
    const child = spawn(WINE, words, { cwd: dir, env: all, stdio });
    for (const fd of stdio) fs.closeSync(fd);
    const text = (file: string) => fs.readFileSync(file, 'utf8').replaceAll('\r\n', '\n');
    const output = () => text(stdout) + text(stderr);
    const done = once(child, 'close').then(([code]) => ({ code, stdout: text(stdout), output: output() }));
    onTestFinished(() => void child.kill('SIGKILL'));
    const waitFor = (expected: string, times = 1) =>
      until(
        () => output().split(expected).length > times,
        () => `${expected} in:\n${output()}`,
      );
    return { child, done, waitFor };
  }

  const start = (args: string[], env?: Env, input?: string) => startNode([onWindows(CLI), ...args], env, input);
  const swage = (args: string[], env?: Env, input?: string) => start(args, env, input).done;

  async function json(args: string[], env?: Env) {
    const { stdout, output } = await swage([...args, '--json'], env);
    if (!stdout.startsWith('{')) throw new Error(`swage ${args.join(' ')} printed no JSON:\n${output}`);
    return JSON.parse(stdout);
  }

  /** Runs a script that may import Swage's sources, by paths relative to this folder. */
  function startScript(contents: string) {
    const outfile = path.join(root, `${count++}.js`);
    buildSync({
      stdin: { contents, resolveDir: import.meta.dirname },
      bundle: true,
      platform: 'node',
      outfile,
    });
    return startNode([onWindows(outfile)]);
  }

  const notes = () =>
    (fs.existsSync(runtimeFolder) ? fs.readdirSync(runtimeFolder) : []).filter((file) => file.endsWith('.pipe'));
  onTestFinished(async () => {
    if (notes().length) await swage(['daemon', 'stop']);
  });

  return {
    dir,
    home,
    start,
    swage,
    json,
    startScript,
    /** The file that names the daemon's pipe. */
    pipeNote: () => path.join(runtimeFolder, notes()[0] ?? 'none'),
    kill: (pid: number) => startNode(['-e', `process.kill(${pid})`]).done,
    write: (more: Files) => writeFiles(dir, more),
    read: (file: string) => fs.readFileSync(path.join(dir, file), 'utf8'),
    exists: (file: string) => fs.existsSync(path.join(dir, file)),
    remove: (file: string) => fs.rmSync(path.join(dir, file), { recursive: true }),
  };
}

/**
 * `node hold.js` stays connected to the test for as long as it lives, and ends when it is released. The test cannot
 * see Windows' process ids.
 */
export async function holder() {
  const sockets: net.Socket[] = [];
  const server = net.createServer((socket) => sockets.push(socket.on('error', () => {}).resume()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const { port } = server.address() as net.AddressInfo;
  const script = `const socket = require('net').connect(${port}, '127.0.0.1');
socket.on('data', (data) => socket.write(data, () => require('fs').writeFileSync('held', '')));
socket.on('error', () => {}).on('close', () => process.exit(0));`;

  /** Whether it answers. It also leaves the file `held`. */
  function answers(index = 0): Promise<boolean> {
    const socket = sockets[index] as net.Socket;
    if (socket.destroyed) return Promise.resolve(false);
    return new Promise((resolve) => {
      socket.once('data', () => resolve(true)).once('close', () => resolve(false));
      socket.write('?');
    });
  }
  return {
    files: { 'hold.js': script },
    reached: (times = 1) => until(() => sockets.length >= times, 'a program to connect'),
    answers,
    ended: (index = 0) => until(() => sockets[index]?.destroyed, 'the program to end'),
    release: (index = 0) => void sockets[index]?.end(),
  };
}

/** Tasks under cmd.exe, which starts many times faster than PowerShell. */
export function cmdTasks(tasks: Record<string, object>): Record<string, object> {
  return Object.fromEntries(Object.entries(tasks).map(([name, task]) => [name, { shell: 'cmd.exe', ...task }]));
}

/** `node show.js` writes what it was given to `shown.json`. */
export const SHOW = {
  'show.js': `const { argv, env } = process;
require('fs').writeFileSync('shown.json', JSON.stringify({ args: argv.slice(2), env, cwd: process.cwd() }));`,
};
