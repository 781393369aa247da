import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { until } from './wait';

/** An object is written as YAML. */
export type Content = string | Uint8Array | object;
export type Files = Record<string, Content>;

/** A folder, by its real path, that is removed when the test finishes. */
export function tempFolder(): string {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'swage-test-')));
  // A daemon that was still starting, or is on its way out, may write to it meanwhile.
  const remove = () => {
    try {
      fs.rmSync(folder, { recursive: true, force: true });
      return true;
    } catch (error) {
      if (error.code !== 'ENOTEMPTY') throw error;
    }
  };
  onTestFinished(() => until(remove, `the removal of ${folder}`));
  return folder;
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
