// What this machine keeps of a sandbox. Any process may read it, so nothing here is remembered between calls.

import fs from 'node:fs';
import path from 'node:path';
import { codeOf, UserError } from '../../../schema/errors';
import type { Caller } from '../../../schema/protocol';
import { SANDBOX_NAME, type SandboxFileKind } from '../../../schema/sandboxes';
import type { Environment } from '../../analysis/resolved';
import {
  listIfPresent,
  lstatIfPresent,
  readJson,
  readNote,
  removeFile,
  removeTree,
  writeAtomically,
} from '../../system/files';
import { isAlive, type Owner } from '../../system/owner';

export const FORMAT = 1;
export const GAVE_UP = 'nobody';
const UNSAVED = 'unsaved';

export interface SandboxRecord {
  version: typeof FORMAT;
  id: string;
  name: string;
  task: string;
  /** As it may be shown. */
  image: string;
  environment: Environment;
  /** The variables that chose its engine, and the id of the runtime that they led to. */
  env: Caller['env'];
  runtime: string;
  directory: string;
  shell: string;
  services: string[];
  /** The names of the variables and the container paths that hold secrets. */
  secrets: { env: string[]; files: string[] };
  /** Host paths in which nothing counts as a change. */
  passedOver: string[];
  idleMs: number;
  createdAt: number;
  /** Until it is finished: the process that creates it, or `GAVE_UP`. */
  creator?: Owner;
  /** Nothing of it is left on its engine. */
  isExpired?: boolean;
}

export function isStarting({ creator }: SandboxRecord): boolean {
  return creator !== undefined && isAlive(creator);
}

export interface FileState {
  kind: SandboxFileKind;
  /** A file's SHA-256, or a link's target. */
  content: string;
}

/** By path from the workspace. */
export type FileStates = Map<string, FileState>;

export interface SavedFiles {
  /** As it was given them, or as they were last applied. */
  base: FileStates;
  latest: FileStates;
  ledger: Map<string, [stamp: string, content: string]>;
}

export class SandboxFolder {
  constructor(readonly path: string) {}

  static all(stateFolder: string): SandboxFolder[] {
    const names = listIfPresent(path.join(stateFolder, 'sandboxes')).filter((name) => SANDBOX_NAME.test(name));
    return names.sort().map((name) => SandboxFolder.of(stateFolder, name));
  }

  static of(stateFolder: string, name: string): SandboxFolder {
    if (!SANDBOX_NAME.test(name))
      throw new UserError(`"${name}" cannot name a sandbox. Use up to 40 letters, digits, "_", "." and "-"`);
    // Some file systems know no case.
    return new SandboxFolder(path.join(stateFolder, 'sandboxes', name.toLowerCase()));
  }

  /** Undefined also for a format that this build does not know. */
  get record(): SandboxRecord | undefined {
    const record = readJson<SandboxRecord>(this.#file('sandbox.json'));
    return record?.version === FORMAT ? record : undefined;
  }

  /** Of two that want one name, one fails. */
  claim(record: SandboxRecord): void {
    const staged = path.join(path.dirname(this.path), `.${record.id}`);
    new SandboxFolder(staged).save(record);
    try {
      fs.renameSync(staged, this.path);
    } catch (error) {
      fs.rmSync(staged, { recursive: true, force: true });
      if (!['ENOTEMPTY', 'EEXIST', 'EPERM'].includes(codeOf(error) ?? '')) throw error;
      throw new UserError(
        `there is a sandbox "${record.name}" already. Choose another name, or run "swage sandbox rm ${record.name}"`,
      );
    }
  }

  save(record: SandboxRecord): void {
    writeAtomically(this.#file('sandbox.json'), JSON.stringify(record));
  }

  get usedAt(): number | undefined {
    return lstatIfPresent(this.#file('used'))?.mtimeMs;
  }

  noteUse(): void {
    fs.writeFileSync(this.#file('used'), '');
  }

  /** Whether something may have been written in it since its files were last saved. */
  get isUnsaved(): boolean {
    return readNote(this.#file(UNSAVED)) !== undefined;
  }

  set isUnsaved(isUnsaved: boolean) {
    if (isUnsaved) fs.writeFileSync(this.#file(UNSAVED), '');
    else removeFile(this.#file(UNSAVED));
  }

  readFiles(): SavedFiles {
    const saved = readJson<Record<keyof SavedFiles, []>>(this.#file('files.json'));
    if (!saved)
      throw new UserError(`${this.#file('files.json')} is missing or damaged, so the sandbox's changes are unknown`);
    return { base: new Map(saved.base), latest: new Map(saved.latest), ledger: new Map(saved.ledger) };
  }

  /** Also drops the contents that neither side has any more. */
  saveFiles({ base, latest, ledger }: SavedFiles): void {
    writeAtomically(
      this.#file('files.json'),
      JSON.stringify({ base: [...base], latest: [...latest], ledger: [...ledger] }),
    );
    const wanted = new Set([...base.values(), ...latest.values()].map(({ content }) => content));
    for (const hash of listIfPresent(this.#file('blobs'))) if (!wanted.has(hash)) removeFile(this.blobFile(hash));
  }

  blobFile(hash: string): string {
    return this.#file('blobs', hash);
  }

  bytesOf({ kind, content }: FileState): Buffer {
    return kind === 'link' ? Buffer.from(content) : fs.readFileSync(this.blobFile(content));
  }

  async remove(): Promise<void> {
    // In one step, so that a removal that is cut short does not keep the name taken.
    const aside = path.join(path.dirname(this.path), `.${crypto.randomUUID()}`);
    if (lstatIfPresent(this.path)) fs.renameSync(this.path, aside);
    await removeTree(aside);
  }

  #file(...names: string[]): string {
    return path.join(this.path, ...names);
  }
}
