import fs from 'node:fs';
import path from 'node:path';
import { EXIT_NOT_FOUND, messageOf, UserError } from '../../../schema/errors';
import type { Caller, Request, Result } from '../../../schema/protocol';
import type { SandboxInfo } from '../../../schema/sandboxes';
import { LONGEST_TIMER_MS, plural } from '../../../schema/units';
import type { Model } from '../../analysis/model';
import { closest, didYouMean } from '../../analysis/problem';
import { abortable, orTimeout, tryOrUndefined, withSignals } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import type { FileThreads } from '../../system/file-threads';
import { inFolderOf } from '../../system/files';
import type { Progress } from '../runtime/progress';
import { TARGET_VARIABLES } from '../runtime/target';
import { changesIn } from './changes';
import { type CreateUses, createSandbox } from './create';
import { isStarting, SandboxFolder, type SandboxRecord, type SavedFiles } from './folder';
import { gitDiff } from './git-diff';
import { expiryOf, infoOf, whyStopped } from './info';
import { Sandbox, type SandboxUses } from './sandbox';

const EXPIRY_MS = 300_000;
const RETRY_MS = 60_000;
/** The longest that a listing, or this process's end, waits for a sandbox that is being cleared away. */
const PATIENCE_MS = 20_000;

export type Named = { caller: Caller; name: string };

interface Found {
  folder: SandboxFolder;
  record: SandboxRecord;
}

/** The lasting sandboxes of a workspace. Their records are on the disk, and their state is asked of their engines. */
export class Sandboxes {
  readonly uses: CreateUses & SandboxUses & { home: string; threads: FileThreads };
  /** All by id. */
  readonly #open = new Map<string, Promise<Sandbox>>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #ending = new Map<string, Promise<unknown>>();
  readonly #creating = new Set<Promise<unknown>>();
  readonly #listeners = new Set<() => void>();
  /** The latest to ask, whose variables serve when a sandbox expires. */
  #caller: Caller | undefined;

