import fs from 'node:fs';
import path from 'node:path';

/** The real path of a program that is given by its path or is on PATH. */
export function findProgram(name: string): string | undefined {
  const folders = name.includes('/') ? ['.'] : (process.env.PATH ?? '').split(path.delimiter);
  const found = folders.map((folder) => path.resolve(folder, name)).find((file) => fs.existsSync(file));
  return found && fs.realpathSync(found);
}

export const findCodeServer = () => findProgram(process.env.CODE_SERVER || 'code-server');
export const findChromium = () => findProgram(process.env.CHROMIUM || 'chromium');
