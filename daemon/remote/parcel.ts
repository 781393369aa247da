// What a starter leaves on the cluster for its worker: Swage's own program, the order, and the sources that the store
// lacks. Both ends are the same build, so this format has no versions.

import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import type { ClusterDefinition } from '../../schema/environment';
import type { RunRequest } from '../../schema/protocol';
import type { Settings } from '../../schema/settings';
import type { StoredFile } from '../cache/entry';
import type { HandedSecret } from '../engine/plan/plan';
import { type StoredRun, WORKER } from '../engine/runtime/remote';

/** The store's index has this much of each hash. A worker goes by the whole, so a collision is an error and no more. */
export const INDEXED_BYTES = 8;

const BUNDLES = ['engine', 'kubernetes', 'file-worker', 'manifest-worker'];

export interface SentFile extends StoredFile {
  /** By the starter's git. */
  isIgnored?: true;
  /** A host task sees it without naming it. */
  isOfTree?: true;
}

export interface Order {
  stored: StoredRun;
  request: RunRequest;
  settings: Settings;
  cluster: ClusterDefinition;
  retentionMs: number;
  store: { id: string; bytes: number };
  /** Relative to the worker's root. */
  files: SentFile[];
  checkouts: { url: string; ref: string; files: SentFile[] }[];
  /** In base64 by hash: the files that must stay out of the store. */
  privateFiles: Record<string, string>;
  secrets: HandedSecret[];
  /** More texts to mask. */
  credentials: string[];
  /** The sources did not fit into the parcel. */
  hasLateSources: boolean;
  /** Its starter means to fetch the outputs at once. */
  isAwaited: boolean;
}

/** Unpacks the first section, and hands it the rest. */
export const BOOTSTRAP = `const fs = require('fs');
const parts = fs.readdirSync('${WORKER.parcel}').filter((name) => !isNaN(name)).sort((a, b) => a - b);
const parcel = Buffer.concat(parts.map((name) => fs.readFileSync('${WORKER.parcel}/' + name)));
const end = 4 + parcel.readUInt32BE();
const bundles = JSON.parse(require('zlib').gunzipSync(parcel.subarray(4, end)));
for (const name in bundles) fs.writeFileSync('${WORKER.scratch}/' + name, bundles[name]);
void require('${WORKER.scratch}/engine.js').runWorker(parcel.subarray(end));`;

const programs = new Map<string, Promise<Buffer>>();

export async function packParcel(bundleFolder: string, more: string[], order: Order, sources: Buffer): Promise<Buffer> {
  const files = [...BUNDLES, ...more].map((name) => path.join(bundleFolder, `${name}.js`));
  const key = files.map((file) => fs.statSync(file).mtimeMs).join();
  if (!programs.has(key))
    programs.set(
      key,
      zipped(Object.fromEntries(files.map((file) => [path.basename(file), fs.readFileSync(file, 'utf8')]))),
    );
  const sections = await Promise.all([programs.get(key) as Promise<Buffer>, zipped(order)]);
  return Buffer.concat([...sections.flatMap((section) => [lengthOf(section), section]), sources]);
}

/** Of what the bootstrap has left. */
export function unpackParcel(rest: Buffer): { order: Order; sources: Buffer } {
  const end = 4 + rest.readUInt32BE();
  return { order: JSON.parse(gunzipSync(rest.subarray(4, end)).toString()), sources: rest.subarray(end) };
}

function zipped(value: unknown): Promise<Buffer> {
  return promisify(gzip)(JSON.stringify(value));
}

function lengthOf({ length }: Buffer): Buffer {
  const head = Buffer.alloc(4);
  head.writeUInt32BE(length);
  return head;
}
