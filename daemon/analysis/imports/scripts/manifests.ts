// The parts of `package.json` and of the package managers' settings that Swage reads.
import * as z from 'zod';
import { parseYaml } from '../../text/yaml-tree';
import { parseJson, type ReadFile, readAlong } from '../json-tree';

const texts = z.array(z.string());
const ranges = z.record(z.string(), z.string());

const catalogs = { catalog: ranges, catalogs: z.record(z.string(), ranges) };

const manifest = z
  .object({
    name: z.string(),
    version: z.string(),
    packageManager: z.string(),
    workspaces: z.union([texts, z.object({ packages: texts, ...catalogs }).partial()]),
    ...catalogs,
    overrides: z.unknown(),
    resolutions: z.unknown(),
    pnpm: z.object({ overrides: z.unknown() }).partial(),
    scripts: z.record(z.string(), z.unknown()),
    config: z.unknown(),
    dependencies: ranges,
    devDependencies: ranges,
    optionalDependencies: ranges,
    peerDependencies: ranges,
  })
  .partial();

const pnpmWorkspace = z
  .object({
    packages: texts,
    enablePrePostScripts: z.boolean(),
    linkWorkspacePackages: z.string(),
    overrides: z.unknown(),
    ...catalogs,
  })
  .partial();
const yarnSettings = z.object({ nodeLinker: z.string(), ...catalogs }).partial();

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

export function parseNpmSettings(path: string, text: string) {
  const [, linkWorkspacePackages] = /^\s*link-workspace-packages\s*=\s*["']?(\w+)/m.exec(text) ?? [];
  return { path, text, ...parseYaml(path, ''), linkWorkspacePackages };
}
