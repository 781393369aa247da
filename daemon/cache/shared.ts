import fs from 'node:fs';
import path from 'node:path';
import { codeOf, messageOf } from '../../schema/errors';
import { rootScope } from '../analysis/environments';
import { parseRepository } from '../analysis/keys/repository';
import type { Model } from '../analysis/model';
import { hostPathOf, textOf } from '../analysis/variables/substitution';
import type { Outside } from '../analysis/variables/variables';
import { temporaryBeside } from '../system/files';
import { advanceBy, type Listener, metered } from '../system/meter';
import { peekArchive, readArchive, writeArchive } from './archive';
import { type Backend, FolderBackend } from './backends';
import type { Entry } from './entry';
import type { Store } from './store';

/** The `caches` of a build file, for one run. One that fails is warned of once, and then left alone. */
export class SharedCaches {
  readonly #backends = new Map<string, Promise<Backend | undefined>>();
  readonly #broken = new Set<string>();
  /** Those that may be read, and have refused an upload. */
  readonly #unwritable = new Set<string>();
  readonly #asked = new Set<string>();

  #uploads: Promise<unknown> = Promise.resolve();

  constructor(
    readonly store: Store,
    readonly model: Model,
    readonly outside: Outside,
    readonly options: { readOnly?: boolean; warn(message: string): void },
  ) {}

  has(name: string): boolean {
    return this.model.caches.get(name)?.fields.backend !== undefined && !this.#broken.has(name);
  }

  /** Reads an entry without its blobs, and leaves no trace on either side. */
  async peek(name: string, key: string): Promise<Entry | undefined> {
    const entry = await this.#use(name, async (backend) => {
      const archive = await backend.get(key, new AbortController().signal);
      return archive && peekArchive(archive);
    });
    return entry?.key === key ? entry : undefined;
  }

  /** Brings an entry into the local store. Returns whether there was one. */
  async fetch(name: string, key: string, progress: Required<Listener>): Promise<boolean> {
    const { signal } = progress;
    if (this.#asked.has(key)) return false;
    this.#asked.add(key);
    const archive = await this.#use(name, (backend) => backend.get(key, signal), signal);
    if (!archive) return false;
    try {
      const entry = await readArchive(this.store, archive, progress, 'downloading');
      if (entry.key !== key) throw new Error('it was stored under another key');
      this.store.putEntry(entry);
      await (await this.backend(name))?.markUsed?.(key);
      return true;
    } catch (error) {
      signal.throwIfAborted();
      // A server that breaks off, or falls silent, would make every later task wait as well.
      if (codeOf(error) === 'ECONNRESET') this.#giveUp(name, error);
      else this.options.warn(`an entry of the shared cache "${name}" was not used: ${messageOf(error)}`);
      return false;
    }
  }

  /** Asks for a key that nothing has, and throws what goes wrong. */
  async check(name: string): Promise<void> {
    const [backend, { signal }] = [await this.backend(name), new AbortController()];
    await backend?.get('0'.repeat(64), signal);
    await backend?.checkUploads?.(signal);
  }

  takesUploads(name: string): boolean {
    return !this.options.readOnly && this.has(name) && !this.#unwritable.has(name);
  }

  /** One at a time. It never rejects. */
  upload(name: string, entry: Entry, progress: Required<Listener>): Promise<unknown> {
    const { signal } = progress;
    const { key, identity } = entry;
    const upload = async (backend: Backend) => {
      if (this.#unwritable.has(name)) return;
      const file = temporaryBeside(path.join(this.store.folder, 'blobs', 'uploads', key));
      try {
        await writeArchive(this.store, entry, file, progress);
        await metered(progress, 'uploading', { bytes: fs.statSync(file).size }, (meter) =>
          backend.put({ key, identity, file }, signal, advanceBy(meter)),
        );
      } catch (error) {
        if (codeOf(error) !== 'EACCES') throw error;
        this.#unwritable.add(name);
        const refusal = `the shared cache "${name}" takes no uploads in this run: ${messageOf(error)}`;
        this.options.warn(`${refusal}. To only read it, pass --cache-read-only`);
      } finally {
        fs.rmSync(file, { force: true });
      }
    };
    this.#uploads = this.#uploads.then(() => this.#use(name, upload, signal));
    return this.#uploads;
  }

  backend(name: string): Promise<Backend | undefined> {
    const backend = this.#backends.get(name) ?? this.#open(name);
    this.#backends.set(name, backend);
    return backend;
  }

  async #use<T>(name: string, action: (backend: Backend) => Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
    if (!this.has(name) || signal?.aborted) return undefined;
    try {
      const backend = await this.backend(name);
      return backend && (await action(backend));
    } catch (error) {
      if (!signal?.aborted) this.#giveUp(name, error);
      return undefined;
    }
  }

  #giveUp(name: string, error: unknown): void {
    if (this.has(name)) this.options.warn(`the shared cache "${name}" is not used in this run: ${messageOf(error)}`);
    this.#broken.add(name);
  }

  async #open(name: string): Promise<Backend | undefined> {
    const cache = this.model.caches.get(name);
    const fields = cache?.fields.backend;
    if (!cache || !fields) return undefined;
    const scope = rootScope(this.model, cache.instance, this.outside);
    if (fields.type.value === 'local') {
      const folder = hostPathOf(scope, fields.path, cache.instance.directory);
      return folder === undefined ? undefined : new FolderBackend(folder);
    }
    if (fields.type.value === 'registry') {
      const repository = parseRepository(textOf(scope, fields.repository) ?? '', fields.insecure?.value);
      if (typeof repository === 'string') throw new Error(`${repository}. Check the variables in it`);
      const { RegistryBackend } = await import('./registry/backend');
      return new RegistryBackend(repository, this.outside);
    }
    const [bucket, region, endpoint, prefix] = [fields.bucket, fields.region, fields.endpoint, fields.prefix].map(
      (field) => textOf(scope, field),
    );
    if (!bucket) return undefined;
    const { S3Backend } = await import('./s3/backend');
    return new S3Backend(
      { bucket, region, endpoint, prefix, forcePathStyle: fields.forcePathStyle?.value },
      this.outside.env,
    );
  }
}
