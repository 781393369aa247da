import fs from 'node:fs';
import path from 'node:path';
import type { MountSettings, VolumeCreateOptions, VolumeInspectInfo } from 'dockerode';
import { durationMs } from '../../../schema/units';
import { containerPathOf } from '../../analysis/paths';
import type { VolumeSelection } from '../../engine/runtime/runtime';
import { ignore } from '../../system/async';
import { lstatIfPresent, readJson, writeAtomically } from '../../system/files';
import { checkoutOf, isOrphan, LABEL, objectName } from '../container/labels';
import type { Ledger } from '../container/mirror';
import type { Client } from './client/client';
import { ifMissing, statusOf } from './client/errors';
import { NOT_IN_USE } from './container-spec';

export const LEDGER_LABEL = 'swage.dev/ledger';
/** The names of the layers that a task's volume lies on. */
export const LAYERS_LABEL = 'swage.dev/layers';
const NONCE_LABEL = 'swage.dev/nonce';
const IN_USE = 409;

/** A task's private volume stays between runs, so that a rerun sends only what changed. Its ledger is a host file. */
export class Volumes {
  constructor(readonly client: Client) {}

  nameForTask(id: string, taskName: string): string {
    return objectName(taskName, this.client.context.workspaceId + id);
  }

  async forTask(id: string, taskName: string): Promise<{ name: string; ledger: Ledger; save(): void }> {
    const name = this.nameForTask(id, taskName);
    await this.#ensure(name, 'files', taskName, { [LEDGER_LABEL]: this.recordOf(name) });
    return { name, ...this.ledgerOf(name) };
  }

  ledgerOf(volume: string): { ledger: Ledger; save(): void } {
    const file = this.recordOf(volume);
    const saved = readJson<[string, [string, string]][]>(file);
    const ledger: Ledger = new Map(Array.isArray(saved) ? saved : []);
    return { ledger, save: () => writeAtomically(file, JSON.stringify([...ledger])) };
  }

  /** The host file that says what a volume holds. Its time is that of the volume's last use. */
  recordOf(volume: string): string {
    return path.join(this.client.context.stateFolder, 'volumes', `${volume}.json`);
  }

  async list(): Promise<VolumeInspectInfo[]> {
    return (await this.client.docker.listVolumes({ filters: this.client.filter() })).Volumes ?? [];
  }

  async create(options: VolumeCreateOptions & { Name: string }): Promise<VolumeInspectInfo> {
    const { docker } = this.client;
    await docker.createVolume(options);
    return docker.getVolume(options.Name).inspect();
  }

  /** Outputs with `export: false`. */
  async unexportedMounts(paths: string[]): Promise<MountSettings[]> {
    for (const output of paths)
      await this.#ensure(this.#outputName(output), 'output', output, { [NONCE_LABEL]: crypto.randomUUID() });
    const access = this.client.context.checkoutId && { ReadOnly: true };
    return paths.map((output) => ({ ...volumeMount(this.#outputName(output), containerPathOf(output)), ...access }));
  }

  /** The engine's name for a service's volume. A lasting sandbox has its own of each. */
  async named(name: string): Promise<string> {
    const { checkoutId, workspaceId } = this.client.context;
    if (!name || !checkoutId) return name;
    const own = objectName(name, `${workspaceId} volume`);
    await this.#ensure(own, 'volume', name, {});
    return own;
  }

  async stampOf(paths: string[]): Promise<string | undefined> {
    const found = await Promise.all(
      paths.map((output) => this.client.docker.getVolume(this.#outputName(output)).inspect().catch(ifMissing)),
    );
    return found.every(Boolean) ? found.map((volume) => volume?.Labels[NONCE_LABEL]).join() : undefined;
  }

  async remove({ tasks, unexportedPaths, named }: VolumeSelection): Promise<void> {
    const ofTasks = (await this.list())
      .filter(({ Labels }) => Labels[LABEL.kind] === 'files' && tasks.includes(Labels[LABEL.name] ?? ''))
      .map(({ Name }) => Name);
    for (const name of [...ofTasks, ...unexportedPaths.map((output) => this.#outputName(output)), ...named])
      await this.removeOne(name);
  }

  /** A container that is not in use gives way, whichever process keeps it. */
  async removeOne(name: string, record = this.recordOf(name)): Promise<void> {
    const { docker } = this.client;
    const remove = () => docker.getVolume(name).remove().catch(ifMissing);
    // A removal that is cut short must not leave a record that vouches for the rest.
    const aside = `${record}.old`;
    const hasRecord = await fs.promises.rename(record, aside).then(() => true, ignore);
    try {
      await remove().catch(async (error) => {
        if (statusOf(error) !== IN_USE) throw error;
        const users = await docker.listContainers({ all: true, filters: { ...this.client.filter(), volume: [name] } });
        if (!users.every(({ Names }) => Names.some((each) => each.endsWith(NOT_IN_USE)))) throw error;
        await Promise.all(users.map(({ Id }) => this.client.remove(Id)));
        await remove();
      });
    } catch (error) {
      if (hasRecord && statusOf(error) === IN_USE) fs.renameSync(aside, record);
      throw error;
    } finally {
      fs.rmSync(aside, { force: true });
    }
  }

  /** Returns whether it is gone. */
  removeUnlessUsed(name: string, record?: string): Promise<boolean> {
    return this.removeOne(name, record).then(
      () => true,
      (error) => (statusOf(error) === IN_USE ? false : Promise.reject(error)),
    );
  }

  /** Removes those that were to end with a run whose process died. */
  async sweep(): Promise<void> {
    for (const { Name, Labels } of await this.list()) if (isOrphan(Labels)) await this.removeUnlessUsed(Name);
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
      if (usedAt < oldest) await this.removeUnlessUsed(volume.Name, file);
    }
  }

  async #ensure(Name: string, kind: string, owner: string, more: Record<string, string>): Promise<void> {
    const { docker } = this.client;
    // Podman refuses to create a volume that exists.
    if (await docker.getVolume(Name).inspect().catch(ifMissing)) return;
    await docker.createVolume({ Name, Labels: { ...this.client.labels(kind, owner, 'up'), ...more } });
  }

  #outputName(output: string): string {
    return objectName(path.basename(output), checkoutOf(this.client.context) + output);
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
