// Requests on a caller's behalf. Node's `fetch` would use the daemon's proxies and certificates, and not the caller's.
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import tls from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { codeOf, messageOf } from '../../schema/errors';
import type { Caller } from '../../schema/protocol';
import { formatDuration } from '../../schema/units';
import { variableIn } from '../../schema/variable-names';
import { abortable, backoffMs, ignore, onAbort, sleep, tryOrUndefined } from './async';
import { BUILD } from './build';
import { proxyFor } from './proxy-choice';

const MOST_REDIRECTS = 5;
const MOST_ATTEMPTS = 3;
const MOST_DOCUMENT_BYTES = 4 * 2 ** 20;
const IDLE_SOCKET_MS = 4000;

export interface Request {
  method?: string;
  headers?: Record<string, string>;
  /** Sent to the origin of the first address alone, wherever a redirect leads. */
  authorization?: string;
  /** A long one is a function, since it may have to be sent again. It needs a `content-length`. */
  body?: Buffer | (() => AsyncIterable<Uint8Array>);
  /** How long the server may keep us waiting at a stretch. It does not limit the size of a transfer. */
  silenceMs: number;
  signal: AbortSignal;
}

/** Its body must be read, or closed. */
export interface Response {
  /** After redirects. */
  url: URL;
  status: number;
  headers: http.IncomingHttpHeaders;
  body: AsyncIterable<Uint8Array>;
  close(): void;
}

/** `isPassing` says that another attempt may succeed. A connection that was lost has the code `ECONNRESET`. */
export class HttpError extends Error {
  readonly code?: string;
  readonly isPassing?: boolean;

  constructor(message: string, details: { code?: string; isPassing?: boolean } = {}) {
    super(message);
    this.code = details.code;
    this.isPassing = details.isPassing;
  }
}

/** Messages name hosts only, since an address may hold a signature or a proxy's password. */
export class HttpClient {
  readonly #plain = new http.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS });
  readonly #secure = new https.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS });
  #trust: tls.SecureContext | undefined;

  constructor(readonly env: Caller['env']) {}

  async send(first: URL, request: Request): Promise<Response> {
    const { method = 'GET', authorization } = request;
    for (let [url, redirects] = [first, 0]; ; redirects++) {
      const isHome = url.origin === first.origin;
      const response = await this.#exchange(url, { ...request, authorization: isHome ? authorization : undefined });
      const { status, headers } = response;
      if (![301, 302, 303, 307, 308].includes(status) || !headers.location) return response;
      response.close();
      if (redirects === MOST_REDIRECTS) throw new HttpError(`${first.host} redirects too often`);
      url = onwardAddress(url, headers.location);
      // A body may be a credential too.
      if (method !== 'GET' && method !== 'HEAD' && (status < 307 || url.origin !== first.origin))
        throw new HttpError(`${first.host} redirects a ${method} to ${url.host} (${status}), which is not followed`);
    }
  }

  async #exchange(url: URL, { method, body, authorization, silenceMs, signal, ...given }: Request): Promise<Response> {
    signal.throwIfAborted();
    const ending = new AbortController();
    const headers = {
      'user-agent': `swage/${BUILD.version}`,
      ...(Buffer.isBuffer(body) && { 'content-length': body.length }),
      ...given.headers,
      ...(authorization && { authorization }),
    };
    const { outgoing, peer } = this.#open(url, { method, headers }, ending.signal);
    const stopListening = onAbort(signal, () => ending.abort(signal.reason));
    let timer: NodeJS.Timeout | undefined;
    const awaitServer = () => {
      clearTimeout(timer);
      if (ending.signal.aborted) return;
      const message = `${peer} was silent for ${formatDuration(silenceMs)}`;
      timer = setTimeout(() => ending.abort(new HttpError(message, { code: 'ECONNRESET' })), silenceMs);
    };
    const release = () => {
      clearTimeout(timer);
      stopListening();
    };
    onAbort(ending.signal, () => {
      release();
      outgoing.destroy();
    });
    const failure = (error: unknown) => {
      const reason = ending.signal.aborted ? ending.signal.reason : troubleWith(peer, error);
      ending.abort();
      return reason;
    };

