import path from 'node:path';
import { analysisOf } from '../rigs/analysis';
import { type Files, tempFolder, writeFiles } from '../rigs/files';

/** JSON files by path. A member's manifest may stand under its name alone, and then lies in `packages/`. */
export function workspaceFiles(members: Record<string, object>, others: Record<string, unknown> = {}): Files {
  const manifests = Object.entries(members).map(([name, manifest]) => [
    `packages/${name}/package.json`,
    { name, version: '1.0.0', ...manifest },
  ]);
  const all = {
    'package.json': { name: 'root', workspaces: ['packages/*'] },
    ...Object.fromEntries(manifests),
    ...others,
  };
  const textOf = (file: string, content: unknown) =>
    file.endsWith('.json') && typeof content !== 'string' ? JSON.stringify(content, null, 2) : content;
  return Object.fromEntries(Object.entries(all).map(([file, content]) => [file, textOf(file, content)])) as Files;
}

export function analysedWorkspace(members: Record<string, object>, others: Record<string, unknown> = {}, env = {}) {
  const dir = tempFolder();
  writeFiles(dir, workspaceFiles(members, others));
  return analysisOf(path.join(dir, 'swage.yaml' in others ? 'swage.yaml' : 'package.json'), { env });
}
