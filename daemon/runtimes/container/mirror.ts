import path from 'node:path';
import { Writable } from 'node:stream';
import { formatSize, plural } from '../../../schema/units';
import type { Mount } from '../../analysis/keys/fields';
import { containerPathOf } from '../../analysis/paths';
import type { CollectedFile, CollectRequest, PlaceFiles } from '../../engine/runtime/places';
import type { Progress } from '../../engine/runtime/progress';
import type { Spec } from '../../engine/runtime/spec';
import { ignore } from '../../system/async';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { contains, hostPathOf, type Layout, outermost } from './layout';
import type { Listed } from './listing';
import { type Listing, listScript, parseListing } from './listing';
import { LiveCopy } from './live-copy';
import { type Destination, send } from './send';
import { extractor, modeInContainer, type Unpacked, unpack } from './tar';
import { inBatches, LONGEST_INLINE_SCRIPT, outputOf, runScript, type Tools } from './tools';
import { mountContents } from './uploads';

/** What each file in the container held when it had that stamp. It checks itself, so a stale one only costs a resend. */
export type Ledger = Map<string, [stamp: string, content: string]>;

interface MirrorOptions extends Destination {
  /** Whether the tools may give files to `owner`. If not, they run as that user. */
  isRoot: boolean;
  ledger: Ledger;
  /** Its work must be saved as it is: also a file that a program is still writing, or has made unreadable. */
  isSandbox?: boolean;
}

interface Extras extends Pick<Spec, 'itemsAt'> {
  /** Those that the engine cannot mount, and that lie in the roots. */
  mounts: Mount[];
  /** Mount points that are to belong to the owner. */
  ownedMounts?: string[];
  /** Mounts elsewhere, which were copied in before the start, if the tools can reach them. */
  outside?: { mounts: Mount[]; items: Map<string, FileEntry> };
}

export interface MirroredFiles extends PlaceFiles {
  /** Through other tools, if the first end when the program starts. */
  goLive(tools?: Tools): ReturnType<PlaceFiles['goLive']>;
}

/** Keeps a container's private volumes equal to a list of host files, sending only differences, and brings results back. */
export class Mirror {
  /** Valid for as long as nothing else has run in the container. */
  #listing: Listing | undefined;

  /** As the last sync left it, to tell what the task has written since. */
  #synced: Listing = new Map();

  constructor(readonly options: MirrorOptions) {}

