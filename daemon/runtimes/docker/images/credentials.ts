import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import type { AuthConfig } from 'dockerode';
import { codeOf, messageOf } from '../../../../schema/errors';
import type { Caller } from '../../../../schema/protocol';
import { ignore, orTimeout, tryOrUndefined } from '../../../system/async';
import { readJson } from '../../../system/files';
import { endProgram, startProgram } from '../../../system/programs';

const HUB = 'https://index.docker.io/v1/';
const HELPER_TIMEOUT_MS = 30_000;

interface DockerConfig {
  auths?: Record<string, { auth?: string; identitytoken?: string }>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

interface Credentials {
  authconfig?: AuthConfig;
  /** To follow the image's name in messages, if a helper has failed. A public image can still be pulled. */
  remark: string;
}

/** What `docker login` stored for an image's registry, if anything. */
export async function credentialsFor(image: string, configFolder: string, env: Caller['env']): Promise<Credentials> {
  const config = readJson<DockerConfig>(path.join(configFolder, 'config.json')) ?? {};
  const serveraddress = registryOf(image);
  const helper = config.credHelpers?.[serveraddress] ?? config.credsStore;
  const inFile = storedIn(config, serveraddress);
  const program = `docker-credential-${helper}`;
  try {
    return { authconfig: (helper && (await askHelper(program, serveraddress, env))) || inFile, remark: '' };
  } catch (error) {
    const why = codeOf(error) === 'ENOENT' ? 'was not found' : `failed: ${messageOf(error)}`;
    return { authconfig: inFile, remark: ` without the login of ${program}, which ${why}` };
  }
}

function storedIn(config: DockerConfig, serveraddress: string): AuthConfig | undefined {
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

/** Undefined if it has nothing for this registry. */
async function askHelper(program: string, serveraddress: string, env: Caller['env']): Promise<AuthConfig | undefined> {
  const child = startProgram(program, ['get'], { env });
  child.stdin.on('error', ignore).end(serveraddress);
  const ended = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);
  const answer = await orTimeout(HELPER_TIMEOUT_MS, ended);
  if (!answer) {
    endProgram(child);
    throw new Error(`no answer within ${HELPER_TIMEOUT_MS / 1000}s`);
  }
  const [[code, killer], stdout, stderr] = answer;
  if (code !== 0) {
    if (stdout.includes('credentials not found')) return undefined;
    // Helpers complain on either stream. What looks like an answer may hold the password.
    const said = stderr.trim() || (stdout.includes('{') ? '' : stdout.trim());
    throw new Error(said.split('\n').at(-1)?.slice(0, 300) || `it ended with ${code ?? killer}`);
  }
  const stored = tryOrUndefined(() => JSON.parse(stdout) as { Username?: string; Secret?: string });
  if (!stored) throw new Error('its answer is not JSON');
  const { Username: username, Secret: password } = stored;
  if (!password) return undefined;
  return username === '<token>'
    ? ({ serveraddress, identitytoken: password } as AuthConfig)
    : { serveraddress, username, password };
}
