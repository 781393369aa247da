import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../../schema/errors';
import { plural } from '../../../schema/units';
import { isWithin } from '../../analysis/paths';
import { listIfPresent, removeTree, treeBytes } from '../../system/files';

/** One folder of the trash: what a single restore, copy-back or clean moved out of its way. */
export class TrashBag {
  #folder: string | undefined;
  #count = 0;

  constructor(readonly options: { trash: string; workspace: string }) {}

  /** A sentence for the summary, if anything was moved. */
  get note(): string | undefined {
    return this.#folder && `moved ${plural(this.#count, 'file')} that Swage had not written to ${this.#folder}`;
  }

  async take(file: string): Promise<void> {
    const { trash, workspace } = this.options;
    this.#folder ??= path.join(trash, `${new Date().toISOString().replace(/[:.]/g, '-')}-${randomUUID().slice(0, 4)}`);
    const target = path.join(
      this.#folder,
      path.relative(isWithin(workspace, file) ? workspace : path.parse(file).root, file),
    );
    fs.mkdirSync(path.dirname(target), { recursive: true, mode: 0o700 });
    await moveFile(file, target);
    this.#count++;
  }
}

export async function moveFile(from: string, to: string): Promise<void> {
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if (codeOf(error) !== 'EXDEV') throw error;
    await fs.promises.cp(from, to, { verbatimSymlinks: true });
    fs.rmSync(from);
  }
}

/** Removes the oldest folders past the limit. The newest always stays, since a summary has just named it. */
export async function pruneTrash(trash: string, limitBytes: number): Promise<void> {
  let bytes = 0;
  for (const [index, name] of listIfPresent(trash).sort().reverse().entries()) {
    bytes += await treeBytes(path.join(trash, name));
    if (index > 0 && bytes > limitBytes) await removeTree(path.join(trash, name));
  }
}
