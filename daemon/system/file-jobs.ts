// What is done to each of many files, on whichever thread. Inputs and results must be fit for a message.

import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../schema/errors';
import { tryOrUndefined } from './async';
import { type Content, copyChecked, readChecked, writeNew } from './checked-files';
import { raw } from './file-names';
import { isAbsent, lstatIfPresent, removeFile, temporaryBeside } from './files';
import { sha256 } from './hash';
import { advance, type Count } from './meter';
import { isOverdue, yieldToEventLoop } from './pace';
import { Search } from './search';
import { type Stamp, sameStamp } from './stamps';

const BLOB_MODE = 0o600;

interface Blob extends Content {
  blob: string;
}

/** What a blob has added to the disk. */
export interface Added {
  isNew: boolean;
  hasNewFolder: boolean;
}

const jobs = {
  /** Gives the copy's stamp, or nothing if the blob is missing or damaged. */
  async copyBlob(input: Blob & { to: string; mode: number }, count: Count): Promise<Stamp | undefined> {
    const stats = await copyChecked(input.blob, input.to, input, count).catch((error) => {
      if (lstatIfPresent(input.blob)?.isFile()) throw error;
    });
    if (!stats) return undefined;
    const { size, mtimeMs, ctimeMs, ino, mode } = stats;
    return { size, mtimeMs, ctimeMs, ino, mode };
  },

  /** Gives nothing if the file no longer has that content. `holds` tells whether one of the needles is in it. */
  async addFile(
    input: Blob & { file: string; needles: string[] },
    count: Count,
  ): Promise<(Added & { holds: boolean }) | undefined> {
    let search = new Search(input.needles);
    if (await hasBlob(input, count, search)) return { isNew: false, hasNewFolder: false, holds: search.isFound };
    const added = await putBlob(input.blob, (to) => {
      search = new Search(input.needles);
      return copyChecked(input.file, to, { ...input, mode: BLOB_MODE }, count, search.look);
    });
    return added && { ...added, holds: search.isFound };
  },

  /** Gives nothing if the data has another hash. */
  async addData(input: Blob & { data: Uint8Array }, count: Count): Promise<Added | undefined> {
    if (sha256(input.data) !== input.hash) return undefined;
    if (await hasBlob(input, count)) return { isNew: false, hasNewFolder: false };
    advance(count, { bytes: input.size });
    return putBlob(input.blob, (to) => writeNew(to, input.data, BLOB_MODE));
  },

  /** Whether the file still had that stamp, and has been removed. */
  removeUnchanged(input: Stamp & { path: string }): boolean {
    return !!tryOrUndefined(() => {
      if (!sameStamp(input, fs.lstatSync(raw(input.path)))) return false;
      fs.unlinkSync(raw(input.path));
      return true;
    });
  },
};

export type Job = keyof typeof jobs;
export type InputOf<J extends Job> = Parameters<(typeof jobs)[J]>[0];
export type ResultOf<J extends Job> = Awaited<ReturnType<(typeof jobs)[J]>>;

export interface Batch<J extends Job = Job> {
  job: J;
  inputs: InputOf<J>[];
  count: Count;
}

export async function runBatch<J extends Job>({ job, inputs, count }: Batch<J>): Promise<ResultOf<J>[]> {
  const run = jobs[job] as (input: InputOf<J>, count: Count) => ResultOf<J> | Promise<ResultOf<J>>;
  const results: ResultOf<J>[] = [];
  for (const input of inputs) {
    if (isOverdue()) await yieldToEventLoop();
    results.push(await run(input, count));
    advance(count, { files: 1 });
  }
  return results;
}

/** A damaged one is about to be replaced, so a folder in its place is removed. */
async function hasBlob(input: Blob, count: Count, search?: Search): Promise<boolean> {
  const stats = lstatIfPresent(input.blob);
  if (!stats) return false;
  const isWhole =
    stats.isFile() &&
    (await readChecked(input.blob, input, count, search?.look).catch((error) => {
      // Another process has just evicted it.
      if (!isAbsent(error)) throw error;
    }));
  if (!isWhole && !stats.isFile()) fs.rmSync(input.blob, { force: true, recursive: true });
  return !!isWhole;
}

/** It appears whole, by rename, if `write` gives something. */
async function putBlob(blob: string, write: (to: string) => unknown): Promise<Added | undefined> {
  const temporary = temporaryBeside(blob);
  let [isNew, hasNewFolder] = [false, false];
  try {
    let isWritten: unknown;
    try {
      isWritten = await write(temporary);
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
      hasNewFolder = !!fs.mkdirSync(path.dirname(blob), { recursive: true, mode: 0o700 });
      removeFile(temporary);
      isWritten = await write(temporary);
    }
    if (!isWritten) return undefined;
    fs.renameSync(temporary, blob);
    isNew = true;
    return { isNew, hasNewFolder };
  } finally {
    if (!isNew) removeFile(temporary);
  }
}
