// Installation tokens of a GitHub App. A task gets the token, and never the App's key.
import { createPrivateKey, type KeyObject, sign } from 'node:crypto';
import { messageOf } from '../../../schema/errors';
import { faultInVariables, ONE_ARGUMENT, parsePermissions, parseReach } from '../../analysis/keys/github-app';
import { tryOrUndefined } from '../../system/async';
import { describeAnswer, HttpClient, HttpError, isBusy, jsonOf, withRetries } from '../../system/http';

const GITHUB = 'https://api.github.com';
const SILENCE_MS = 20_000;
/** GitHub takes a JWT that ends within ten minutes. A minute at either end allows for a clock that is off. */
const JWT_SECONDS = { before: 60, after: 540 };

/** What a provider's program would have had. */
export interface Surroundings {
  env: Record<string, string>;
  signal: AbortSignal;
  readFile(file: string): Promise<Buffer>;
  run(command: string[], env: Record<string, string>): Promise<Buffer>;
  mask(secret: Buffer): void;
}

type Ask = (address: string, body?: object) => Promise<{ status: number; said: string; id?: unknown; token?: unknown }>;

/** Messages quote neither the argument nor a variable, which may come from outside the build file. */
export async function githubAppToken(args: string[], around: Surroundings): Promise<Buffer> {
  const { env } = around;
  const [argument, surplus] = args;
  if (argument === undefined || surplus !== undefined) throw new Error(ONE_ARGUMENT);
  const { owner, repositories } = valid(parseReach(argument));
  const { GITHUB_APP_PERMISSIONS: listed, GITHUB_APP_ID: appId = '' } = env;
  const permissions = listed === undefined ? undefined : valid(parsePermissions(listed));
  const fault = faultInVariables(Object.keys(env).filter((name) => env[name]));
  if (fault) throw new Error(fault);

  const jwt = signedJwt(appId.trim(), await keyOf(around));
  around.mask(Buffer.from(jwt));
  const ask = apiOf(around, jwt);
  const installation = await installationOf(ask, owner, repositories[0]);
  const { status, said, token } = await ask(`app/installations/${installation}/access_tokens`, {
    repositories: repositories.length ? repositories : undefined,
    permissions,
  });
  if (status === 422) throw new Error(`${said}. Check that the App has been given these repositories and permissions`);
  if (status !== 201) throw new Error(said);
  if (typeof token !== 'string' || !token) throw new Error(`${said}, but gave no token. Check GITHUB_API_URL`);
  return Buffer.from(token);
}

function valid<T extends object>(parsed: T | string): T {
  if (typeof parsed === 'string') throw new Error(parsed);
  return parsed;
}

async function keyOf(around: Surroundings): Promise<KeyObject> {
  const pem = await readKey(around);
  around.mask(pem);
  const key = tryOrUndefined(() => createPrivateKey(pem));
  if (key?.asymmetricKeyType === 'rsa') return key;
  throw new Error("the App's key is not an RSA private key in PEM. Generate one on the App's settings page");
}

async function readKey({ env, readFile, run }: Surroundings): Promise<Buffer> {
  const { GITHUB_APP_KEY: text, GITHUB_APP_KEY_FILE: file, GITHUB_APP_KEY_SECRET: resource = '' } = env;
  // Where a variable can have one line only, a key is commonly written with `\n`.
  if (text) return Buffer.from(text.replaceAll('\\n', '\n'));
  if (file)
    return readFile(file).catch((error) => {
      throw new Error(`cannot read GITHUB_APP_KEY_FILE: ${messageOf(error)}`);
    });
  const [, project, secret, version] =
    /^projects\/([^/]+)\/secrets\/([^/]+)\/versions\/(\w[^/]*)$/.exec(resource) ?? [];
  if (!version)
    throw new Error('GITHUB_APP_KEY_SECRET must look like projects/<project>/secrets/<name>/versions/<version>');
  // Google's libraries read the first variable, and gcloud the second.
  const credentials = env.GOOGLE_APPLICATION_CREDENTIALS;
  const command = ['gcloud', 'secrets', 'versions', 'access', version, `--secret=${secret}`, `--project=${project}`];
  return run(command, credentials ? { CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE: credentials } : {}).catch((error) => {
    throw new Error(`cannot read GITHUB_APP_KEY_SECRET: ${messageOf(error)}`);
  });
}

function signedJwt(iss: string, key: KeyObject): string {
  const now = Math.floor(Date.now() / 1000);
  const claims = { iss, iat: now - JWT_SECONDS.before, exp: now + JWT_SECONDS.after };
  const content = [{ alg: 'RS256', typ: 'JWT' }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${content}.${sign('sha256', Buffer.from(content), key).toString('base64url')}`;
}

function apiOf({ env, signal }: Surroundings, jwt: string): Ask {
  const base = tryOrUndefined(() => new URL((env.GITHUB_API_URL || GITHUB).replace(/\/*$/, '/')));
  if (!/^https?:$/.test(base?.protocol ?? ''))
    throw new Error('GITHUB_API_URL must look like https://github.example.com/api/v3');
  const http = new HttpClient(env);
  return (address, body) =>
    withRetries(signal, async () => {
      const response = await http.send(new URL(address, base), {
        method: body ? 'POST' : 'GET',
        headers: { accept: 'application/vnd.github+json', ...(body && { 'content-type': 'application/json' }) },
        authorization: `Bearer ${jwt}`,
        body: body && Buffer.from(JSON.stringify(body)),
        silenceMs: SILENCE_MS,
        signal,
      });
      const { id, token, message } = (await jsonOf<Record<'id' | 'token' | 'message', unknown>>(response)) ?? {};
      // Before the text is cut, which could leave half of it.
      const said = describeAnswer(response, typeof message === 'string' && message.replaceAll(jwt, '***'));
      if (isBusy(response)) throw new HttpError(said, { isPassing: true });
      if (response.status === 401)
        throw new Error(`${said}. Check that the key is one of the App with GITHUB_APP_ID, and this machine's clock`);
      return { status: response.status, said, id, token };
    });
}

async function installationOf(ask: Ask, owner: string, repository: string | undefined): Promise<number> {
  let answer = await ask(repository ? `repos/${owner}/${repository}/installation` : `orgs/${owner}/installation`);
  if (answer.status === 404 && !repository) answer = await ask(`users/${owner}/installation`);
  const { status, said, id } = answer;
  if (status === 404) throw new Error(`${said}. Check the name, and that the App is installed there`);
  if (status !== 200) throw new Error(said);
  if (typeof id !== 'number') throw new Error(`${said}, but named no installation. Check GITHUB_API_URL`);
  return id;
}
