import fs from 'node:fs';
import path from 'node:path';
import type { MountSettings } from 'dockerode';
import { durationMs } from '../../../schema/units';
import { containerPathOf } from '../../analysis/paths';
import { lstatIfPresent, readJson, writeAtomically } from '../../system/files';
import { LABEL, objectName } from '../container/labels';
import type { Ledger } from '../container/mirror';
import type { Client } from './client';
import { ifMissing, statusOf } from './errors';

const LEDGER_LABEL = 'swage.dev/ledger';
const NONCE_LABEL = 'swage.dev/nonce';

/** A task's private volume stays between runs, so that a rerun sends only what changed. Its ledger is a host file. */
export class Volumes {
  constructor(readonly client: Client) {}

  async forTask(id: string, taskName: string): Promise<{ name: string; ledger: Ledger; save(): void }> {
    const name = objectName(taskName, this.client.context.workspaceId + id);
    const file = this.#ledgerFile(name);
    await this.#create(name, 'files', taskName, { [LEDGER_LABEL]: file });
    const saved = readJson<[string, [string, string]][]>(file);
    const ledger: Ledger = new Map(Array.isArray(saved) ? saved : []);
    return { name, ledger, save: () => writeAtomically(file, JSON.stringify([...ledger])) };
  }

  /** Outputs with `export: false`. */
  async unexportedMounts(paths: string[]): Promise<MountSettings[]> {
    for (const output of paths)
      await this.#create(this.#outputName(output), 'output', output, { [NONCE_LABEL]: crypto.randomUUID() });
    return paths.map((output) => volumeMount(this.#outputName(output), containerPathOf(output)));
  }

  async stampOf(paths: string[]): Promise<string | undefined> {
    const found = await Promise.all(
      paths.map((output) => this.client.docker.getVolume(this.#outputName(output)).inspect().catch(ifMissing)),
    );
    return found.every(Boolean) ? found.map((volume) => volume?.Labels[NONCE_LABEL]).join() : undefined;
  }

  async remove({
    tasks,
    unexportedPaths,
    named,
  }: {
    tasks: string[];
    unexportedPaths: string[];
    named: string[];
  }): Promise<void> {
    const { Volumes: own } = await this.client.docker.listVolumes({
      filters: this.client.filter({ [LABEL.kind]: 'files' }),
    });
    const ofTasks = (own ?? [])
      .filter(({ Labels }) => tasks.includes(Labels[LABEL.name] ?? ''))
      .map(({ Name }) => Name);
    for (const name of [...ofTasks, ...unexportedPaths.map((output) => this.#outputName(output)), ...named])
      await this.#remove(name);
  }

  /** Also those of this user's other workspaces, since a deleted checkout never comes back to do it. */
  async expire(): Promise<void> {
    const { docker, context } = this.client;
    const oldest = Date.now() - durationMs(context.settings().volumeIdle);
    const { Volumes: all } = await docker.listVolumes({ filters: { label: [LEDGER_LABEL], dangling: ['true'] } });
    for (const volume of all ?? []) {
      const file = volume.Labels[LEDGER_LABEL] ?? '';
      if (!file.startsWith(path.dirname(context.stateFolder) + path.sep)) continue;
      const usedAt = lstatIfPresent(file)?.mtimeMs ?? Date.parse((volume as { CreatedAt?: string }).CreatedAt ?? '');
      if (!(usedAt < oldest)) continue;
      await this.#remove(volume.Name).catch((error) => statusOf(error) === 409 || Promise.reject(error));
      fs.rmSync(file, { force: true });
    }
  }

  async #create(Name: string, kind: string, owner: string, more: Record<string, string>): Promise<void> {
    const { docker } = this.client;
    // Podman refuses to create a volume that exists.
    if (await docker.getVolume(Name).inspect().catch(ifMissing)) return;
    await docker.createVolume({ Name, Labels: { ...this.client.labels(kind, owner, 'up'), ...more } });
  }

  async #remove(name: string): Promise<void> {
    await this.client.docker.getVolume(name).remove().catch(ifMissing);
    fs.rmSync(this.#ledgerFile(name), { force: true });
  }

  #outputName(output: string): string {
    return objectName(path.basename(output), this.client.context.workspaceId + output);
  }

  #ledgerFile(volume: string): string {
    return path.join(this.client.context.stateFolder, 'volumes', `${volume}.json`);
  }
}

/** Without a name, the volume is removed with its container. */
export function volumeMount(name: string | undefined, Target: string): MountSettings {
  return {
    Type: 'volume',
    Source: name ?? '',
    Target,
    VolumeOptions: { NoCopy: true } as MountSettings['VolumeOptions'],
  };
}
