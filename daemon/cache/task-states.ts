import fs from 'node:fs';
import path from 'node:path';
import type { BuiltImage } from '../../schema/built-image';
import { lstatIfPresent, readJson, writeAtomically } from '../system/files';
import { shortHash } from '../system/hash';
import type { Inputs } from './reasons';

const FORMAT = 1;

/** What a task last did in this checkout. */
export interface TaskState {
  /** The key that its outputs were made for. Absent if that result may not be used again. */
  key?: string;
  /** Why there is no key. */
  caveat?: string;
  /** Of the last success, to explain a later miss. */
  inputs?: Inputs;
  outputsDigest: string;
  /** Signatures by relative path: what Swage wrote, and so may replace. */
  outputs: Record<string, string>;
  /** Those of the outputs that were there before and that the task left alone, so Swage did not write them after all. */
  foreign?: Record<string, string>;
  /** One of the outputs holds a secret. */
  holdsSecret?: true;
  /** Identifies the volumes of its `export: false` outputs, and the execution that filled them. */
  kept?: { stamp: string; execution: string };
  image?: BuiltImage;
}

/** Small JSON files by name. They are kept in memory, and read again when another process has written one. */
export class StateFiles<T> {
  readonly #known = new Map<string, { file: string; stamp?: string; value?: T }>();

  constructor(readonly folder: string) {}

  get(name: string): T | undefined {
    const known = this.#slot(name);
    const stamp = stampOf(known.file);
    if (stamp !== known.stamp) {
      const stored = stamp ? readJson<{ version: number; value: T }>(known.file) : undefined;
      Object.assign(known, { stamp, value: stored?.version === FORMAT ? stored.value : undefined });
    }
    return known.value;
  }

  set(name: string, value: T): void {
    const known = this.#slot(name);
    writeAtomically(known.file, JSON.stringify({ version: FORMAT, name, value }));
    Object.assign(known, { stamp: stampOf(known.file), value });
  }

  delete(name: string): void {
    fs.rmSync(this.#slot(name).file, { force: true });
  }

  #slot(name: string) {
    let known = this.#known.get(name);
    if (!known) {
      known = { file: path.join(this.folder, `${shortHash(name, 24)}.json`) };
      this.#known.set(name, known);
    }
    return known;
  }
}

function stampOf(file: string): string | undefined {
  const stats = lstatIfPresent(file);
  return stats && `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
}

/** Names the state that says which execution last wrote an `export: false` path. It is stored, so it cannot change. */
export function unexportedStateName(path: string): string {
  return `\0kept ${path}`;
}
