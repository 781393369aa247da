// The logins that Docker's command line would use, for pulls, pushes and caches.
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { codeOf, messageOf } from '../../schema/errors';
import type { Caller } from '../../schema/protocol';
import { variableIn } from '../../schema/variable-names';
import { ignore, orTimeout, tryOrUndefined } from './async';
import { readJson } from './files';
import { endProgram, startProgram } from './programs';

const HUB = 'https://index.docker.io/v1/';
const HUB_HOST = /^(?:(?:index|registry-1)\.)?docker\.io$/;
const HELPER_TIMEOUT_MS = 30_000;

interface DockerConfig {
  auths?: Record<string, { auth?: string; username?: string; password?: string; identitytoken?: string } | null>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

/** As a Docker engine takes it. */
type AuthConfig = { serveraddress: string } & ({ username: string; password: string } | { identitytoken: string });

export interface Credentials {
  authconfig?: AuthConfig;
  /** To follow the image's name in messages, if a login could not be read. A public image can still be pulled. */
  remark: string;
}

export function dockerConfigFolder({ env, home }: Pick<Caller, 'env' | 'home'>): string {
  return env.DOCKER_CONFIG || path.join(home, '.docker');
}

/** The login for an image's registry, if any: that of `DOCKER_AUTH_CONFIG`, or else what `docker login` stored. */
export async function credentialsFor(image: string, configFolder: string, env: Caller['env']): Promise<Credentials> {
  const serveraddress = registryOf(image);
  const variable = variableIn(env, 'DOCKER_AUTH_CONFIG');
  const given = variable ? tryOrUndefined(() => JSON.parse(variable) as DockerConfig | null) : {};
  const first = given
    ? await credentialsIn(given, serveraddress, env)
    : { remark: ' without the login of DOCKER_AUTH_CONFIG, which is not JSON' };
  if (first.authconfig) return first;
  const stored = readJson<DockerConfig>(path.join(configFolder, 'config.json')) ?? {};
  const { authconfig, remark } = await credentialsIn(stored, serveraddress, env);
  return { authconfig, remark: first.remark || remark };
}

async function credentialsIn(config: DockerConfig, serveraddress: string, env: Caller['env']): Promise<Credentials> {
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
  const hostOf = (address: string) => {
    const [host = ''] = address.replace(/^https?:\/\//, '').split('/');
    return HUB_HOST.test(host) ? HUB : host;
  };
  const entry = Object.entries(config.auths ?? {}).find(([address]) => hostOf(address) === hostOf(serveraddress))?.[1];
  if (entry?.identitytoken) return { serveraddress, identitytoken: entry.identitytoken };
  const [, username = entry?.username, password = entry?.password] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(String(entry?.auth ?? ''), 'base64').toString()) ?? [];
  return username && password !== undefined ? { serveraddress, username, password } : undefined;
}

export function registryOf(image: string): string {
  const [first = '', rest] = image.split('/');
  return rest !== undefined && /[.:]|^localhost$/.test(first) && !HUB_HOST.test(first) ? first : HUB;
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
  const { Username: username = '', Secret: password } = stored;
  if (!password) return undefined;
  return username === '<token>' ? { serveraddress, identitytoken: password } : { serveraddress, username, password };
}
