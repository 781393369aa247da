// A result in a registry: an OCI manifest under a tag with its key, whose one layer is the archive.

import { createHash } from 'node:crypto';
import { tryOrUndefined } from '../../system/async';
import { sha256 } from '../../system/hash';
import type { Entry } from '../entry';

export const MANIFEST_TYPE = 'application/vnd.oci.image.manifest.v1+json';
/** It holds the version of this format. More registries know a config's type than know `artifactType`. */
const CONFIG_TYPE = 'application/vnd.swage.result.config.v1+json';
const LAYER_TYPE = 'application/vnd.oci.image.layer.v1.tar+gzip';
const CREATED = 'org.opencontainers.image.created';
const IDENTITY = 'dev.swage.identity';

export const CONFIG = Buffer.from('{}');

export interface Descriptor {
  digest: string;
  size: number;
}

export interface Artifact {
  archive: Descriptor;
  /** Which task it is a result of. */
  identity: string;
  createdAt: number;
}

interface Manifest {
  schemaVersion: number;
  mediaType: string;
  config?: Partial<Descriptor> & { mediaType?: string };
  layers?: (Descriptor & { mediaType: string })[];
  annotations?: Record<string, string>;
}

export function tagOf(key: string): string {
  return `swage-${key}`;
}

export function isOwnTag(tag: unknown): tag is string {
  return typeof tag === 'string' && /^swage-[\da-f]{64}$/.test(tag);
}

export function descriptorOf(content: Buffer): Descriptor {
  return { digest: `sha256:${sha256(content)}`, size: content.length };
}

export function encodeManifest({ identity }: Pick<Entry, 'identity'>, archive: Descriptor): Buffer {
  const manifest: Manifest = {
    schemaVersion: 2,
    mediaType: MANIFEST_TYPE,
    config: { mediaType: CONFIG_TYPE, ...descriptorOf(CONFIG) },
    layers: [{ mediaType: LAYER_TYPE, ...archive }],
    annotations: { [CREATED]: new Date().toISOString(), [IDENTITY]: identity },
  };
  return Buffer.from(JSON.stringify(manifest));
}

/** Undefined for a manifest of something else, or of a later format. Throws if it is none at all. */
export function decodeManifest(content: Buffer): Artifact | undefined {
  const manifest = tryOrUndefined(() => JSON.parse(content.toString()) as Manifest | null);
  if (!manifest?.schemaVersion)
    throw new Error('the server gave no manifest. Check that "repository" names a registry');
  const { digest = '', size = -1 } = manifest.layers?.[0] ?? {};
  const { [IDENTITY]: identity, [CREATED]: created = '' } = manifest.annotations ?? {};
  const createdAt = Date.parse(created);
  const isWhole = /^sha256:[\da-f]{64}$/.test(digest) && Number.isSafeInteger(size) && size >= 0 && createdAt > 0;
  if (manifest.config?.mediaType !== CONFIG_TYPE || !identity || !isWhole) return undefined;
  return { archive: { digest, size }, identity, createdAt };
}

/** Passes pieces on, and throws in place of ending if they are not what was described. */
export async function* checked(pieces: AsyncIterable<Uint8Array>, wanted: Descriptor): AsyncGenerator<Uint8Array> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const piece of pieces) {
    size += piece.length;
    if (size > wanted.size) break;
    hash.update(piece);
    yield piece;
  }
  if (size !== wanted.size || `sha256:${hash.digest('hex')}` !== wanted.digest)
    throw new Error('the archive does not match its digest');
}
