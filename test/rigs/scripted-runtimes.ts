// Runtimes whose commands and services do what a test tells them, when it tells them.
import { spawn } from 'node:child_process';
import type { Copies } from '../../daemon/engine/runtime/copies';
import type { Exit, Place, PlaceSpec } from '../../daemon/engine/runtime/places';
import type { Runtimes } from '../../daemon/engine/runtime/runtime';
import type { ServiceDriver, ServiceSpec } from '../../daemon/engine/runtime/services';
import { abortable, deferred } from '../../daemon/system/async';
import { sharingEngine } from './private-files';
import { ScriptedCopy } from './scripted-copy';

/** A command that waits for the test. */
export interface Puppet {
  exit(code?: number): void;
  print(text: string): void;
  /** It then ends only when it is killed. */
  ignoreTerm(): void;
}

interface Container {
  identity: string;
  lifetime: string;
  owesInit: boolean;
  crash(cause: string): void;
  heal(): void;
}

/**
 * The command `hold <name>` is a puppet. Any other runs under `sh`, for its effect on the files. A service is healthy at
 * once unless its healthcheck is `hold`. What has the image `remote` holds a copy of its files, and
 * a task with the image `sharing` also works on one.
 * `events` lists what was done, in order.
 */
export function scriptedRuntimes() {
  const events: string[] = [];
  const puppets = new Map<string, Puppet[]>();
  const containers = new Map<string, Container>();
  const digests = new Map<string, string>();
  const copies = new Map<string, ScriptedCopy>();
  const sharing = sharingEngine();
  const newCopy = (name: string) => copies.set(name, new ScriptedCopy(name, events)).get(name);

  async function open({ task, env, secrets, isSandbox, trees }: PlaceSpec): Promise<Place> {
    const own = task.image === 'sharing' ? sharing.open(trees) : undefined;
    const running = new Set<{ stop(signal: 'SIGTERM' | 'SIGKILL'): void; exit: Promise<Exit> }>();
    const signal = async (name: 'SIGTERM' | 'SIGKILL') => {
      events.push(`${name} ${task.name}`);
      for (const each of running) each.stop(name);
      await Promise.all([...running].map(({ exit }) => exit));
    };
    let isReleased = false;
    events.push(`open ${task.name}${isSandbox ? ' sandbox' : ''}`);
    return {
      exec({ script, directory }, { output }) {
        const name = /^hold (\S+)$/.exec(script)?.[1];
        const command = name
          ? hold(name, output)
          : shell(script, (own?.root ?? '') + directory, { ...env, ...secrets.env }, output);
        running.add(command);
        return command.exit.finally(() => running.delete(command));
      },
      files: task.image === 'remote' ? newCopy(task.name).asPlaceFiles() : own?.files,
      attach: task.image ? async () => ({ exitCode: Promise.resolve(0) }) : undefined,
      terminate: () => signal('SIGTERM'),
      kill: () => signal('SIGKILL'),
      async release() {
        if (!isReleased) events.push(`release ${task.name}`);
        isReleased = true;
      },
    };
  }

  function hold(name: string, output: (data: Uint8Array) => void) {
    const exit = deferred<Exit>();
    let ignoresTerm = false;
    const puppet: Puppet = {
      exit: (code = 0) => exit.resolve({ code }),
      print: (text) => output(Buffer.from(text)),
      ignoreTerm: () => {
        ignoresTerm = true;
      },
    };
    puppets.set(name, [...(puppets.get(name) ?? []), puppet]);
    return { exit: exit.promise, stop: (signal: string) => (signal === 'SIGKILL' || !ignoresTerm) && puppet.exit(143) };
  }

  async function find({ service, identity, isWatched, items }: ServiceSpec): Promise<ServiceDriver> {
    const { name, form } = service;
    const standing = containers.get(name)?.lifetime === 'up' ? containers.get(name) : undefined;
    const isEqual = standing?.identity === identity;
    const [crashed, healed] = [deferred<string>(), deferred()];
    const handles = { crash: crashed.resolve, heal: healed.resolve };
    if (isEqual) Object.assign(standing, handles);
    const running = new AbortController();
    let live: Copies | undefined;
    return {
      found: { isUp: !!standing, isEqual, owesInit: isEqual && standing.owesInit },
      async create(lifetime) {
        events.push(`create ${name} for ${lifetime}`);
        containers.set(name, { identity, lifetime, owesInit: true, ...handles });
        if (form.image === 'remote' && isWatched)
          live = newCopy(name)
            .fill(await items())
            .asCopies(running.signal);
      },
      async untilReady({ signal, onRunning, onUnhealthy }) {
        onRunning();
        if (form.healthcheck?.command?.[0] === 'hold') {
          onUnhealthy('not yet');
          await abortable(healed.promise, signal);
        }
        return {
          endpoint: { kind: 'container', id: name, network: '', address: name },
          crashed: crashed.promise,
          copies: live,
        };
      },
      markInitialised: async () => void Object.assign(containers.get(name), { owesInit: false }),
      detach: () => void events.push(`detach ${name}`),
      async remove() {
        running.abort();
        remove(name);
      },
    };
  }

  function remove(name: string): void {
    events.push(`remove ${name}`);
    containers.delete(name);
  }

  const runtimes: Runtimes = {
    host: {
      kind: 'host',
      id: 'host',
      open,
      services: { find },
      workloads: { running: [], observe: () => ({ look: async () => ({ services: [], workloads: [] }) }) },
    },
    containers: async ({ caller }) => ({
      kind: 'docker',
      id: caller.env.DOCKER_HOST ?? 'scripted',
      places: { open },
      services: {
        find,
        async removeUp(names) {
          const chosen = [...containers.keys()].filter(
            (name) => containers.get(name).lifetime === 'up' && (names?.includes(name) ?? true),
          );
          for (const name of chosen) remove(name);
          return chosen;
        },
      },
      images: {
        async identify(name) {
          events.push(`identify ${name}`);
          return digests.get(name) ?? `${name} on ${caller.env.DOCKER_HOST}`;
        },
      },
      volumes: { remove: async () => {} },
      workloads: { list: async () => [] },
    }),
    close: async () => {},
  };
  return { runtimes, events, puppets, containers, digests, copies, sharing };
}

function shell(script: string, cwd: string, env: NodeJS.ProcessEnv, output: (data: Uint8Array) => void) {
  const child = spawn('/bin/sh', ['-c', script], {
    cwd,
    env: { PATH: process.env.PATH, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  for (const stream of [child.stdout, child.stderr]) stream.on('data', output);
  const exit = new Promise<Exit>((resolve) => child.on('close', (code) => resolve({ code: code ?? 143 })));
  return { exit, stop: (signal: NodeJS.Signals) => child.kill(signal) };
}
