import fs from 'node:fs';
import path from 'node:path';
import type { BuiltImage } from '../../schema/built-image';
import { lstatIfPresent, readLargeJson, writeAtomically } from '../system/files';
import { shortHash } from '../system/hash';
import { jsonPieces } from '../system/json';
import type { StoredLog, StoredTests } from './entry';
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
  /** Of all that the outputs held. While it is the same, the two fields below need no check. */
  outputsDigest: string;
  /**
   * Signatures of the result, by relative path. Without a `lineage`, of all that the outputs held. Absent if they are so
   * many that they were left on disk, and the state has been replaced since.
   */
  outputs?: Record<string, string>;
  /** What the task found in its outputs and left alone. If one of them goes, the task may have to make it. */
  found?: string[];
  /** Names the outputs since they were last built from nothing. Absent in a state from before format 2 of entries. */
  lineage?: string;
  /** Only without a `lineage`: those of `outputs` that the task did not write. */
  foreign?: Record<string, string>;
  /** Keys whose last run here did not succeed, whatever a cache holds for them. */
  failed?: string[];
  /** Why results were not stored or shared, as the user was last told. */
  told?: string;
  log?: StoredLog;
  /** How long the task ran to make the result, here or elsewhere. */
  tookMs?: number;
  tests?: StoredTests;
  /** One of the outputs holds a secret. */
  holdsSecret?: true;
  /** Identifies the volumes of its `export: false` outputs, and the execution that filled them. */
  kept?: { stamp: string; execution: string };
  image?: BuiltImage;
}

/** Above this size, a value's bulk is left on disk. */
const MOST_KEPT_BYTES = 8 * 2 ** 20;

interface Slot<T> {
  file: string;
  stamp?: string;
  value?: T;
}

/** JSON files by name. They are kept in memory, and read again when another process has written one. */
export class StateFiles<T> {
  readonly #known = new Map<string, Slot<T>>();

  constructor(
    readonly folder: string,
    /** A member that may be very large, and is seldom needed. */
    readonly bulk?: keyof T,
  ) {}

  get(name: string): T | undefined {
    const known = this.#slot(name);
    const stats = lstatIfPresent(known.file);
    if (stampOf(stats) !== known.stamp) this.#keep(known, stats, stats && readValue(known.file));
    return known.value;
  }

  set(name: string, value: T): void {
    const known = this.#slot(name);
    writeAtomically(known.file, jsonPieces({ version: FORMAT, name, value }));
    this.#keep(known, lstatIfPresent(known.file), value);
  }

  /** On a full disk, the value holds for this process alone, until another writes the file. */
  setOrRemember(name: string, value: T): void {
    try {
      this.set(name, value);
    } catch {
      const known = this.#slot(name);
      Object.assign(known, { stamp: stampOf(lstatIfPresent(known.file)), value });
    }
  }

  fileOf(name: string): string {
    return this.#slot(name).file;
  }

  delete(name: string): void {
    fs.rmSync(this.#slot(name).file, { force: true });
  }

  #keep(known: Slot<T>, stats: fs.Stats | undefined, value: T | undefined): void {
    known.stamp = stampOf(stats);
    const isLarge = (stats?.size ?? 0) > MOST_KEPT_BYTES;
    known.value = value && this.bulk && isLarge ? withMemberOnDisk(value, this.bulk, known) : value;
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

function readValue<T>(file: string): T | undefined {
  const stored = readLargeJson<{ version: number; value: T }>(file);
  return stored?.version === FORMAT ? stored.value : undefined;
}

/** A copy whose member is read again once its memory has been taken back, or is undefined if the file has changed. */
function withMemberOnDisk<T>(value: T, member: keyof T, { file, stamp }: Slot<T>): T {
  const weakly = (bulk: unknown) => (bulk ? new WeakRef(bulk) : undefined);
  let held = weakly(value[member]);
  const get = () => {
    const kept = held?.deref();
    if (kept) return kept;
    const read = readValue<T>(file)?.[member];
    held = stampOf(lstatIfPresent(file)) === stamp ? weakly(read) : undefined;
    return held?.deref();
  };
  return Object.defineProperty({ ...value, [member]: undefined }, member, { get });
}

function stampOf(stats: fs.Stats | undefined): string | undefined {
  return stats && `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
}

/** Names the state that says which execution last wrote an `export: false` path. It is stored, so it cannot change. */
export function unexportedStateName(path: string): string {
  return `\0kept ${path}`;
}

export const NO_RESULT: TaskState = { outputs: {}, outputsDigest: '' };
