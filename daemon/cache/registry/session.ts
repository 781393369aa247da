// Logging in to a registry, and saying why it refuses.
import { codeOf, messageOf } from '../../../schema/errors';
import type { Repository } from '../../analysis/keys/repository';
import type { Outside } from '../../analysis/variables/variables';
import { abortable, ignore, SharedWork } from '../../system/async';
import { type Credentials, credentialsFor, dockerConfigFolder } from '../../system/docker-logins';
import {
  basic,
  describeAnswer,
  HttpClient,
  HttpError,
  isBusy,
  jsonOf,
  onwardAddress,
  type Request,
  type Response,
} from '../../system/http';

/** What a token is asked for. A reader asks for no more than `pull`, since some registries refuse the whole. */
export type Access = 'pull' | 'pull,push' | 'pull,delete';

export interface Call extends Omit<Request, 'authorization' | 'silenceMs'> {
  access: Access;
  /** The statuses that are no error. */
  expected: number[];
  silenceMs?: number;
}

const VERBS: Record<Access, string> = { pull: 'read', 'pull,push': 'push to', 'pull,delete': 'delete from' };

/** One caller's requests to one repository. Nobody's login is read until the registry asks for it. */
export class Session {
  readonly #http: HttpClient;
  readonly #base: URL;
  readonly #authorizations = new Map<Access, SharedWork<string | undefined>>();
  #credentials: Promise<Credentials> | undefined;

  constructor(
    readonly repository: Repository,
    readonly outside: Pick<Outside, 'env' | 'home'>,
    readonly silenceMs: number,
  ) {
    this.#http = new HttpClient(outside.env);
    this.#base = new URL(`/v2/${repository.name}/`, repository.origin);
  }

  /** `address` is relative to the repository, or one that the registry has named. */
  async send(address: string | URL, { access, expected, ...given }: Call): Promise<Response> {
    const url = new URL(address, this.#base);
    const request = { silenceMs: this.silenceMs, ...given };
    const attempt = async (login: SharedWork<string | undefined> | undefined) => {
      const authorization = this.#isOwn(url) ? await login?.wait(request.signal) : undefined;
      return this.#http.send(url, { ...request, authorization }).catch((error) => {
        if (codeOf(error) !== 'EPROTO') throw error;
        throw new HttpError(`${messageOf(error)}. For a registry with plain HTTP, set "insecure: true"`);
      });
    };
    const used = this.#authorizationFor(access);
    let response = await attempt(used);
    // Also when a token has expired. A server that the registry has passed us on to gets no login by asking.
    if (response.status === 401 && this.#isOwn(url) && this.#isOwn(response.url)) {
      const challenge = response.headers['www-authenticate'] ?? '';
      response.close();
      const current = this.#authorizationFor(access);
      const renewed =
        current && current !== used ? current : new SharedWork((signal) => this.#logIn(challenge, access, signal));
      this.#authorizations.set(access, renewed);
      response = await attempt(renewed);
    }
    if (expected.includes(response.status)) return response;
    throw await this.#refusal(response, access, request.signal);
  }

  #isOwn({ origin }: URL): boolean {
    return origin === this.#base.origin;
  }

  #authorizationFor(access: Access): SharedWork<string | undefined> | undefined {
    const authorization = this.#authorizations.get(access);
    return authorization?.isAborted ? undefined : authorization;
  }

  async #logIn(challenge: string, access: Access, signal: AbortSignal): Promise<string | undefined> {
    try {
      const { authconfig: login } = await this.#readCredentials(signal);
      const password = login && 'password' in login ? basic(`${login.username}:${login.password}`) : undefined;
      const bearer = bearerChallengeIn(challenge);
      if (!bearer) return password;

      const realm = onwardAddress(this.#base, bearer.realm);
      const wanted = new Set([`repository:${this.repository.name}:${access}`, ...bearer.scopes]);
      const request: Request = { signal, silenceMs: this.silenceMs };
      if (login && 'identitytoken' in login) {
        const form = new URLSearchParams({
          grant_type: 'refresh_token',
          refresh_token: login.identitytoken,
          client_id: 'swage',
          service: bearer.service ?? '',
          scope: [...wanted].join(' '),
        });
        request.method = 'POST';
        request.headers = { 'content-type': 'application/x-www-form-urlencoded' };
        request.body = Buffer.from(form.toString());
      } else {
        if (bearer.service) realm.searchParams.set('service', bearer.service);
        for (const scope of wanted) realm.searchParams.append('scope', scope);
        request.authorization = password;
      }
      const response = await this.#http.send(realm, request);
      if (response.status !== 200) throw await this.#refusal(response, access, signal);
      const answer = await jsonOf<{ token: unknown; access_token: unknown }>(response);
      const token = answer?.token || answer?.access_token;
      if (typeof token !== 'string' || !/^[!-~]+$/.test(token)) throw new HttpError(`${realm.host} gave no token`);
      return `Bearer ${token}`;
    } catch (error) {
      // So that another attempt asks again. One that was aborted may have a successor.
      if (!signal.aborted) this.#authorizations.delete(access);
      throw error;
    }
  }

  #readCredentials(signal: AbortSignal): Promise<Credentials> {
    const { outside, repository } = this;
    this.#credentials ??= credentialsFor(
      `${this.#base.host}/${repository.name}`,
      dockerConfigFolder(outside),
      outside.env,
    );
    return abortable(this.#credentials, signal);
  }

  async #refusal(response: Response, access: Access, signal: AbortSignal): Promise<HttpError> {
    const answer = await jsonOf<{ errors: { message?: unknown }[] }>(response).catch(ignore);
    const said = describeAnswer(response, answer?.errors?.[0]?.message);
    const { status } = response;
    if (status === 405 && access === 'pull,delete')
      return new HttpError(`${said}. It does not let results be deleted: use its own clean-up in place of "retention"`);
    // A registry that is a mirror, or is in maintenance.
    if (status === 405) return new HttpError(said, { code: 'EACCES' });
    if (status !== 401 && status !== 403) return new HttpError(said, { isPassing: isBusy(response) });
    const { authconfig, remark } = await this.#readCredentials(signal);
    const { host } = this.#base;
    const advice = authconfig
      ? `Check that your login may ${VERBS[access]} ${this.repository.name}`
      : `Run "docker login${host === 'registry-1.docker.io' ? '' : ` ${host}`}", or set DOCKER_AUTH_CONFIG`;
    return new HttpError(`${said}${remark}. ${advice}`, { code: 'EACCES' });
  }
}

function bearerChallengeIn(header: string): { realm: string; service?: string; scopes: string[] } | undefined {
  const parameters = /(?:^|,\s*)Bearer\s+(.*)/i.exec(header)?.[1] ?? '';
  const pairs = [...parameters.matchAll(/(\w+)=(?:"([^"]*)"|([^,\s]*))/g)];
  const named = (name: string) => {
    const [, , quoted, bare] = pairs.find(([, key]) => key?.toLowerCase() === name) ?? [];
    return quoted ?? bare;
  };
  const realm = named('realm');
  return realm
    ? { realm, service: named('service'), scopes: named('scope')?.split(' ').filter(Boolean) ?? [] }
    : undefined;
}
