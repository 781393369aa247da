import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';

/** An object is written as YAML. */
export type Content = string | Uint8Array | object;
export type Files = Record<string, Content>;

/** A folder, by its real path, that is removed when the test finishes. */
export function tempFolder(): string {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'swage-test-')));
  onTestFinished(() => removeTree(folder));
  return folder;
}

/** Begins again whenever a daemon has written to a folder between its listing and its removal. */
export function removeTree(target: string, tries = 100): void {
  try {
    fs.rmSync(target, { recursive: true, force: true });
  } catch (error) {
    if (error.code !== 'ENOTEMPTY' || !tries) throw error;
    removeTree(target, tries - 1);
  }
}

/** For a folder that a daemon keeps putting back. */
export function removeAtOnce(folder: string): void {
  if (!fs.existsSync(folder)) return;
  fs.renameSync(folder, `${folder}.deleted`);
  removeTree(`${folder}.deleted`);
}

export function writeFiles(folder: string, files: Files): void {
  for (const [name, content] of Object.entries(files)) {
    const file = path.resolve(folder, name);
    const isRaw = typeof content === 'string' || content instanceof Uint8Array;
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, isRaw ? content : stringify(content, { aliasDuplicateObjects: false, lineWidth: 0 }));
  }
}

/** The files of a project in examples/, without what running it in place has left. */
export function example(name: string): Files {
  const folder = path.join(import.meta.dirname, '../../examples', name);
  const files = fs
    .readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.split(path.sep)[0] !== 'out' && fs.statSync(path.join(folder, file)).isFile());
  return Object.fromEntries(files.map((file) => [file, fs.readFileSync(path.join(folder, file), 'utf8')]));
}
