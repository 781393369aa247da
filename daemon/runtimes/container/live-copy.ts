import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type { Copy, CopyChanges } from '../../engine/runtime/copies';
import { hasRawBytes } from '../../system/file-names';
import { newStagingPath } from '../../system/staging';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { contains } from './layout';
import { type Placing, scriptsFor } from './live-scripts';
import { type UserIds, writeTar } from './tar';
import { LONGEST_INLINE_SCRIPT, outputOf, type Tools } from './tools';

const { posix } = path;
const UNPACK = '(umask 0; tar -xmf -) || exit';

export interface LiveCopyOptions {
  tools: Tools;
  /** The folders that may be written to. */
  roots: string[];
  /** Hidden by something else, and never touched. */
  mounted: string[];
  owner: UserIds;
  /** Whether the tools may give files to `owner`. If not, they run as that user. */
  isRoot: boolean;
  stateFolder: string;
  /** Without it, the container has what its image had, and a file that is equal already is left alone. */
  held?: Map<string, FileEntry>;
}

/** Changes single files under a running program. Each is unpacked beside its place, and then renamed into it. */
export class LiveCopy implements Copy {
  readonly held: Copy['held'];
  #isKnown: boolean;
  /** Begins the names of its unpacked files. */
  readonly #mark = `.swage-${randomUUID().slice(0, 8)}`;
  /** The folders in which a transfer that failed may have left some. */
  readonly #littered = new Set<string>();

  constructor(readonly options: LiveCopyOptions) {
    this.held = options.held ?? new Map();
    this.#isKnown = options.held !== undefined;
  }

  async apply(changes: CopyChanges, signal: AbortSignal): Promise<string[]> {
    const { tools, owner, isRoot, stateFolder } = this.options;
    const id = randomUUID().slice(0, 8);
    const wanted = [...changes.put]
      .filter(([target, { kind }]) => this.#rootOf(target, kind))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([target, item], index): Placing => {
        const staged = posix.join(nearestPlainFolder(target), `${this.#mark}-${id}-${index}.tmp`);
        return { target, item, staged, root: this.#rootOf(target, item.kind) ?? '' };
      });
    const files = wanted.filter(({ item }) => item.kind === 'file');
    const tarFile = newStagingPath(stateFolder);
    try {
      const contents = await writeTar(tarFile, new Map(files.map(({ staged, item }) => [staged, item])), owner);
      const outdated = new Set(files.filter(({ staged, item }) => contents.get(staged) !== item.content));
      const placings = wanted.filter((each) => !outdated.has(each));
      const removals = this.#removalsOf(changes);
      if (!wanted.length && !removals.length) return [];
      const { before, after } = scriptsFor({
        id,
        placings,
        removals,
        litter: [...this.#littered].map((folder) => posix.join(folder, this.#mark)),
        unwanted: [...outdated].map(({ staged }) => staged),
        owner: isRoot ? owner : undefined,
        sparesEqual: !this.#isKnown,
      });
      for (const { staged } of wanted) this.#littered.add(posix.dirname(staged));
      const input = () => ({ data: fs.createReadStream(tarFile), bytes: fs.statSync(tarFile).size });
      if (!contents.size) await outputOf(tools, `${before}\n${after}`, signal);
      else if (before.length + after.length < LONGEST_INLINE_SCRIPT)
        await outputOf(tools, `${before}\n${UNPACK}\n${after}`, signal, input());
      else {
        await outputOf(tools, before, signal);
        await outputOf(tools, UNPACK, signal, input());
        await outputOf(tools, after, signal);
      }
      this.#littered.clear();
      this.#isKnown = true;
      return [...outdated].map(({ target }) => target);
    } finally {
      fs.rmSync(tarFile, { force: true });
    }
  }

  /** What lies below a new file or link has gone with its folder, and must not be looked for through the link. */
  #removalsOf({ put, remove }: CopyChanges): { target: string; root: string }[] {
    const isReplaced = (target: string): boolean =>
      target !== '/' && ((put.get(target)?.kind ?? 'folder') !== 'folder' || isReplaced(posix.dirname(target)));
    return remove.flatMap((target) => {
      const root = this.#rootOf(target, 'file');
      return root && !isReplaced(target) ? { target, root } : [];
    });
  }

  /** Undefined for a path that is not to be touched. Only a folder may be a root, or stand above a mount. */
  #rootOf(target: string, kind: FileEntry['kind']): string | undefined {
    const { roots, mounted } = this.options;
    if (mounted.some((point) => contains(point, target) || (kind !== 'folder' && contains(target, point))))
      return undefined;
    return roots.find((root) => contains(root, target) && (kind === 'folder' || root !== target));
  }
}

/** The tar library writes names as UTF-8. */
function nearestPlainFolder(target: string): string {
  const folder = posix.dirname(target);
  return hasRawBytes(folder) ? nearestPlainFolder(folder) : folder;
}
