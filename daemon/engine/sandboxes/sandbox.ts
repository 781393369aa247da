import { randomUUID } from 'node:crypto';
import { UserError } from '../../../schema/errors';
import { containerPathOf } from '../../analysis/paths';
import type { Masks } from '../../runs/masking';
import { abortable, ignore, withSignals } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import { quoteForShell } from '../../system/quote';
import { Semaphore } from '../../system/semaphore';
import type { Attachment, AttachRequest } from '../runtime/places';
import type { SandboxSighting, SandboxSite } from '../runtime/sandboxes';
import type { SandboxFolder, SandboxRecord, SavedFiles } from './folder';
import { whyStopped } from './info';
import { takeSnapshot } from './snapshot';
import { type Readers, SpareShell } from './spare-shell';

const LOOK_MS = 15_000;
const SAVE_MS = 120_000;
/** A burst of commands shares one saving of its files. */
const LULL_MS = 2000;
/** The daemon is to end a sandbox before its engine does, since only the daemon can save its files first. */
const HEAD_START_MS = 10_000;

export interface SandboxUses {
  workspace: string;
  stateFolder: string;
  isDaemon: boolean;
  masks: Masks;
  onChange(): void;
}

/** How often one that is in use has its lease renewed, and its files saved. */
function beatMs({ idleMs }: SandboxRecord): number {
  return Math.min(Math.max(idleMs / 4, 250), 60_000);
}

export function leaseMs(record: SandboxRecord): number {
  return record.idleMs + 2 * beatMs(record) + HEAD_START_MS;
}

/** One sandbox on its engine, as this process uses it. */
export class Sandbox {
  readonly #turns = new Semaphore(1);
  readonly #spare: SpareShell;
  readonly #closed = new AbortController();
  #users = 0;
  #usesBegun = 0;
  #renewedAt = 0;
  #renewal: Promise<unknown> | undefined;
  #savingInUse: Promise<void> | undefined;
  #masked: Promise<void> | undefined;
  #beat: NodeJS.Timeout | undefined;
  #lull: NodeJS.Timeout | undefined;

  constructor(
    readonly uses: SandboxUses,
    readonly folder: SandboxFolder,
    readonly record: SandboxRecord,
    readonly site: SandboxSite,
  ) {
    this.#spare = new SpareShell(site);
  }

  get isInUse(): boolean {
    return this.#users > 0;
  }

  look(): Promise<SandboxSighting> {
    return withSignals([LOOK_MS], (signal) => abortable(this.site.look(), signal));
  }