  filesFor(layout: Layout, { mounts, itemsAt, ownedMounts = [], outside }: Extras): MirroredFiles {
    const { ledger, roots } = this.options;
    const isMounted = (containerPath: string) => layout.mounted.some((point) => contains(point, containerPath));
    let given = new Map<string, FileEntry>();
    return {
      isMounted: (hostPath) => isMounted(containerPathOf(hostPath)),
      collect: (request, progress) => this.#retry(() => this.#collect(layout, request, progress), progress),
      syncIn: async (items, progress) => {
        given = new Map([
          ...items.map((item): [string, FileEntry] => [containerPathOf(item.path), item]),
          ...(await mountContents(mounts, itemsAt)),
        ]);
        const wanted = new Map(given);
        for (const folder of layout.folders) if (!wanted.has(folder)) wanted.set(folder, plainFolder(folder));
        for (const target of wanted.keys()) if (isMounted(target) || !this.#isInRoots(target)) wanted.delete(target);
        for (const point of ownedMounts) wanted.set(point, plainFolder(point));
        await this.#retry(() => this.#syncIn(layout, this.#withParents(wanted), progress), progress);
      },
      goLive: (tools = this.options.tools) => {
        const held = new Map(outside?.items);
        // The ledger knows what was really packed, of a file that changed after its scan.
        for (const [target, item] of given) {
          const content = item.kind === 'folder' || !this.#isInRoots(target) ? item.content : ledger.get(target)?.[1];
          if (content !== undefined) held.set(target, content === item.content ? item : { ...item, content });
        }
        const more = outside?.mounts ?? [];
        const allRoots = more.length ? [...roots, '/'] : roots;
        const copy = new LiveCopy({ ...this.options, tools, roots: allRoots, mounted: layout.mounted, held });
        return { copy, mounts: [...mounts, ...more] };
      },
    };
  }

  /** For a volume that is known to be new. */
  assumeEmpty(): void {
    this.#listing = new Map();
  }

  /** Takes the listing that the next sync will need now, after `script` has made the container quiet. */
  async prepare(layout: Layout, script: string, signal: AbortSignal): Promise<void> {
    this.#listing = parseListing(await this.#text(`${script} && ${this.#listScript(layout)}`, signal));
  }

  /**
   * Forgets a tree that others are to look after, and returns what is in it, if a listing is prepared. An entry that
   * cannot stay as it is has a content that nothing equals.
   */
  handOver(root: string): FileEntry[] | undefined {
    const [{ ledger }, listing] = [this.options, this.#listing];
    const items: FileEntry[] = [];
    for (const [target, { kind, mode, size, stamp }] of listing ?? []) {
      if (!contains(root, target)) continue;
      const [knownStamp, known] = ledger.get(target) ?? [];
      const isSound = kind === 'folder' ? (mode & 0o700) === 0o700 : !!stamp && stamp === knownStamp;
      const content = isSound ? (known ?? '') : '\0';
      items.push({ path: hostPathOf(target), kind: kind === 'other' ? 'file' : kind, content, mode, size });
      listing?.delete(target);
      ledger.delete(target);
    }
    return listing && items;
  }

  /** Takes it on trust that these entries of the prepared listing hold what the items say. */
  vouchFor(items: readonly FileEntry[]): void {
    for (const { path: hostPath, kind, content } of items) {
      const target = containerPathOf(hostPath);
      const listed = this.#listing?.get(target);
      if (kind !== 'folder' && listed?.kind === kind) this.options.ledger.set(target, [listed.stamp, content]);
    }
  }

  async #syncIn(layout: Layout, wanted: Map<string, FileEntry>, { signal, activity }: Progress): Promise<void> {
    const { ledger, roots, owner, isRoot } = this.options;
    const known = this.#listing;
    this.#listing = undefined;
    const listing = known ?? parseListing(await this.#text(this.#listScript(layout), signal));

    this.#synced = listing;
    const strays = [...listing].filter(
      ([target, { kind }]) => wanted.get(target)?.kind !== kind && !roots.includes(target),
    );
    if (strays.length) await this.#text(removalScript(listing, strays), signal);

    const isInPlace = ([target, item]: [string, FileEntry]) => {
      const listed = listing.get(target);
      if (roots.includes(target) && !isRoot) return true;
      if (
        listed?.kind !== item.kind ||
        listed.mode !== modeInContainer(item) ||
        (isRoot && listed.uid !== owner.uid && item.kind !== 'link')
      )
        return false;
      const [stamp, content] = ledger.get(target) ?? [];
      return item.kind === 'folder' || (!!stamp && stamp === listed.stamp && content === item.content);
    };
    const missing = new Map([...wanted].filter((pair) => !isInPlace(pair)));
    for (const target of ledger.keys()) if (!wanted.has(target) || missing.has(target)) ledger.delete(target);
    if (!missing.size) return;

    const list = (sent: string[]) =>
      sent.join(' ').length < LONGEST_INLINE_SCRIPT / 2 ? listScript(sent, layout.mounted) : this.#listScript(layout);
    const { contents, printed } = await send(this.options, missing, list, { signal, activity });
    const after = parseListing(printed);
    for (const [target, content] of contents) {
      const listed = after.get(target);
      if (!listed && !layout.mounted.includes(target)) throw new Error(`${target} did not arrive in the container`);
      if (listed) listing.set(target, listed);
      if (listed && listed.kind !== 'folder') ledger.set(target, [listed.stamp, content]);
    }
  }

  async #collect(
    layout: Layout,
    { staging, paths, wants, hostContent }: CollectRequest,
    { signal, activity }: Progress,
  ): Promise<CollectedFile[]> {
    const { ledger, isSandbox } = this.options;
    const isListed = (target: string) =>
      this.#isInRoots(target) && !layout.mounted.some((point) => contains(point, target));
    const listing = parseListing(
      await this.#text(listScript(outermost(paths.map(containerPathOf)).filter(isListed), layout.mounted), signal),
    );
    const wanted = [...listing].filter(([target, { kind }]) => kind !== 'other' && wants(hostPathOf(target), kind));
    const changed = wanted.filter(([target, { kind, stamp }]) => {
      const [knownStamp, content] = ledger.get(target) ?? [];
      return kind !== 'folder' && !(stamp && stamp === knownStamp && content === hostContent(hostPathOf(target)));
    });

    let unpacked = new Map<string, Unpacked>();
    if (changed.length) {
      activity(
        `receiving ${plural(changed.length, 'file')} (${formatSize(changed.reduce((sum, [, { size }]) => sum + size, 0))})`,
      );
      const targets = changed.map(([target]) => target);
      const locked = changed.filter(([, { kind, mode }]) => isSandbox && kind === 'file' && !(mode & 0o400));
      const chmod = async (how: string) => {
        const commands = inBatches(
          `chmod ${how}`,
          locked.map(([target]) => target),
        );
        if (locked.length) await this.#text(commands.join('\n'), signal);
      };
      await chmod('u+r');
      unpacked = await this.#download(targets, staging, signal).finally(() => chmod('u-r'));
    }
    for (const [target, { kind, size, stamp }] of changed) {
      const arrived = unpacked.get(target);
      if (!arrived || (kind === 'file' && (isSandbox ? !arrived.staged : arrived.size !== size)))
        throw new Error(`${target} did not arrive whole from the container`);
      ledger.set(target, [stamp, arrived.content]);
    }
    const isWritten = (now: Listed, before: Listed | undefined) =>
      !before || before.modifiedAt !== now.modifiedAt || (!!before.stamp && !!now.stamp && before.stamp !== now.stamp);
    return wanted.map(([target, { kind, mode, size }]) => ({
      isWritten: kind !== 'folder' && isWritten(listing.get(target) as Listed, this.#synced.get(target)),
      path: hostPathOf(target),
      kind: kind as FileEntry['kind'],
      mode,
      size,
      content: kind === 'folder' ? '' : (ledger.get(target)?.[1] ?? ''),
      staged: unpacked.get(target)?.staged,
    }));
  }

  async #download(targets: string[], staging: string, signal: AbortSignal): Promise<Map<string, Unpacked>> {
    const archive = extractor();
    const unpacking = unpack(archive, staging);
    // Several archives may follow each other; the reader skips the padding between them.
    const output = new Writable({
      write: (chunk, _, done) => (archive.write(chunk) ? done() : archive.once('drain', () => done())),
    }).on('error', ignore);
    unpacking.catch((error) => output.destroy(error));
    try {
      await runScript(this.options.tools, inBatches('tar -cf -', targets).join(' &&\n'), { output, signal });
      archive.end(undefined);
    } catch (error) {
      archive.destroy(error as Error);
    }
    return unpacking;
  }

  #listScript({ mounted }: Layout): string {
    return listScript(this.options.roots, mounted);
  }

