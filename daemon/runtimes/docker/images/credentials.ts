import { execFile } from 'node:child_process';
import path from 'node:path';
import type { AuthConfig } from 'dockerode';
import type { Caller } from '../../../../schema/protocol';
import { readJson } from '../../../system/files';

const HUB = 'https://index.docker.io/v1/';
const HELPER_TIMEOUT_MS = 30_000;

interface DockerConfig {
  auths?: Record<string, { auth?: string; identitytoken?: string }>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

/** What `docker login` stored for an image's registry, if anything. */
export async function credentialsFor(
  image: string,
  configFolder: string,
  env: Caller['env'],
): Promise<AuthConfig | undefined> {
  const config = readJson<DockerConfig>(path.join(configFolder, 'config.json')) ?? {};
  const serveraddress = registryOf(image);
  const helper = config.credHelpers?.[serveraddress] ?? config.credsStore;
  const stored = helper ? await askHelper(helper, serveraddress, env) : undefined;
  if (stored?.Username === '<token>') return { serveraddress, identitytoken: stored.Secret } as AuthConfig;
  if (stored) return { serveraddress, username: stored.Username, password: stored.Secret };

  const hostOf = (address: string) => address.replace(/^https?:\/\//, '').split('/')[0];
  const entry = Object.entries(config.auths ?? {}).find(([address]) => hostOf(address) === hostOf(serveraddress))?.[1];
  if (entry?.identitytoken) return { serveraddress, identitytoken: entry.identitytoken } as AuthConfig;
  const [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(entry?.auth ?? '', 'base64').toString()) ?? [];
  return username ? { serveraddress, username, password } : undefined;
}

export function registryOf(image: string): string {
  const [first = '', rest] = image.split('/');
  return rest !== undefined && /[.:]|^localhost$/.test(first) && first !== 'docker.io' ? first : HUB;
}

/** A helper that has nothing, or is not installed, leaves the pull anonymous. */
function askHelper(
  helper: string,
  registry: string,
  env: Caller['env'],
): Promise<{ Username: string; Secret: string } | undefined> {
  return new Promise((resolve) => {
    const child = execFile(
      `docker-credential-${helper}`,
      ['get'],
      { env, timeout: HELPER_TIMEOUT_MS, windowsHide: true },
      (error, stdout) => {
        try {
          resolve(error ? undefined : JSON.parse(stdout));
        } catch {
          resolve(undefined);
        }
      },
    );
    child.stdin?.on('error', () => {}).end(registry);
  });
}