  constructor(uses: Omit<Sandboxes['uses'], 'onChange'>) {
    const onChange = () => {
      for (const listener of this.#listeners) listener();
    };
    this.uses = { ...uses, onChange };
  }

  get isBusy(): boolean {
    return this.#creating.size + this.#ending.size > 0;
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** From the first request on, this process ends the sandboxes whose time is over. */
  tend(caller: Caller): void {
    const isFirst = !this.#caller;
    this.#caller = caller;
    if (isFirst) for (const found of this.#all()) void this.#review(found);
  }

  async create(
    model: Model,
    request: Request<'sandbox.create'>,
    progress: Progress,
  ): Promise<Result<'sandbox.create'>> {
    const former = this.#read(SandboxFolder.of(this.uses.stateFolder, request.name));
    if (former) await abortable(this.#review(former), progress.signal);
    const creating = createSandbox(this.uses, model, request, progress);
    this.#creating.add(creating);
    const notes = await creating.finally(() => this.#creating.delete(creating));
    const found = this.#find(request.name);
    const info = await this.#infoOf(request.caller, found);
    (await this.#sandboxOf(request.caller, found)).prepare();
    void this.#review(found);
    return { ...info, notes };
  }

  /** `onSight` gets each sandbox whose engine is asked. */
  async list(caller: Caller, onSight?: (sandbox: Sandbox) => void): Promise<SandboxInfo[]> {
    if (!caller.passive) await orTimeout(PATIENCE_MS, Promise.all(this.#all().map((found) => this.#review(found))));
    return Promise.all(this.#all().map((found) => this.#infoOf(caller, found, onSight)));
  }

  /** One that can be worked in, as far as its record tells. */
  async get({ caller, name }: Named): Promise<Sandbox> {
    const found = await this.#settled(name);
    if (found.record.isExpired) throw new UserError(`the sandbox "${name}" ${whyStopped(found.folder)}`);
    return this.#sandboxOf(caller, found);
  }

  /** Refuses if it has secrets and no longer runs, since only the sandbox can tell them. */
  async learnSecrets(named: Named): Promise<void> {
    const { env, files } = this.#find(named.name).record.secrets;
    if (env.length + files.length) await (await this.get(named)).learnSecrets();
  }

  /** Acts on its files as they are now, or as they were last saved if the engine has them no more. */
  async withFiles<T>(
    { caller, name }: Named,
    signal: AbortSignal,
    action: (files: SavedFiles, folder: SandboxFolder) => Promise<T>,
  ): Promise<T> {
    const found = await this.#settled(name);
    if (found.record.isExpired) return action(found.folder.readFiles(), found.folder);
    const sandbox = await this.#sandboxOf(caller, found);
    return sandbox.inTurn(async () => action(await sandbox.save(signal), found.folder), signal);
  }

  async remove(
    { caller, name, force }: Request<'sandbox.remove'>,
    signal: AbortSignal,
  ): Promise<Result<'sandbox.remove'>> {
    const found = this.#find(name);
    const { folder, record } = found;
    const notes: string[] = [];
    const unlessForced = (text: string) => (error: unknown) => {
      signal.throwIfAborted();
      if (!force) throw new UserError(`${text}: ${messageOf(error)}. --force removes the sandbox all the same`);
      notes.push(`${text}: ${messageOf(error)}`);
      return undefined;
    };
    await abortable(this.#review(found), signal);
    if (!folder.record) return { notes };
    if (isStarting(record)) throw stillStarting(name);
    const files = record.creator
      ? undefined
      : await this.withFiles({ caller, name }, signal, async (now) => now).catch(
          unlessForced('its latest changes are unknown'),
        );
    const saved = await this.#keepChanges(found, files ?? tryOrUndefined(() => folder.readFiles()), force);
    if (!folder.record?.isExpired)
      await this.#clear(caller, found).catch(unlessForced('what it has on its engine was not removed'));
    await folder.remove();
    this.uses.onChange();
    return { saved, notes };
  }

  async close(): Promise<void> {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    await orTimeout(PATIENCE_MS, Promise.allSettled([...this.#creating, ...this.#ending.values()]));
    await orTimeout(
      PATIENCE_MS,
      Promise.allSettled([...this.#open.values()].map(async (each) => (await each).leave())),
    );
  }

  /** Returns the patch file in the trash, if there are changes. */
  async #keepChanges(
    { folder, record: { name } }: Found,
    files: SavedFiles | undefined,
    force?: boolean,
  ): Promise<string | undefined> {
    const changes = files ? await changesIn(this.uses.workspace, files) : [];
    if (!changes.length) return undefined;
    if (!force)
      throw new UserError(
        `the sandbox "${name}" has ${plural(changes.length, 'unapplied change')}. Run "swage sandbox apply ${name}", or pass --force to keep only a patch in the trash`,
      );
    const file = path.join(
      this.uses.home,
      'trash',
      `${new Date().toISOString().replace(/[:.]/g, '-')}-sandbox`,
      `${name}.patch`,
    );
    const patch = await gitDiff(changes, (state) => folder.bytesOf(state));
    inFolderOf(file, () => fs.writeFileSync(file, patch));
    return file;
  }

  /** Ends it if its time is over or its creator has died, and otherwise looks again when that time comes. */
  async #review(found: Found): Promise<void> {
    const { folder, record } = found;
    const { id, creator, isExpired } = record;
    const caller = this.#caller;
    if (!caller || isExpired || isStarting(record)) return;
    const again = (ms: number) => {
      clearTimeout(this.#timers.get(id));
      const review = () => {
        this.#timers.delete(id);
        const now = this.#read(folder);
        if (now) void this.#review(now);
      };
      this.#timers.set(id, setTimeout(review, Math.min(ms, LONGEST_TIMER_MS)).unref());
    };
    const left = creator ? 0 : expiryOf(folder, record) - Date.now();
    if (left > 0) return again(left);
    if (!this.#ending.has(id)) {
      const ending = withSignals([EXPIRY_MS], (signal) => this.#expire(caller, found, signal)).then(
        () => {
          again(1000);
          this.uses.onChange();
        },
        (error) => logFailure(`ending the sandbox ${record.name}`)(error) ?? again(RETRY_MS),
      );
      this.#ending.set(id, ending);
      void ending.then(() => this.#ending.delete(id));
    }
    await this.#ending.get(id);
  }

  /** Its record stays for as long as it has changes, or may have lost some. */
  async #expire(caller: Caller, found: Found, signal: AbortSignal): Promise<void> {
    const { folder, record } = found;
    const sandbox = await this.#sandboxOf(caller, found);
    const files = record.creator ? undefined : await sandbox.inTurn(() => sandbox.save(signal), signal);
    if (sandbox.isInUse || (files && expiryOf(folder, record) > Date.now())) return;
    const isKept = files && (folder.isUnsaved || (await changesIn(this.uses.workspace, files)).length > 0);
    await this.#clear(caller, found);
    if (isKept && folder.record?.id === record.id) folder.save({ ...record, isExpired: true });
    else if (folder.record?.id === record.id) await folder.remove();
  }

  async #clear(caller: Caller, found: Found): Promise<void> {
    const sandbox = await this.#sandboxOf(caller, found);
    this.#open.delete(found.record.id);
    await sandbox.close();
    await sandbox.site.remove();
  }

  async #infoOf(caller: Caller, found: Found, onSight?: (sandbox: Sandbox) => void): Promise<SandboxInfo> {
    const { folder, record } = found;
    const look = async () => {
      if (caller.passive && record.environment.kind === 'kubernetes' && !this.#open.has(record.id))
        throw new UserError('its cluster has not been asked yet');
      const sandbox = await this.#sandboxOf(caller, found);
      onSight?.(sandbox);
      return { seen: await sandbox.look() };
    };
    const sight = isStarting(record) || record.isExpired ? {} : await look().catch((error) => ({ error }));
    return infoOf(this.uses.workspace, folder, record, sight);
  }

  /** Through the engine that it was created on, whatever the caller's variables and the build file say now. */
  async #sandboxOf(caller: Caller, { folder, record }: Found): Promise<Sandbox> {
    const others = Object.entries(caller.env).filter(([name]) => !TARGET_VARIABLES.test(name));
    const env = { ...Object.fromEntries(others), ...record.env };
    const runtime = await this.uses.runtimes.containers({
      environment: record.environment,
      caller: { ...caller, env },
    });
    if (runtime.id !== record.runtime)
      throw new UserError(
        `the sandbox "${record.name}" is on ${record.runtime}, and its context now leads to ${runtime.id}`,
      );
    let open = this.#open.get(record.id);
    if (!open) {
      open = runtime.sandbox(record.id).then((site) => new Sandbox(this.uses, folder, record, site));
      this.#open.set(record.id, open);
      open.catch(() => this.#open.delete(record.id));
    }
    return open;
  }

  async #settled(name: string): Promise<Found> {
    await this.#review(this.#find(name));
    const found = this.#find(name);
    if (isStarting(found.record)) throw stillStarting(name);
    if (found.record.creator)
      throw new UserError(`the sandbox "${name}" was never finished. Run "swage sandbox rm ${name}"`);
    return found;
  }

  #find(name: string): Found {
    const found = this.#read(SandboxFolder.of(this.uses.stateFolder, name));
    if (found) return found;
    const hint = didYouMean(
      closest(
        name,
        this.#all().map(({ record }) => record.name),
      ),
    );
    throw new UserError(`no sandbox "${name}".${hint || ' "swage sandbox ls" lists them.'}`, {
      exitCode: EXIT_NOT_FOUND,
    });
  }

  #all(): Found[] {
    return SandboxFolder.all(this.uses.stateFolder).flatMap((folder) => this.#read(folder) ?? []);
  }

  #read(folder: SandboxFolder): Found | undefined {
    const { record } = folder;
    return record && { folder, record };
  }
}

function stillStarting(name: string): UserError {
  return new UserError(`the sandbox "${name}" is still starting. Wait for its "create", or interrupt that`);
}