    const answered = new Promise<http.IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject);
      if (typeof body !== 'function') return void outgoing.end(body);
      pipeline(Readable.from(body(), { highWaterMark: 1 }).on('data', awaitServer), outgoing).catch(reject);
    });
    awaitServer();
    const incoming = await abortable(answered, ending.signal).catch((error) => Promise.reject(failure(error)));
    incoming.on('error', ignore);
    clearTimeout(timer);

    /** The time that the reader takes is not the server's. */
    async function* pieces(): AsyncGenerator<Uint8Array> {
      try {
        awaitServer();
        for await (const piece of incoming) {
          clearTimeout(timer);
          yield piece;
          awaitServer();
        }
        // A body that ends with its connection looks whole when that is cut.
        ending.signal.throwIfAborted();
      } catch (error) {
        throw failure(error);
      } finally {
        close();
      }
    }
    /** A connection whose exchange is complete serves the next. */
    function close(): void {
      release();
      if (incoming.complete && outgoing.writableFinished) incoming.resume();
      else ending.abort();
    }
    return { url, status: incoming.statusCode ?? 0, headers: incoming.headers, body: pieces(), close };
  }

  #open(url: URL, options: { method?: string; headers: http.OutgoingHttpHeaders }, signal: AbortSignal) {
    const named = proxyFor(url.href, this.env);
    const proxy = named === undefined ? undefined : tryOrUndefined(() => new URL(named));
    if (named && !/^https?:$/.test(proxy?.protocol ?? ''))
      throw new HttpError(`the proxy for ${url.host} is no http or https URL. See HTTPS_PROXY and HTTP_PROXY`);
    const peer = proxy ? `${url.host} (through the proxy ${proxy.host})` : url.host;
    const direct = (to: URL, more: https.RequestOptions & tls.ConnectionOptions) =>
      to.protocol === 'https:'
        ? https.request(to, { ...options, agent: this.#secure, ...this.#trusting(), ...more })
        : http.request(to, { ...options, agent: this.#plain, ...more });
    if (!proxy) return { peer, outgoing: direct(url, {}) };
    if (url.protocol === 'https:')
      return { peer, outgoing: direct(url, { agent: new HttpsProxyAgent(proxy, { signal, ...this.#trusting() }) }) };
    const login = proxy.username && decodeURIComponent(`${proxy.username}:${proxy.password}`);
    const headers = { ...options.headers, host: url.host, ...(login && { 'proxy-authorization': basic(login) }) };
    return { peer, outgoing: direct(new URL(proxy.origin), { path: url.href, headers }) };
  }

  #trusting(): { secureContext?: tls.SecureContext } {
    const file = variableIn(this.env, 'NODE_EXTRA_CA_CERTS');
    // Node too goes on without a file that it cannot read.
    const extra = file && !this.#trust && tryOrUndefined(() => fs.readFileSync(file, 'utf8'));
    if (extra) this.#trust = tls.createSecureContext({ ca: [...tls.rootCertificates, extra] });
    return { secureContext: this.#trust };
  }
}

/** An address that a server has named. It may not lead from HTTPS to HTTP. */
export function onwardAddress(from: URL, location: string): URL {
  const url = tryOrUndefined(() => new URL(location, from));
  if (!url || !/^https?:$/.test(url.protocol)) throw new HttpError(`${from.host} points to what is no web address`);
  if (from.protocol === 'https:' && url.protocol === 'http:')
    throw new HttpError(`${from.host} points to ${url.host} without TLS, which is not followed`);
  return url;
}

export function basic(userAndPassword: string): string {
  return `Basic ${Buffer.from(userAndPassword).toString('base64')}`;
}

/** A body that is meant to be short. */
export async function documentOf({ body, url }: Response): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of body) {
    pieces.push(piece);
    bytes += piece.length;
    if (bytes > MOST_DOCUMENT_BYTES) throw new HttpError(`the answer of ${url.host} is too long`);
  }
  return Buffer.concat(pieces);
}

/** Undefined if it is not JSON. */
export async function jsonOf<T>(response: Response): Promise<Partial<T> | undefined> {
  const document = await documentOf(response);
  return tryOrUndefined(() => JSON.parse(document.toString())) ?? undefined;
}

/** `said` is the server's own text, which is kept to a line. */
export function describeAnswer({ url, status }: Response, said: unknown): string {
  const line =
    typeof said === 'string'
      ? said
          .replace(/\p{Cc}+/gu, ' ')
          .slice(0, 200)
          .trim()
      : '';
  return `${url.host} answered ${status}${line && ` (${line})`}`;
}

export function isBusy({ status }: Response): boolean {
  return [408, 429, 500, 502, 503, 504].includes(status);
}

export async function withRetries<T>(signal: AbortSignal, action: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await action();
    } catch (error) {
      if (attempt === MOST_ATTEMPTS || !(error instanceof HttpError && error.isPassing)) throw error;
    }
    await sleep(backoffMs(attempt, 100, 1000), signal);
  }
}

function troubleWith(peer: string, error: unknown): HttpError {
  const code = codeOf(error) ?? '';
  if (/^(ECONNRESET|EPIPE|ETIMEDOUT|ERR_STREAM_PREMATURE_CLOSE)$/.test(code))
    return new HttpError(`the connection to ${peer} was lost`, { code: 'ECONNRESET', isPassing: code !== 'ETIMEDOUT' });
  if (code === 'EPROTO') return new HttpError(`${peer} does not speak TLS`, { code });
  if (/SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY)/.test(code))
    return new HttpError(`the certificate of ${peer} is not trusted. Name its issuer's in NODE_EXTRA_CA_CERTS`);
  return new HttpError(`${peer} cannot be reached (${code || messageOf(error)})`, { code });
}
