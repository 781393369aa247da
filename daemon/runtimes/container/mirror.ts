import fs from 'node:fs';
import path from 'node:path';
import { Readable, Writable } from 'node:stream';
import { formatSize, plural } from '../../../schema/units';
import { containerPathOf } from '../../analysis/paths';
import type { CollectedFile, CollectRequest, PlaceFiles } from '../../engine/runtime/places';
import type { Progress } from '../../engine/runtime/progress';
import { ignore } from '../../system/async';
import { decodePath } from '../../system/file-names';
import { quoteForShell } from '../../system/quote';
import { newStagingPath } from '../../system/staging';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { contains, hostPathOf, type Layout, outermost } from './layout';
import type { Listed } from './listing';
import { type Listing, listScript, parseListing } from './listing';
import { withStandIns } from './stand-ins';
import { extractor, modeInContainer, type Unpacked, type UserIds, unpack, writeTar } from './tar';

const PATHS_PER_COMMAND = 200;
/** Longer scripts go through standard input, because Kubernetes puts a command into a URL. */
const LONGEST_INLINE_SCRIPT = 4000;

/** The length is given, because not every engine can signal the end of the input. */
export interface Input {
  data: Readable;
  bytes: number;
}

/** A shell with `find`, `stat`, `tar` and their kin that sees the container's volumes. */
export interface Tools {
  /** What stands for the container's `/` there. */
  prefix: string;
  /** Rejects unless the script exits with 0 and all its output has been written. It never ends `output`. */
  run(script: string, io: { input?: Input; output: Writable; signal: AbortSignal }): Promise<void>;
  /** Repeats an action, which must be safe to repeat, if its connection is cut. */
  retry?<T>(action: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

/** What each file in the container held when it had that stamp. It checks itself, so a stale one only costs a resend. */
export type Ledger = Map<string, [stamp: string, content: string]>;

interface MirrorOptions {
  tools: Tools;
  /** The mount points of the private volumes. */
  roots: string[];
  owner: UserIds;
  /** Whether the tools may give files to `owner`. If not, they run as that user. */
  isRoot: boolean;
  ledger: Ledger;
  stateFolder: string;
}

/** Keeps a container's private volumes equal to a list of host files, sending only differences, and brings results back. */
export class Mirror {
  /** Valid for as long as nothing else has run in the container. */
  #listing: Listing | undefined;

  /** As the last sync left it, to tell what the task has written since. */
  #synced: Listing = new Map();

  constructor(readonly options: MirrorOptions) {}

  /** `extras` are mounts that the engine cannot mount, by container path. */
  filesFor(layout: Layout, extras: () => Promise<Map<string, FileEntry>>, ownedMounts: string[] = []): PlaceFiles {
    const isMounted = (containerPath: string) => layout.mounted.some((point) => contains(point, containerPath));
    return {
      isMounted: (hostPath) => isMounted(containerPathOf(hostPath)),
      collect: (request, progress) => this.#retry(() => this.#collect(layout, request, progress), progress),
      syncIn: async (items, progress) => {
        const wanted = new Map([
          ...items.map((item): [string, FileEntry] => [containerPathOf(item.path), item]),
          ...(await extras()),
        ]);
        for (const folder of layout.folders) if (!wanted.has(folder)) wanted.set(folder, plainFolder(folder));
        for (const target of wanted.keys()) if (isMounted(target) || !this.#isInRoots(target)) wanted.delete(target);
        for (const point of ownedMounts) wanted.set(point, plainFolder(point));
        await this.#retry(() => this.#syncIn(layout, this.#withParents(wanted), progress), progress);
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

    const tarFile = newStagingPath(this.options.stateFolder);
    try {
      const { packed, standIns, placing } = withStandIns(missing, roots);
      const contents = await writeTar(tarFile, packed, owner);
      for (const [standIn, target] of standIns) {
        const [item, content] = [missing.get(target), contents.get(standIn)];
        contents.delete(standIn);
        if (content !== undefined) contents.set(target, item?.kind === 'link' ? item.content : content);
      }
      const { size } = fs.statSync(tarFile);
      activity(
        `sending ${plural([...missing.values()].filter(({ kind }) => kind !== 'folder').length, 'file')} (${formatSize(size)})`,
      );
      const sent = [...contents.keys()];
      const list =
        sent.join(' ').length < LONGEST_INLINE_SCRIPT / 2 ? listScript(sent, layout.mounted) : this.#listScript(layout);
      const input = { data: fs.createReadStream(tarFile), bytes: size };
      if (placing.length) await this.#text('umask 0; tar -xf -', signal, input);
      const after = parseListing(
        await (placing.length
          ? this.#text([...placing, list].join(' &&\n'), signal)
          : this.#text(`umask 0; tar -xf - && ${list}`, signal, input)),
      );
      for (const [target, content] of contents) {
        const listed = after.get(target);
        if (!listed && !layout.mounted.includes(target)) throw new Error(`${target} did not arrive in the container`);
        if (listed) listing.set(target, listed);
        if (listed && listed.kind !== 'folder') ledger.set(target, [listed.stamp, content]);
      }
    } finally {
      fs.rmSync(tarFile, { force: true });
    }
  }

  async #collect(
    layout: Layout,
    { staging, paths, wants, hostContent }: CollectRequest,
    { signal, activity }: Progress,
  ): Promise<CollectedFile[]> {
    const { ledger } = this.options;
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
      unpacked = await this.#download(
        changed.map(([target]) => target),
        staging,
        signal,
      );
    }
    for (const [target, { kind, size, stamp }] of changed) {
      const arrived = unpacked.get(target);
      if (!arrived || (kind === 'file' && arrived.size !== size))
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
      await this.#run(inBatches('tar -cf -', targets).join(' &&\n'), { output, signal });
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

  async #text(script: string, signal: AbortSignal, input?: Input): Promise<string> {
    const chunks: Buffer[] = [];
    const output = new Writable({ write: (chunk, _, done) => void (chunks.push(chunk) && done()) });
    await this.#run(script, { input, output, signal });
    return decodePath(Buffer.concat(chunks));
  }

  #run(script: string, io: Parameters<Tools['run']>[1]): Promise<void> {
    const { tools } = this.options;
    const enter = `cd ${tools.prefix}/ || exit; export LC_ALL=C`;
    if (io.input || script.length <= LONGEST_INLINE_SCRIPT) return tools.run(`${enter}; ${script}`, io);
    const bytes = Buffer.from(script);
    return tools.run(`${enter}; sh`, { ...io, input: inputOf(bytes) });
  }
}

export function inputOf(bytes: Buffer): Input {
  return { data: Readable.from([bytes]), bytes: bytes.length };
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

function inBatches(command: string, targets: string[]): string[] {
  const commands: string[] = [];
  for (let start = 0; start < targets.length; start += PATHS_PER_COMMAND) {
    commands.push(
      [command, ...targets.slice(start, start + PATHS_PER_COMMAND).map((target) => quoteForShell(`.${target}`))].join(
        ' ',
      ),
    );
  }
  return commands;
}
