import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../system/async';
import { raw } from '../../system/file-names';
import { lstatIfPresent, removeTree } from '../../system/files';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { stagingBeside } from '../../system/staging';
import type { FileEntry } from '../scan/snapshot';
import { linkTypesAmong } from './link-types';

/**
 * New files under names that no scan sees, beside where they are to go. A new folder is built whole and takes one
 * rename, and nobody else can have written to what is in it before that.
 */
export class Staged {
  /** What is to be renamed, with the name that it has until then. */
  readonly tops = new Map<FileEntry, string>();
  /** By path: where a folder is being built. */
  readonly #folders = new Map<string, string>();
  readonly #made: string[] = [];

  /** Makes the folders and links. Parents come before their children. `open` makes a folder ready to be written in. */
  async lay(entries: readonly FileEntry[], open: (folder: string) => void): Promise<void> {
    const inPlace = new Set<string>();
    const typeOf = process.platform === 'win32' ? linkTypesAmong(entries) : undefined;
    for (const entry of entries) {
      if (isOverdue()) await yieldToEventLoop();
      const parent = path.dirname(entry.path);
      if (!this.#folders.has(parent)) {
        open(parent);
        if (entry.kind === 'folder' && this.#takeInPlace(entry.path, !inPlace.has(parent))) {
          inPlace.add(entry.path);
          continue;
        }
        this.tops.set(entry, stagingBeside(entry.path));
      }
      if (entry.kind === 'file') continue;
      const place = this.placeOf(entry);
      // Neither call accepts a name that is taken, as it may be by a link that differs only in case.
      if (entry.kind === 'link') fs.symlinkSync(raw(entry.content), raw(place), typeOf?.(entry));
      else fs.mkdirSync(raw(place));
      if (entry.kind === 'folder') this.#folders.set(entry.path, place);
    }
  }

  placeOf(entry: FileEntry): string {
    const parent = path.dirname(entry.path);
    return this.tops.get(entry) ?? `${this.#folders.get(parent)}${entry.path.slice(parent.length)}`;
  }

  /** Removes what has not been renamed. */
  async discard(): Promise<void> {
    for (const place of this.tops.values()) await removeTree(place);
    for (const folder of this.#made) tryOrUndefined(() => fs.rmdirSync(raw(folder)));
  }

  /** The uppermost is made at once: beside it, outside the outputs, other tools would take its files for sources. */
  #takeInPlace(folder: string, isUppermost: boolean): boolean {
    const stats = lstatIfPresent(folder);
    if (stats || !isUppermost) return !!stats?.isDirectory();
    fs.mkdirSync(raw(folder), { recursive: true });
    this.#made.push(folder);
    return true;
  }
}
