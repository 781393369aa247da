import { execFile } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';

/** Runs the Docker CLI against the testbed, and returns its lines. */
export async function docker(...args: string[]): Promise<string[]> {
  if (process.env.SWAGE_TESTBED !== '1') throw new Error('Docker is used only inside the testbed');
  const { stdout } = await promisify(execFile)('docker', args);
  return stdout.split('\n').filter(Boolean);
}

const ownedBy = (dir: string) => ['--quiet', '--filter', `label=swage.dev/workspace-path=${dir}`];

export const containersOf = (dir: string) => docker('ps', '--all', ...ownedBy(dir));
export const networksOf = (dir: string) => docker('network', 'ls', ...ownedBy(dir));
export const volumesOf = (dir: string) => docker('volume', 'ls', ...ownedBy(dir));

/** The containers and networks of a project. Volumes are meant to stay. */
export async function leftovers(dir: string): Promise<string[]> {
  return (await Promise.all([containersOf(dir), networksOf(dir)])).flat();
}

/** An engine has addresses for only some thirty networks, so one failed test must not starve the others. */
export async function removeAllOf(dir: string): Promise<void> {
  const remove = async (command: string[], ids: string[]) => ids.length && docker(...command, ...ids).catch(() => {});
  await remove(['rm', '--force', '--volumes'], await containersOf(dir));
  await remove(['network', 'rm'], await networksOf(dir));
  await remove(['volume', 'rm'], await volumesOf(dir));
}

/** The name of an image whose registry never answers. */
export async function silentImage(): Promise<string> {
  const registry = http.createServer(() => {}).listen(0, '127.0.0.1');
  onTestFinished(() => registry.close().closeAllConnections());
  await once(registry, 'listening');
  return `127.0.0.1:${registry.address().port}/slow`;
}
