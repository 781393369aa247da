import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../../schema/errors';
import { plural } from '../../../schema/units';
import { isWithin } from '../../analysis/paths';
import { raw } from '../../system/file-names';
import { listIfPresent, lstatIfPresent, removeTree, treeBytes } from '../../system/files';
import type { WholeFolder } from './whole-folders';

const LEAST_STAY_MS = 24 * 3600_000;

/** One folder of the trash: what a single restore, copy-back or clean moved out of its way. */
export class TrashBag {
  #folder: string | undefined;
  #count = 0;

  constructor(readonly options: { trash: string; workspace: string }) {}

  /** A sentence for the summary, if anything was moved. */
  get note(): string | undefined {
    return this.#count
      ? `moved ${plural(this.#count, 'file')} that may be your own work to ${this.#folder}`
      : undefined;
  }

  /** `from` is where its content is, if that is a copy. */
  async take(file: string, from = file): Promise<void> {
    await moveFile(from, this.#placeFor(file));
    this.#count++;
  }

  /** In one rename. Returns false where that cannot be done, as between two file systems. */
  takeWhole({ path: folder, files }: WholeFolder): boolean {
    try {
      fs.renameSync(raw(folder), raw(this.#placeFor(folder)));
    } catch {
      return false;
    }
    this.#count += files;
    return true;
  }

  #placeFor(file: string): string {
    const { trash, workspace } = this.options;
    this.#folder ??= path.join(trash, `${new Date().toISOString().replace(/[:.]/g, '-')}-${randomUUID().slice(0, 4)}`);
    const target = path.join(
      this.#folder,
      path.relative(isWithin(workspace, file) ? workspace : path.parse(file).root, file),
    );
    fs.mkdirSync(raw(path.dirname(target)), { recursive: true, mode: 0o700 });
    // A restore that is tried again may meet a second edit of one file.
    return lstatIfPresent(target) ? `${target}.${this.#count}` : target;
  }
}

export async function moveFile(from: string, to: string): Promise<void> {
  try {
    fs.renameSync(raw(from), raw(to));
  } catch (error) {
    if (codeOf(error) !== 'EXDEV') throw error;
    // `cp` takes no names that are not UTF-8.
    if (lstatIfPresent(from)?.isFile()) await fs.promises.copyFile(raw(from), raw(to));
    else await fs.promises.cp(from, to, { verbatimSymlinks: true, recursive: true });
    await removeTree(from);
  }
}

/** Removes the oldest folders past the limit, but none that a summary has named within a day. */
export async function pruneTrash(trash: string, limitBytes: number): Promise<void> {
  let bytes = 0;
  for (const name of listIfPresent(trash).sort().reverse()) {
    const folder = path.join(trash, name);
    bytes += await treeBytes(folder);
    if (bytes > limitBytes && Date.now() - (lstatIfPresent(folder)?.mtimeMs ?? 0) > LEAST_STAY_MS)
      await removeTree(folder);
  }
}
