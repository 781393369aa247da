// A small process that starts host commands. Forking it is cheaper than forking the daemon, and when the daemon dies,
// however it dies, this one sees its pipe close and ends what it started.
import { type ChildProcess, spawn } from 'node:child_process';
import fs from 'node:fs';
import type { Readable } from 'node:stream';
import { sleep, within } from '../../system/async';
import { type FromSpawner, PLACE_VARIABLE, type ToSpawner } from './messages';
import { ProcessTree } from './process-tree';
import { removeMade } from './secret-files';

const ORPHAN_GRACE_MS = 1000;
/** After a command's exit, how long to wait for its pipe to close before taking it as held by a background process. */
const DRAIN_MS = 150;
const POLL_MS = 20;

// Node gives children sockets, on which `> /dev/stderr` fails, and one for each stream, which mixes their order up.
// So `cat` reads both from a real pipe. It ignores SIGTERM to carry the task's last words; fd 3 carries the status.
const POSIX_WRAPPER = `trap : TERM; { trap : TERM; (exec "$@" 2>&1 3>&-); echo $? >&3; } | { trap '' TERM; PATH=/bin:/usr/bin:$PATH; exec cat 3>&-; }`;

interface Place {
  tree: ProcessTree;
  /** Resolve when a command's pipe has closed. */
  open: Map<ChildProcess, Promise<void>>;
  made: string[];
  killAt?: number;
  stopping?: Promise<void>;
}

const places = new Map<string, Place>();

function send(message: FromSpawner, then?: () => void): void {
  if (process.connected) process.send?.(message, () => then?.());
  else then?.();
}

function start({ place: name, id, shell, script, cwd, env, made }: ToSpawner & { type: 'spawn' }): void {
  const place: Place = places.get(name) ?? { tree: new ProcessTree(name), open: new Map(), made };
  places.set(name, place);
  if (!fs.existsSync(cwd)) throw new Error(`its working directory ${cwd} does not exist`);

  const isWindows = process.platform === 'win32';
  const options = { cwd, env: { ...env, [PLACE_VARIABLE]: name }, detached: !isWindows, windowsHide: true };
  const child = isWindows
    ? spawn(shell, windowsArguments(shell, script), { ...options, stdio: ['ignore', 'pipe', 'pipe'] })
    : spawn('/bin/sh', ['-c', POSIX_WRAPPER, 'sh', shell, '-c', script], {
        ...options,
        stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
      });
  child.on('error', (error) => send({ type: 'error', id, message: `cannot start ${shell}: ${error.message}` }));
  if (!child.pid) return;
  place.tree.groups.add(child.pid);
  send({ type: 'started', place: name, pid: child.pid });

  for (const stream of [child.stdout, child.stderr]) {
    stream?.on('data', (data) => {
      stream.pause();
      send({ type: 'output', id, data }, () => stream.resume());
    });
  }
  const closed = new Promise<void>((resolve) => child.on('close', () => resolve())).finally(() =>
    place.open.delete(child),
  );
  place.open.set(child, closed);
  void exitCodeOf(child).then(async (code) => {
    await within(DRAIN_MS, closed);
    send({ type: 'exit', id, code });
  });
}

function windowsArguments(shell: string, script: string): string[] {
  if (/pwsh|powershell/i.test(shell)) return ['-NoProfile', '-NonInteractive', '-Command', script];
  return /(^|[\\/])cmd(\.exe)?$/i.test(shell) ? ['/d', '/s', '/c', script] : ['-c', script];
}

function exitCodeOf(child: ChildProcess): Promise<number> {
  const status = child.stdio[3] as Readable | undefined;
  return new Promise((resolve) => {
    if (!status) child.on('exit', (code) => resolve(code ?? 1));
    status?.on('data', (text) => resolve(Number.parseInt(String(text), 10)));
    // The wrapper was killed before it could tell.
    status?.on('close', () => resolve(137));
  });
}

function stop(name: string, graceMs: number, thorough: boolean): Promise<void> {
  const place = places.get(name);
  if (!place) return Promise.resolve();
  place.killAt = Math.min(place.killAt ?? Number.POSITIVE_INFINITY, Date.now() + graceMs);
  place.stopping ??= (async () => {
    const { tree, open } = place;
    if (thorough || open.size) tree.findStrays();
    if (tree.isAlive) {
      tree.signal('SIGTERM');
      while (tree.isAlive && Date.now() < (place.killAt ?? 0)) await sleep(POLL_MS);
      tree.findStrays();
      tree.signal('SIGKILL');
      for (let polls = 0; tree.isAlive && polls < 100; polls++) await sleep(POLL_MS);
    }
    await within(1000, Promise.all(open.values()));
    for (const child of open.keys()) for (const stream of child.stdio) stream?.destroy();
    places.delete(name);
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