  /** It is not idle while the action lasts. */
  async use<T>(action: () => Promise<T>, { writes }: { writes: boolean }): Promise<T> {
    if (writes) this.folder.isUnsaved = true;
    this.#noteUse();
    this.#usesBegun++;
    if (!this.#users++) this.#beat = setInterval(() => this.#onBeat(), beatMs(this.record)).unref();
    try {
      await this.learnSecrets();
      return await action();
    } catch (error) {
      const seen = await this.look().catch(ignore);
      throw seen?.isRunning === false
        ? new UserError(`the sandbox "${this.record.name}" ${whyStopped(this.folder, seen)}`)
        : error;
    } finally {
      if (!--this.#users) clearInterval(this.#beat);
      this.#noteUse();
      clearTimeout(this.#lull);
      this.#lull = setTimeout(() => void this.#saveIfNeeded(), LULL_MS).unref();
    }
  }

  /** A command, or without one a shell. */
  attach({ command, terminal, ...readers }: AttachRequest): Promise<Attachment> {
    if (terminal || !command.length) return this.#during(() => this.site.attach({ command, terminal, ...readers }));
    return this.start(`exec ${command.map(quoteForShell).join(' ')}`, readers);
  }

  /** A script for `/bin/sh`, without a terminal. */
  start(script: string, readers: Readers): Promise<Attachment> {
    const enter = `cd ${quoteForShell(containerPathOf(this.record.directory))} || exit`;
    return this.#during(() => this.#spare.run(`${enter}; ${script}`, readers));
  }

  /** Nothing else reads or edits its files through this process meanwhile. */
  async inTurn<T>(action: () => Promise<T>, signal: AbortSignal): Promise<T> {
    const giveBack = await this.#turns.take(signal);
    return action().finally(giveBack);
  }

  /** Brings the saved files up to date, if the engine still has the sandbox's. To be called in turn. */
  async save(signal: AbortSignal): Promise<SavedFiles> {
    const { folder, site, record } = this;
    const [wasQuiet, usesBegun] = [!this.#users, this.#usesBegun];
    const saved = folder.readFiles();
    if (!(await this.look()).hasFiles) return saved;
    const uses = { ...this.uses, folder, files: site.files, passedOver: record.passedOver };
    const take = () => takeSnapshot(uses, saved, saved.base, signal);
    // A program in it may have removed a file between the listing and the transfer.
    saved.latest = await take().catch(take).catch(take);
    signal.throwIfAborted();
    folder.saveFiles(saved);
    if (wasQuiet && usesBegun === this.#usesBegun) folder.isUnsaved = false;
    return saved;
  }

  /** A process that did not create it has never seen its secrets, and must mask them all the same. */
  learnSecrets(): Promise<void> {
    this.#masked ??= this.#readSecrets().catch((error) => {
      this.#masked = undefined;
      throw error;
    });
    return this.#masked;
  }

  prepare(): void {
    if (this.uses.isDaemon && !this.#closed.signal.aborted) this.#spare.prepare();
  }

  /** Before this process ends. */
  async leave(): Promise<void> {
    if (this.#usesBegun) await Promise.all([this.#renewal, this.#saveIfNeeded()]);
    await this.close();
  }

  async close(): Promise<void> {
    this.#closed.abort(new UserError(`the sandbox "${this.record.name}" was removed`));
    clearTimeout(this.#lull);
    clearInterval(this.#beat);
    await this.#spare.close();
    this.site.close();
  }

  /** Resolves when the command has started, and counts as a use until it has ended. */
  #during(start: () => Promise<Attachment>): Promise<Attachment> {
    return new Promise((resolve, reject) => {
      const run = async () => {
        const attachment = await start();
        resolve({ ...attachment, exitCode });
        return attachment.exitCode;
      };
      const exitCode: Promise<number> = this.use(run, { writes: true });
      exitCode.then(() => setImmediate(() => this.prepare()), reject);
    });
  }

  #onBeat(): void {
    this.#noteUse();
    this.#savingInUse ??= this.#saveIfNeeded().finally(() => {
      this.#savingInUse = undefined;
    });
  }

  #noteUse(): void {
    if (this.folder.record?.id !== this.record.id) return;
    this.folder.noteUse();
    if (Date.now() - this.#renewedAt < beatMs(this.record)) return;
    this.#renewedAt = Date.now();
    this.#renewal = this.site.renew(leaseMs(this.record)).catch((error) => {
      this.#renewedAt = 0;
      logFailure(`renewing the sandbox ${this.record.name}`)(error);
    });
    this.uses.onChange();
  }

  /** On a cluster its files end with its pod, which may be at any time. */
  async #saveIfNeeded(): Promise<void> {
    await withSignals([this.#closed.signal, SAVE_MS], (signal) =>
      this.inTurn(async () => this.folder.isUnsaved && this.save(signal), signal),
    ).catch((error) => this.#closed.signal.aborted || logFailure(`saving the sandbox ${this.record.name}`)(error));
  }

  async #readSecrets(): Promise<void> {
    const { env, files } = this.record.secrets;
    const readers = [
      ...env.map((name) => `printenv ${quoteForShell(name)} || printf %s "$${name.replace(/\W/g, '_')}"`),
      ...files.map((file) => `cat ${quoteForShell(file)}`),
    ];
    if (!readers.length) return;
    const [mark, chunks] = [randomUUID(), [] as Uint8Array[]];
    const script = `exec 2>/dev/null; ${readers.map((reader) => `${reader}; printf ${mark}`).join('; ')}`;
    const { exitCode } = await this.site.attach({
      command: ['/bin/sh', '-c', script],
      output: (data) => void chunks.push(data),
    });
    if (await exitCode)
      throw new UserError(`cannot read the secrets of the sandbox "${this.record.name}" in order to mask them`);
    for (const value of Buffer.concat(chunks).toString('latin1').split(mark))
      this.uses.masks.add(Buffer.from(value, 'latin1'));
  }
}
