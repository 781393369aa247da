// Lays out what the starter sent. Sources stay on the store by their content, so that the next starter need not send them.

import fs from 'node:fs';
import path from 'node:path';
import { Readable } from 'node:stream';
import { UserError } from '../../../schema/errors';
import { foldersAbove } from '../../analysis/paths';
import { readArchive } from '../../cache/archive';
import { openArchive } from '../../cache/backends';
import { SHA256 } from '../../cache/entry';
import { DamagedBlob, Store } from '../../cache/store';
import { WORKER } from '../../engine/runtime/remote';
import { ignore, sleep, tryOrUndefined } from '../../system/async';
import { raw } from '../../system/file-names';
import type { FileThreads } from '../../system/file-threads';
import { listIfPresent, lstatIfPresent } from '../../system/files';
import { amountOf, metered } from '../../system/meter';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { checkoutFolder } from '../../workspace/project/project';
import { ignoreRulesOf } from '../../workspace/scan/git-ignore';
import { INDEXED_BYTES, type Order, type SentFile } from '../parcel';

const DAY_MS = 24 * 3600_000;
/** A source leaves the index before it leaves the store, since a run that counts on it may be waiting. */
const LISTED_MS = 7 * DAY_MS;
const KEPT_MS = 9 * DAY_MS;
/** What fits into a ConfigMap. */
const MOST_LISTED = 120_000;
const LATE_SOURCES_WAIT_MS = 30 * 60_000;

export class SourceLost extends UserError {
  constructor() {
    super('the store has lost a source that it had. Start the run again');
  }
}

export class WorkerFiles {
  readonly #store: Store;
  readonly #stamps = new Map<string, number | undefined>();

  constructor(
    threads: FileThreads,
    readonly order: Order,
  ) {
    this.#store = new Store(path.join(WORKER.store, 'sources'), threads);
  }

  /** Gives the paths that a host task sees. */
  async layOut(sources: Buffer, stateFolder: string, signal: AbortSignal): Promise<Set<string>> {
    const { files, checkouts, privateFiles, hasLateSources, request } = this.order;
    const at = (base: string) => (file: SentFile) => ({ ...file, path: path.join(base, file.path) });
    const items = [
      ...files.map(at(WORKER.root)),
      ...checkouts.flatMap(({ url, ref, files }) => files.map(at(checkoutFolder(stateFolder, url, ref)))),
    ];
    const stored = items.filter(({ kind, content }) => kind === 'file' && !(content in privateFiles));
    const [now, listener] = [new Date(), { signal, activity: ignore }];
    const isLacking = stored
      .map(({ content }) => tryOrUndefined(() => fs.utimesSync(this.#store.blobFile(content), now, now) ?? 'used'))
      .includes(undefined);
    if (sources.length) await readArchive(this.#store, Readable.from([sources]), listener, 'unpacking');
    else if (hasLateSources && isLacking)
      await readArchive(this.#store, await lateSources(signal), listener, 'unpacking');

    const sent = new Set<string>([WORKER.root]);
    const makeFolder = (folder: string) => {
      if (sent.has(folder) || fs.existsSync(raw(folder))) return;
      makeFolder(path.dirname(folder));
      fs.mkdirSync(raw(folder));
      sent.add(folder);
    };
    for (const { path: target, kind } of items) makeFolder(kind === 'folder' ? target : path.dirname(target));
    for (const { path: target, kind, content, mode } of items) {
      sent.add(target);
      if (kind === 'link' && !lstatIfPresent(target)) fs.symlinkSync(raw(content), raw(target));
      if (kind === 'file' && content in privateFiles)
        fs.writeFileSync(raw(target), privateFiles[content] ?? '', { encoding: 'base64', mode });
    }
    await metered(listener, 'unpacking', amountOf(stored), (meter) =>
      this.#store.copyOut(stored, { placeOf: (file) => file.path, onCopy() {}, meter }),
    ).catch((error) => {
      throw error instanceof DamagedBlob ? new SourceLost() : error;
    });

    for (const { path: target, kind } of items)
      if (kind === 'file') this.#stamps.set(target, lstatIfPresent(target)?.mtimeMs);
    const ignored = new Set(items.flatMap((item) => (item.isIgnored ? item.path : [])));
    ignoreRulesOf(path.dirname(request.caller.file)).assumeTracked([...sent].filter((target) => !ignored.has(target)));
    const tree = items.flatMap((item) => (item.isOfTree ? item.path : []));
    return new Set([WORKER.root, ...tree, ...foldersAbove(tree)]);
  }

  /** The files that were sent, and that a task has since changed or removed. */
  get changed(): string[] {
    return [...this.#stamps].flatMap(([file, mtimeMs]) => (lstatIfPresent(file)?.mtimeMs === mtimeMs ? [] : file));
  }

  /** Removes the sources that no run has used for long, and gives the index of the others. */
  async tidy(): Promise<Buffer> {
    const blobs = path.join(this.#store.folder, 'blobs');
    const listed: { hash: string; age: number }[] = [];
    for (const shard of listIfPresent(blobs))
      for (const hash of listIfPresent(path.join(blobs, shard))) {
        if (isOverdue()) await yieldToEventLoop();
        const file = path.join(blobs, shard, hash);
        const age = Date.now() - (lstatIfPresent(file)?.mtimeMs ?? Date.now());
        if (age > KEPT_MS) fs.rmSync(file, { force: true });
        else if (age < LISTED_MS && SHA256.test(hash)) listed.push({ hash, age });
      }
    const newest = listed.sort((a, b) => a.age - b.age).slice(0, MOST_LISTED);
    return Buffer.from(newest.map(({ hash }) => hash.slice(0, 2 * INDEXED_BYTES)).join(''), 'hex');
  }
}

async function lateSources(signal: AbortSignal): Promise<AsyncIterable<Uint8Array>> {
  const since = Date.now();
  while (!fs.existsSync(WORKER.lateSources)) {
    if (Date.now() - since > LATE_SOURCES_WAIT_MS)
      throw new UserError('its starter left before it had sent the sources');
    await sleep(100, signal);
  }
  return openArchive(WORKER.lateSources, signal);
}
