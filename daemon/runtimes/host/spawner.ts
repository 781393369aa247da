// A small process that starts host commands. Forking it is cheaper than forking the daemon, and when the daemon dies,
// however it dies, this one sees its pipe close and ends what it started.

import fs from 'node:fs';
import os from 'node:os';
import { codeOf, EXIT_NOT_FOUND } from '../../../schema/errors';
import { layered } from '../../../schema/variable-names';
import { orTimeout } from '../../system/async';
import { guard } from './guard';
import { type FromSpawner, PLACE_VARIABLE, type ToSpawner } from './messages';
import { ProcessTree, type Tree } from './process-tree';
import { removeMade } from './secret-files';
import { closeInput, type Shared, type Shell, startShell } from './shell-command';
import { WindowsTree } from './windows-tree';

const ORPHAN_GRACE_MS = 1000;
/** After a command's exit, how long to wait for its pipe to close before taking it as held by a background process. */
const DRAIN_MS = 150;

interface Place extends Shared {
  /** Of its commands. */
  ids: number[];
  tree: Tree;
  /** Resolve when a command's pipe has closed. */
  open: Map<Shell, Promise<void>>;
  made: string[];
  killAt?: number;
  stopping?: Promise<void>;
}

const [, , runtimeFolder = ''] = process.argv;
const places = new Map<string, Place>();
const shells = new Map<number, Shell>();

function send(message: FromSpawner, then?: () => void): void {
  if (process.connected) process.send?.(message, () => then?.());
  else then?.();
}

function newTree(place: string): Tree {
  if (process.platform !== 'win32') return new ProcessTree(place);
  return new WindowsTree((roots) => send({ type: 'shells', place, roots }));
}

function start({ place: name, id, made, ...request }: ToSpawner & { type: 'spawn' }): void {
  const { shell, cwd, env } = request;
  const place: Place = places.get(name) ?? {
    tree: newTree(name),
    open: new Map(),
    ids: [],
    made,
    runtimeFolder,
  };
  places.set(name, place);
  if (!fs.existsSync(cwd)) throw new Error(`its working directory ${cwd} does not exist`);

  const startedAt = Date.now();
  const started = startShell({ ...request, env: layered(env, { PWD: cwd, [PLACE_VARIABLE]: name }) }, place);
  const { child, outputs, whyNoTerminal } = started;
  shells.set(id, started);
  place.ids.push(id);
  if (whyNoTerminal) send({ type: 'no-terminal', id, why: whyNoTerminal });
  child.on('error', (error) => {
    if (codeOf(error) === 'ENOENT') send({ type: 'exit', id, code: EXIT_NOT_FOUND });
    else send({ type: 'error', id, message: `cannot start ${shell}: ${error.message}` });
  });
  if (!child.pid) return;
  place.tree.add(child, startedAt);

  guardAll();

  for (const stream of outputs) {
    stream.on('data', (data) => {
      stream.pause();
      send({ type: 'output', id, data }, () => stream.resume());
    });
  }
  const closings = outputs.map((stream) => new Promise((resolve) => stream.on('close', resolve)));
  const closed = Promise.all(closings).then(() => void place.open.delete(started));
  place.open.set(started, closed);
  const exited = new Promise<number>((resolve) => {
    const { status } = started;
    const allTold = status && new Promise((told) => status.on('close', told));
    status?.on('data', (code) => resolve(Number(String(code))));
    child.on('exit', async (code, signal) => {
      await allTold;
      resolve(signal ? 128 + os.constants.signals[signal] : (code ?? 1));
    });
  });
  void exited.then(async (code) => {
    await orTimeout(DRAIN_MS, closed);
    place.tree.forgetEnded();
    guardAll();
    send({ type: 'exit', id, code });
  });
}

function guardAll(): void {
  guard([...places.values()].flatMap(({ tree }) => [...tree.groups]));
}

function stop(name: string, graceMs: number, thorough: boolean): Promise<void> {
  const place = places.get(name);
  if (!place) return Promise.resolve();
  place.killAt = Math.min(place.killAt ?? Number.POSITIVE_INFINITY, Date.now() + graceMs);
  place.stopping ??= (async () => {
    const { tree, open } = place;
    await tree.end(thorough || open.size > 0, () => Date.now() < (place.killAt ?? 0));
    await orTimeout(1000, Promise.all(open.values()));
    for (const { outputs } of open.keys()) for (const stream of outputs) stream.destroy();
    closeInput(place);
    for (const id of place.ids) shells.delete(id);
    places.delete(name);
    guardAll();
  })();
  return place.stopping;
}

process.on('message', (message: ToSpawner) => {
  if (message.type === 'stop') {
    void stop(message.place, message.graceMs, message.thorough).then(() =>
      send({ type: 'stopped', place: message.place }),
    );
    return;
  }
  const controls = shells.get(message.id)?.controls;
  if (message.type === 'end-input') return controls?.endInput();
  if (message.type === 'resize') return controls?.resize(message.size);
  if (message.type === 'input')
    return void Promise.resolve(controls?.write(message.data)).then(() => send({ type: 'taken', id: message.id }));
  try {
    start(message);
  } catch (error) {
    send({ type: 'error', id: message.id, message: `cannot start ${message.shell}: ${(error as Error).message}` });
  }
});

process.on('disconnect', async () => {
  for (const { made } of places.values()) removeMade(made);
  await Promise.all([...places.keys()].map((name) => stop(name, ORPHAN_GRACE_MS, true)));
  process.exit(0);
});
