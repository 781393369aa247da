import { createHash } from 'node:crypto';
import { codeOf, messageOf } from '../../../schema/errors';
import type { Repository } from '../../analysis/keys/repository';
import type { Outside } from '../../analysis/variables/variables';
import { ignore, withSignals } from '../../system/async';
import { documentOf, jsonOf, onwardAddress, type Request, withRetries } from '../../system/http';
import { Semaphore } from '../../system/semaphore';
import { type Backend, type OnSent, openArchive, type Pruned, pruneArchives, type Upload } from '../backends';
import type { Retention } from '../eviction';
import {
  type Artifact,
  CONFIG,
  checked,
  type Descriptor,
  decodeManifest,
  descriptorOf,
  encodeManifest,
  isOwnTag,
  MANIFEST_TYPE,
  tagOf,
} from './artifact';
import { type Call, Session } from './session';

const SILENCE_MS = 10_000;
/** A registry answers an upload only when it has checked all of it, and moved it to its storage. */
const UPLOAD_PATIENCE = 6;
const MOST_AT_ONCE = 8;

/** A repository of an image registry, through the OCI distribution API. */
export class RegistryBackend implements Backend {
  readonly #session: Session;
  #hasConfig = false;

  constructor(repository: Repository, outside: Pick<Outside, 'env' | 'home'>, silenceMs = SILENCE_MS) {
    this.#session = new Session(repository, outside, silenceMs);
  }

  async get(key: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | undefined> {
    const artifact = await this.#artifactAt(tagOf(key), signal);
    if (!artifact) return undefined;
    const { archive } = artifact;
    const response = await withRetries(signal, () =>
      this.#session.send(`blobs/${archive.digest}`, { access: 'pull', expected: [200, 404], signal }),
    );
    // The registry's clean-up has taken the layer.
    if (response.status === 404) return void response.close();
    return checked(response.body, archive);
  }

  /** The tag comes last, so nobody finds half a result. */
  async put(upload: Upload, signal: AbortSignal, onSent: OnSent): Promise<void> {
    if (!this.#hasConfig) await this.#putConfig(signal);
    const archive = await descriptorOfFile(upload.file, signal);
    await this.#putBlob(archive, () => sending(upload.file, signal, onSent), signal);
    const manifest = { headers: { 'content-type': MANIFEST_TYPE }, body: encodeManifest(upload, archive) };
    await withRetries(signal, () =>
      this.#push(`manifests/${tagOf(upload.key)}`, { method: 'PUT', ...manifest, expected: [200, 201], signal }),
    );
  }

  /** Begins an upload and gives it up. */
  async checkUploads(signal: AbortSignal): Promise<void> {
    const place = await this.#beginUpload(signal).catch((error) => {
      throw codeOf(error) === 'EACCES' ? new Error(`it can be read, but takes no uploads: ${messageOf(error)}`) : error;
    });
    await this.#push(place, { method: 'DELETE', expected: [204], signal }).catch(ignore);
  }

  /** A registry keeps no record of use, so a result is as old as its upload. Other tags are left alone. */
  prune(retention: Retention): Promise<Pruned> {
    return withSignals([], async (signal) => {
      const turns = new Semaphore(MOST_AT_ONCE);
      const inTurn = async <T>(action: () => Promise<T>) => {
        const release = await turns.take(signal);
        return action().finally(release);
      };
      const tags = await this.#tags(signal);
      const artifacts = await Promise.all(tags.map((tag) => inTurn(() => this.#artifactAt(tag, signal))));
      const archives = artifacts
        .filter((artifact) => artifact !== undefined)
        .map(({ digest, archive, identity, createdAt }) => ({
          name: digest,
          size: archive.size,
          identity,
          usedAt: createdAt,
        }));
      const deletion: Call = { method: 'DELETE', access: 'pull,delete', expected: [200, 202, 204, 404], signal };
      return pruneArchives(archives, retention, (digest) =>
        inTurn(() =>
          withRetries(signal, async () => (await this.#session.send(`manifests/${digest}`, deletion)).close()),
        ),
      );
    });
  }

  /** `digest` is that of its manifest. */
  #artifactAt(tag: string, signal: AbortSignal): Promise<(Artifact & { digest: string }) | undefined> {
    return withRetries(signal, async () => {
      const call: Call = { access: 'pull', headers: { accept: MANIFEST_TYPE }, expected: [200, 404], signal };
      const response = await this.#session.send(`manifests/${tag}`, call);
      const content = await documentOf(response);
      if (response.status === 404) return undefined;
      const [{ digest }, named] = [descriptorOf(content), String(response.headers['docker-content-digest'])];
      if (named.startsWith('sha256:') && named !== digest) throw new Error('a manifest does not match its digest');
      const artifact = decodeManifest(content);
      return artifact && { ...artifact, digest };
    });
  }

  async #tags(signal: AbortSignal): Promise<string[]> {
    const tags = new Set<string>();
    // It grows while it is gone through, and a page that points back adds nothing.
    const pages = new Set(['tags/list?n=1000']);
    for (const page of pages)
      await withRetries(signal, async () => {
        const response = await this.#session.send(page, { access: 'pull', expected: [200, 404], signal });
        const listed = (await jsonOf<{ tags: unknown }>(response))?.tags;
        for (const tag of Array.isArray(listed) ? listed.filter(isOwnTag) : []) tags.add(tag);
        const next = /<([^>]*)>[^,]*rel="?next/.exec(String(response.headers.link))?.[1];
        if (next) pages.add(onwardAddress(response.url, next).href);
      });
    return [...tags];
  }

  async #putConfig(signal: AbortSignal): Promise<void> {
    const config = descriptorOf(CONFIG);
    const { status } = await withRetries(signal, () =>
      this.#push(`blobs/${config.digest}`, { method: 'HEAD', expected: [200, 404], signal }),
    );
    if (status === 404) await this.#putBlob(config, CONFIG, signal);
    this.#hasConfig = true;
  }

  /** Each attempt is a new upload, since the registry may hold a part of the last. */
  async #putBlob({ digest, size }: Descriptor, body: Request['body'], signal: AbortSignal): Promise<void> {
    const headers = { 'content-type': 'application/octet-stream', 'content-length': String(size) };
    const silenceMs = this.#session.silenceMs * UPLOAD_PATIENCE;
    await withRetries(signal, async () => {
      const place = await this.#beginUpload(signal);
      // The query may be signed, so it stays as it is written.
      place.search += `${place.search && '&'}digest=${encodeURIComponent(digest)}`;
      await this.#push(place, { method: 'PUT', headers, body, expected: [201, 204], silenceMs, signal });
    });
  }

  async #beginUpload(signal: AbortSignal): Promise<URL> {
    const call = { method: 'POST', body: Buffer.alloc(0), expected: [202], signal };
    const { url, headers } = await this.#push('blobs/uploads/', call);
    if (!headers.location) throw new Error(`${url.host} did not say where to upload to`);
    return onwardAddress(url, headers.location);
  }

  async #push(address: string | URL, call: Omit<Call, 'access'>) {
    const response = await this.#session.send(address, { ...call, access: 'pull,push' });
    await documentOf(response);
    return response;
  }
}

async function descriptorOfFile(file: string, signal: AbortSignal): Promise<Descriptor> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const piece of openArchive(file, signal)) {
    hash.update(piece);
    size += piece.length;
  }
  return { digest: `sha256:${hash.digest('hex')}`, size };
}

async function* sending(file: string, signal: AbortSignal, onSent: OnSent): AsyncGenerator<Uint8Array> {
  for await (const piece of openArchive(file, signal)) {
    yield piece;
    onSent(piece);
  }
}
