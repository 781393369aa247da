import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../system/async';
import { sha256 } from '../../system/hash';
import type { Lock } from './lock';
import { readNpmLock } from './npm-lock';

/** The YAML and JSONC parsers are evaluated only for a project that needs them. */
const READERS: Record<string, () => Promise<(text: string) => Lock | undefined>> = {
  'package-lock.json': async () => readNpmLock,
  'npm-shrinkwrap.json': async () => readNpmLock,
  'pnpm-lock.yaml': async () => (await import('./pnpm-lock')).readPnpmLock,
  'yarn.lock': async () => (await import('./yarn-lock')).readYarnLock,
  'bun.lock': async () => (await import('./bun-lock')).readBunLock,
};

const lastByFile = new Map<string, { content: string; lock: Promise<Lock | undefined> }>();

/** Undefined for a format that is not known, a broken file, and one that no longer has the hash `content`. */
export function readLock(file: string, content: string): Promise<Lock | undefined> {
  const last = lastByFile.get(file);
  if (last?.content === content) return last.lock;
  const bytes = readIfSame(file, content);
  if (!bytes) return Promise.resolve(undefined);
  const lock = parseLock(file, bytes.toString());
  lastByFile.set(file, { content, lock });
  return lock;
}

export async function parseLock(file: string, text: string): Promise<Lock | undefined> {
  const read = await READERS[path.basename(file)]?.();
  return tryOrUndefined(() => read?.(text));
}

export function readIfSame(file: string, content: string): Buffer | undefined {
  const bytes = tryOrUndefined(() => fs.readFileSync(file));
  return bytes && sha256(bytes) === content ? bytes : undefined;
}
