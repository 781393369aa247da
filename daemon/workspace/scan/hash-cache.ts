import { readLargeJson, writeAtomically } from '../../system/files';
import { jsonPieces } from '../../system/json';
import type { ScannedEntry } from './snapshot';

const FORMAT = 1;
/** Past this many, the oldest are dropped on saving, and are hashed again if needed. */
const MOST_SAVED = 500_000;

type Row = [path: string, hash: string, mode: number, size: number, mtimeMs: number, ctimeMs: number, ino: number];

function rowOf({ path, content, mode, size, mtimeMs, ctimeMs, ino }: ScannedEntry): Row {
  return [path, content, mode, size, mtimeMs, ctimeMs, ino];
}

/** Each path's last hash and stamp, kept between processes. Losing it costs time only. */
export class HashCache {
  #entries: Map<string, ScannedEntry> | undefined;
  #isDirty = false;

  constructor(readonly file: string) {}

  get(path: string): ScannedEntry | undefined {
    return this.#loaded().get(path);
  }

  set(entry: ScannedEntry): void {
    this.#loaded().set(entry.path, entry);
    this.#isDirty = true;
  }

  delete(path: string): void {
    this.#loaded().delete(path);
  }

  save(): void {
    if (!this.#isDirty) return;
    const rows = [...this.#loaded().values()]
      .filter((entry) => entry.kind === 'file' && entry.isSettled)
      .slice(-MOST_SAVED)
      .map(rowOf);
    writeAtomically(this.file, jsonPieces({ version: FORMAT, rows }));
    this.#isDirty = false;
  }

  #loaded(): Map<string, ScannedEntry> {
    if (!this.#entries) {
      this.#entries = new Map();
      const saved = readLargeJson<{ version: number; rows: Row[] }>(this.file);
      const rows = saved?.version === FORMAT && Array.isArray(saved.rows) ? saved.rows.filter(Array.isArray) : [];
      for (const [path, content, mode, size, mtimeMs, ctimeMs, ino] of rows) {
        this.#entries.set(path, { path, kind: 'file', content, mode, size, mtimeMs, ctimeMs, ino, isSettled: true });
      }
    }
    return this.#entries;
  }
}
