import { randomUUID } from 'node:crypto';
import path from 'node:path';
import type { MountSettings, VolumeInspectInfo } from 'dockerode';
import { objectName } from '../../container/labels';
import { outputOf, type Tools, wordFor } from '../../container/tools';
import { ifMissing } from '../client/errors';
import { LAYERS_LABEL, LEDGER_LABEL, type Volumes, volumeMount } from '../volumes';

/** Where a container has the parts of its overlay, read-only. That also keeps the engine from pruning them. */
const PARTS = '/.swage';
/** The name of the volume that the task has where it shares nothing. */
const TASK_LABEL = 'swage.dev/task-volume';
const INTACT = 'intact';

/** A tree on the engine. */
export interface Stack {
  /** Its container path, at which each layer has it. */
  target: string;
  /** The uppermost first. */
  layers: VolumeInspectInfo[];
}

export interface OverlaySpec {
  taskName: string;
  /** Without it, the overlay ends with its place. */
  placeId?: string;
  root: string;
  stacks: Stack[];
}

/**
 * A task's private volume, laid over shared trees. It covers the whole root, so that a tree is a folder like any other,
 * which can be removed, renamed or linked to.
 */
export class Overlay {
  private constructor(
    readonly volumes: Volumes,
    readonly spec: OverlaySpec,
    /** Of the volume that takes what is written. */
    readonly name: string,
    readonly isNew: boolean,
  ) {}

  /** Also removes the volumes that the task had for other trees. */
  static async open(volumes: Volumes, spec: OverlaySpec): Promise<Overlay> {
    const { taskName, placeId, root } = spec;
    const layers = spec.stacks.flatMap((stack) => stack.layers);
    const layerNames = layers.map(({ Name }) => Name);
    const plain = placeId && volumes.nameForTask(placeId, taskName);
    const name = objectName(taskName, plain ? JSON.stringify([plain, root, layerNames]) : randomUUID());
    const existing = new Map((await volumes.list()).map((volume) => [volume.Name, volume]));
    // The engine would make an empty volume in its place. A lasting sandbox does not list its checkout's.
    for (const layer of layerNames.filter((each) => !existing.has(each)))
      if (!(await volumes.client.docker.getVolume(layer).inspect().catch(ifMissing)))
        throw new Error('a shared copy has been removed');
    const overlay = new Overlay(volumes, spec, name, !existing.has(name));
    for (const { Name, Labels } of plain ? existing.values() : [])
      if ((Name === plain || Labels[TASK_LABEL] === plain) && !overlay.#names.includes(Name))
        await volumes.removeUnlessUsed(Name);

    const Labels = {
      ...volumes.client.labels('files', taskName, plain ? 'up' : 'run'),
      ...(plain && { [TASK_LABEL]: plain, [LEDGER_LABEL]: volumes.recordOf(name), [LAYERS_LABEL]: layerNames.join() }),
    };
    const [merged, upper, work] = overlay.#names;
    const ensure = (Name: string, more = {}) => existing.get(Name) ?? volumes.create({ Name, Labels, ...more });
    try {
      const [{ Mountpoint: upperdir }, { Mountpoint: workdir }] = await Promise.all([ensure(upper), ensure(work)]);
      const lowerdir = layers.map(({ Mountpoint }) => escaped(path.posix.join(Mountpoint, root))).join(':');
      // Without redirects, a folder of a tree could not be renamed.
      const o = `lowerdir=${lowerdir},upperdir=${escaped(upperdir)},workdir=${escaped(workdir)},index=off,redirect_dir=on`;
      await ensure(merged, { Driver: 'local', DriverOpts: { type: 'overlay', device: 'overlay', o } });
    } catch (error) {
      await overlay.remove();
      throw error;
    }
    return overlay;
  }

  mountsAt(target: string): MountSettings[] {
    const [merged, ...own] = this.#names;
    const parts = [...own, ...this.#layerNames].map((name) => ({ ...volumeMount(name, partAt(name)), ReadOnly: true }));
    return [volumeMount(merged, target), ...parts];
  }

  /**
   * Removes what an earlier run has put beside a tree's entries, as tools do with their scratch folders. False if it did
   * more to a tree than that. Only what was written is looked at, and never the tree.
   */
  async reset(tools: Tools, signal: AbortSignal): Promise<boolean> {
    const { root, stacks } = this.spec;
    const scripts = stacks.map(({ target, layers }) => {
      const lowers = layers.map(({ Name }) => wordFor(partAt(Name) + target));
      const written = wordFor(partAt(this.name) + target.slice(root.length));
      const above: string[] = [];
      for (let step = target; step.length > root.length; step = path.posix.dirname(step)) above.push(wordFor(step));
      // A folder that was put in the tree's place has another inode.
      return `for p in ${above.join(' ')}; do [ -d "$p" ] && [ ! -L "$p" ] || exit 0; done
set -- $(stat -c %i:%f:%u:%g ${wordFor(target)} ${lowers[0]}); [ $# = 2 ] && [ "$1" = "$2" ] || exit 0
w=${written}; for p in "$w"/* "$w"/.[!.]* "$w"/..?*; do
  has "$p" || continue
  for lower in ${lowers.join(' ')}; do ! has "$lower/\${p##*/}" || exit 0; done
  rm -rf ${wordFor(target)}/"\${p##*/}" || exit 0
done`;
    });
    const script = ['has() { [ -e "$1" ] || [ -L "$1" ]; }', ...scripts, `printf ${INTACT}`].join('\n');
    return (await outputOf(tools, script, signal)) === INTACT;
  }

  /** False if a container that is in use has it. */
  async remove(): Promise<boolean> {
    for (const name of this.#names) if (!(await this.volumes.removeUnlessUsed(name))) return false;
    return true;
  }

  get #names(): [merged: string, upper: string, work: string] {
    return [`${this.name}-merged`, this.name, `${this.name}-work`];
  }

  get #layerNames(): string[] {
    return this.spec.stacks.flatMap(({ layers }) => layers.map(({ Name }) => Name));
  }
}

function partAt(volume: string): string {
  return `${PARTS}/${volume}`;
}

function escaped(folder: string): string {
  return folder.replace(/[\\,:]/g, '\\$&');
}