  #isInRoots(target: string): boolean {
    return this.options.roots.some((root) => contains(root, target));
  }

  /** A link that has files behind it becomes a folder, so that unpacking never writes through one. */
  #withParents(wanted: Map<string, FileEntry>): Map<string, FileEntry> {
    for (const target of wanted.keys()) {
      const parent = path.posix.dirname(target);
      if (this.#isInRoots(parent) && wanted.get(parent)?.kind !== 'folder') wanted.set(parent, plainFolder(parent));
    }
    return wanted;
  }

  #retry<T>(action: () => Promise<T>, { signal }: Progress): Promise<T> {
    return this.options.tools.retry?.(action, signal) ?? action();
  }

  #text(script: string, signal: AbortSignal): Promise<string> {
    return outputOf(this.options.tools, script, signal);
  }
}

function plainFolder(containerPath: string): FileEntry {
  return { path: hostPathOf(containerPath), kind: 'folder', content: '', mode: 0o755, size: 0 };
}

/** One by one and never recursively, so that nothing that is mounted can be reached. */
function removalScript(listing: Listing, strays: [string, { kind: string }][]): string {
  const locked = [...listing]
    .filter(([, { kind, mode }]) => kind === 'folder' && (mode & 0o700) !== 0o700)
    .map(([target]) => target);
  const folders = strays.filter(([, { kind }]) => kind === 'folder').map(([target]) => target);
  const others = strays.filter(([, { kind }]) => kind !== 'folder').map(([target]) => target);
  return [
    ...inBatches('chmod u+rwx', locked),
    ...inBatches('rm -f', others),
    ...inBatches('rmdir', folders.sort().reverse()),
  ].join(' &&\n');
}
