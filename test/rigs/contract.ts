import fs from 'node:fs';
import { describe, onTestFinished } from 'vitest';
import { clusterProject, type Namespace, namespace, podGate } from './cluster';
import { leftovers } from './docker';
import type { Files } from './files';
import { CLI, gate, project } from './project';
import { describeWith } from './suites';

/** What a test of the runtime contract needs to be written once for all runtimes. */
export interface RuntimeRig {
  kind: 'host' | 'docker' | 'cluster';
  /** Goes into a task's definition. */
  where: { image?: string };
  project(files: Files, options?: { claims: number }): ReturnType<typeof project> & { leftovers(): Promise<string[]> };
  /** `fields` go into the definition of the task or service that runs `hold`. */
  gate(): { hold: string; fields: object; reached(): Promise<unknown>; release(): void | Promise<void> };
}

/** The command lines of the processes that work in a folder, apart from the CLI. Only Linux tells. */
function commandsIn(dir: string): string[] {
  const ids = process.platform === 'linux' ? fs.readdirSync('/proc').filter(Number) : [];
  return ids.flatMap((id) => {
    try {
      if (!`${fs.readlinkSync(`/proc/${id}/cwd`)}/`.startsWith(`${dir}/`)) return [];
      const command = fs.readFileSync(`/proc/${id}/cmdline`, 'utf8');
      return command.includes(CLI) ? [] : [command];
    } catch {
      // It has ended meanwhile, or is another user's.
      return [];
    }
  });
}

export const HOST: RuntimeRig = {
  kind: 'host',
  where: {},
  project(files) {
    const p = project(files);
    return { ...p, leftovers: async () => commandsIn(p.dir) };
  },
  gate: () => ({ ...gate(), fields: {} }),
};

export const DOCKER: RuntimeRig = {
  kind: 'docker',
  where: { image: 'busybox' },
  project(files) {
    const p = project(files);
    // So that the contract holds for shared outputs too, however small.
    p.write(`${p.home}/settings.yaml`, { shareFromFiles: 1 });
    return { ...p, leftovers: () => leftovers(p.dir) };
  },
  gate() {
    const held = gate();
    return { ...held, fields: { mounts: [held.mount] } };
  },
};

let current: Namespace | undefined;

function namespaceOfTest(): Namespace {
  onTestFinished(() => {
    current = undefined;
  });
  current ??= namespace();
  return current;
}

export const CLUSTER: RuntimeRig = {
  kind: 'cluster',
  where: { image: 'busybox' },
  project(files, options) {
    const p = clusterProject(files, { ...options, ns: namespaceOfTest() });
    p.write(`${p.home}/settings.yaml`, { shareFromFiles: 1 });
    return p;
  },
  gate: () => ({ ...podGate(namespaceOfTest()), fields: {} }),
};

export function describeContainers(name: string, body: (on: RuntimeRig) => void): void {
  describeWith('docker', `${name} on Docker`, () => body(DOCKER));
  describeWith('cluster', `${name} on the cluster`, () => body(CLUSTER));
}

export function describeEverywhere(name: string, body: (on: RuntimeRig) => void): void {
  describe(`${name} on the host`, () => body(HOST));
  describeContainers(name, body);
}
