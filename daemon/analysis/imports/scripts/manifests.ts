// The parts of `package.json` and `pnpm-workspace.yaml` that Swage reads.
import * as z from 'zod';
import { parseYaml } from '../../yaml-tree';
import { parseJson, type ReadFile, readAlong } from '../json-tree';

const texts = z.array(z.string());
const ranges = z.record(z.string(), z.string());

const manifest = z
  .object({
    name: z.string(),
    version: z.string(),
    packageManager: z.string(),
    workspaces: z.union([texts, z.object({ packages: texts.optional() })]),
    scripts: z.record(z.string(), z.unknown()),
    config: z.unknown(),
    dependencies: ranges,
    devDependencies: ranges,
    optionalDependencies: ranges,
    peerDependencies: ranges,
  })
  .partial();

const pnpmWorkspace = z.object({ packages: texts, enablePrePostScripts: z.boolean() }).partial();
const yarnSettings = z.object({ nodeLinker: z.string() }).partial();

export type Manifest = ReadFile<z.infer<typeof manifest>>;

export function parseManifest(path: string, text: string): Manifest {
  return readAlong(manifest, parseJson(path, text));
}

export function parsePnpmWorkspace(path: string, text: string) {
  return readAlong(pnpmWorkspace, { path, text, ...parseYaml(path, text) });
}

export function parseYarnSettings(path: string, text: string) {
  return readAlong(yarnSettings, { path, text, ...parseYaml(path, text) });
}
