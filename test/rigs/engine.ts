// The engine in this process, on real files, with scripted runtimes and a clock that only the test moves.

import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { Engine } from '../../daemon/engine/engine';
import { tryOrUndefined } from '../../daemon/system/async';
import { loadSettings } from '../../daemon/workspace/project/settings';
import { watchFolders } from '../../daemon/workspace/watch/folder-watcher';
import { methods } from '../../schema/protocol';
import type { RunRecord } from '../../schema/reports';
import type { TaskStatus } from '../../schema/status';
import { type Content, type Files, tempFolder, writeFiles } from './files';
import { type Puppet, scriptedRuntimes } from './scripted-runtimes';

export const COPY = { src: ['in'], generates: ['out'], cmds: ['cp in out'] };

const realTimeout = setTimeout;

/** Polls without the test's clock. */
export async function until<T>(probe: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const end = Date.now() + 20_000; Date.now() < end; await new Promise((wake) => realTimeout(wake, 2))) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`Timed out waiting for ${probe}`);
}

/** Fires the timers that are due within this time. The time of day stays real, since files are stamped with it. */
export const advance = (ms: number) => vi.advanceTimersByTimeAsync(ms);

/** Moves the clock on until the promise has resolved. */
export async function advanceUntil<T>(promise: Promise<T>): Promise<T> {
  let isDone = false;
  const done = promise.finally(() => {
    isDone = true;
  });
  await until(() => advance(100).then(() => isDone));
  return done;
}

/** A request's fields, and `env` for its caller's variables. */
type Options = { env?: Record<string, string> } & Record<string, unknown>;

/**
 * A project with these tasks and a source `in`. `root` is laid over the build file's top level.
 * A second checkout of it, or a second process in it, is given the first one's `home` or `dir`.
 */
export function engineRig(
  tasks: object,
  files: Files = {},
  { root = {}, home = tempFolder(), dir = tempFolder(), scripted = scriptedRuntimes() } = {},
) {
  if (!vi.isFakeTimers()) {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
  }
  const watchers = new Set<() => void>();
  const stateFolder = path.join(home, 'workspaces', path.basename(dir));
  const engine = new Engine({
    workspace: dir,
    home,
    stateFolder,
    historyFolder: path.join(stateFolder, 'runs'),
    runtimeFolder: path.join(home, 'run'),
    manifestWorker: '',
    isDaemon: true,
    settings: () => loadSettings(home),
    isSecretFile: () => false,
    runtimes: scripted.runtimes,
    watchFolders,
    watchFiles(_, { onChange }) {
      watchers.add(onChange);
      return { ready: Promise.resolve(), close: async () => void watchers.delete(onChange) };
    },
  });
  onTestFinished(async () => {
    await engine.cancel({ force: true });
    await engine.close();
  });

  const at = (file: string) => path.resolve(dir, file);
  const notify = () => {
    for (const onChange of watchers) onChange();
  };
  function write(file: string, content: Content): void {
    writeFiles(dir, { [file]: content });
    notify();
  }
  const define = (changed: object, changedRoot = root) => write('swage.yaml', { ...changedRoot, tasks: changed });
  define(tasks);
  writeFiles(dir, { in: 'one', ...files });

  const callerOf = (env = {}) => ({ file: at('swage.yaml'), env: { PATH: process.env.PATH, ...env }, home, set: {} });
  const request = (method: keyof typeof methods, names: string[], { env, ...fields }: Options = {}) =>
    methods[method].params.parse({ caller: callerOf(env), names, ...fields });
  const progress = { signal: new AbortController().signal, activity() {} };

  function start(names: string[], options?: Options) {
    const { id, watch } = engine.start(engine.project(at('swage.yaml')).model(), request('run.start', names, options));
    const run = engine.runs.active.find((each) => each.id === id);
    return {
      id,
      record: run.record,
      ended: run.ended,
      task: (name: string) => run.task(name),
      cancel: (force = false) => engine.cancel({ id: watch ?? id, force }),
    };
  }
  async function run(names: string[], options?: Options): Promise<RunRecord> {
    const record = await start(names, options).ended;
    expect(record.phase, JSON.stringify(record)).toBe('succeeded');
    return record;
  }

  return {
    ...scripted,
    scripted,
    engine,
    dir,
    home,
    at,
    write,
    define,
    read: (file: string) => fs.readFileSync(at(file), 'utf8'),
    exists: (file: string) => fs.existsSync(at(file)),
    remove(file: string) {
      fs.rmSync(at(file), { recursive: true, force: true });
      notify();
    },
    request,
    progress,
    start,
    /** Runs, and expects success. No names select every task. */
    run,
    /** Runs, and gives the names of the tasks that the cache did not spare. */
    ran: async (names: string[], options?: Options) =>
      (await run(names, options)).tasks.filter(({ phase }) => phase !== 'cached').map(({ name }) => name),
    /** Runs, and gives the record of the last task. */
    last: async (names: string[], options?: Options) => (await run(names, options)).tasks.at(-1),
    explain: (names: string[], options?: Options) => engine.explain(request('project.explain', names, options)),
    /** Follows the published statuses. */
    board(env = {}) {
      const statuses = new Map<string, TaskStatus>();
      const history: TaskStatus[] = [];
      const stop = engine.followTasks(callerOf(env), ({ changed, removed }) => {
        for (const name of removed) statuses.delete(name);
        for (const status of changed) statuses.set(status.name, status);
        history.push(...changed);
      });
      onTestFinished(stop);
      /** The clock stays short of the board's second look, so only the events can have led to what it shows. */
      async function shows(check: (statuses: Map<string, TaskStatus>) => void): Promise<void> {
        for (let round = 0; round < 3; round++) {
          // Two turns of the event loop hold one whole poll, which delivers the file events.
          for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
          await advance(25);
        }
        const passes = () => tryOrUndefined(() => check(statuses) ?? true);
        await until(passes).catch(() => check(statuses));
      }
      const says = (texts: Record<string, string | RegExp>) =>
        shows(() => {
          for (const [name, text] of Object.entries(texts)) expect(statuses.get(name)?.text, name).toMatch(text);
        });
      return { statuses, history, shows, says };
    },
    clean: (names: string[] = [], options?: Options) =>
      engine.clean(request('project.clean', names, options), progress),
    down: (names: string[] = []) => engine.down(request('services.down', names)),
    /** Waits for the next command `hold <name>`. */
    held: (name: string): Promise<Puppet> => until(() => scripted.puppets.get(name)?.shift()),
    /** The events that match, joined by commas. */
    trace: (pattern: RegExp) => scripted.events.filter((event) => pattern.test(event)).join(', '),
    trashed: () => filesIn(path.join(home, 'trash')).map((file) => fs.readFileSync(file, 'utf8')),
  };
}

export function filesIn(folder: string): string[] {
  if (!fs.existsSync(folder)) return [];
  const paths = fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => path.join(folder, name));
  return paths.filter((file) => fs.lstatSync(file).isFile()).sort();
}

export const phasesOf = ({ tasks }: RunRecord) => Object.fromEntries(tasks.map(({ name, phase }) => [name, phase]));
