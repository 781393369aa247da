import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import type { RunRecord } from '../../schema/reports';
import type { Files } from '../rigs/files';
import { project } from '../rigs/project';

export const COPY = { src: ['in'], generates: ['out'], cmds: ['cp in out'] };

/** A project with these tasks and a source `in`. `root` is laid over the build file's top level. */
export function cached(tasks: object, files: Files = {}, { root = {}, env = {} } = {}) {
  const p = project({ 'swage.yaml': { ...root, tasks }, in: 'one', ...files }, { env });
  type Options = Parameters<typeof p.json>[1];

  async function run(args: string[], options?: Options): Promise<RunRecord> {
    const record = await p.json(args, options);
    expect(record.phase, JSON.stringify(record)).toBe('succeeded');
    return record;
  }
  return {
    ...p,
    run,
    at: (file: string) => path.join(p.dir, file),
    define: (changed: object) => p.write('swage.yaml', { ...root, tasks: changed }),
    /** Runs, and gives the names of the tasks that the cache did not spare. */
    async ran(args: string[], options?: Options) {
      const { tasks: records } = await run(args, options);
      return records.filter(({ phase }) => phase !== 'cached').map(({ name }) => name);
    },
    /** Runs, and gives the record of the last task. */
    last: async (args: string[], options?: Options) => (await run(args, options)).tasks.at(-1),
    /** The files of a part of the local cache. */
    stored: (part: 'entries' | 'blobs') => filesIn(path.join(p.home, 'cache', part)),
  };
}

export function filesIn(folder: string): string[] {
  if (!fs.existsSync(folder)) return [];
  const paths = fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => path.join(folder, name));
  return paths.filter((file) => fs.lstatSync(file).isFile()).sort();
}
