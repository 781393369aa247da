// Requests are made here and not by the library's generated clients, which drop fields that their models do not
// know, have no deadlines, and do not retry.

import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubernetesObject } from '@kubernetes/client-node';
import { messageOf } from '../../../../schema/errors';
import { isTaskEnd, TaskEnd } from '../../../engine/runtime/task-end';
import { backoffMs, sleep } from '../../../system/async';
import type { Access } from './access';

const SILENCE_MS = 15_000;
/** How long to keep trying a server that has answered before, and one that never has. */
const PATIENCE_MS = { known: 60_000, unknown: 2000 };
/** A server that has just come back answers before it has read its accounts and roles, and so refuses everyone. */
const WARMING_MS = 15_000;

/** The server's own refusal. */
export class ApiError extends TaskEnd {
  constructor(
    readonly status: number,
    /** The server's own words. */
    readonly said: string,
    readonly retryAfterMs?: number,
  ) {
    super('scheduling-failed', describeRefusal(status, said));
  }
}

/** A connection that failed or was cut. What used it may be tried again. */
export class ConnectionLost extends Error {
  /** Whether it did its work until then, so that the cut starts a new spell of trouble. */
  hasWorked = false;
}

export type Query = Record<string, string | string[] | number | boolean | undefined>;

interface Call {
  method?: string;
  query?: Query;
  /** A text is sent as it is. */
  body?: unknown;
  contentType?: string;
  accept?: string;
  signal?: AbortSignal;
  /** For streams: how long the server may stay silent. */
  silenceMs?: number;
  onWarning?(warning: string): void;
}

export class Api {
  #hasAnswered = false;
  #absentAt = 0;

  constructor(readonly access: Access) {}

  urlOf(path: string, query: Query = {}): URL {
    const url = new URL(this.access.server + path);
    for (const [name, values] of Object.entries(query))
      for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
    return url;
  }

  call<T>(path: string, call: Call = {}): Promise<T> {
    return this.retry(
      async () => JSON.parse(await text(await this.open(path, call)).catch(asConnectionLost)),
      call.signal,
    );
  }

  /** Undefined if there is no such object. */
  get<T>(path: string, call?: Call): Promise<T | undefined> {
    return this.call<T>(path, call).catch(ifNotFound);
  }

  async list<T>(path: string, query?: Query): Promise<T[]> {
    return (await this.call<{ items: T[] }>(path, { query })).items;
  }

  /** Server-side apply, which is safe to repeat. */
  apply<T extends KubernetesObject>(collection: string, object: T, call: Call = {}): Promise<T> {
    const query = { fieldManager: 'swage', force: true, fieldValidation: 'Strict', ...call.query };
    const path = `${collection}/${encodeURIComponent(object.metadata?.name ?? '')}`;
    return this.call<T>(path, {
      ...call,
      method: 'PATCH',
      contentType: 'application/apply-patch+yaml',
      body: call.body ?? object,
      query,
    });
  }

  /** Unlike an apply, it does not bring a deleted object back. */
  merge<T>(path: string, body: object): Promise<T> {
    return this.call<T>(path, {
      method: 'PATCH',
      contentType: 'application/merge-patch+json',
      query: { fieldManager: 'swage' },
      body,
    });
  }

  async delete(path: string, query?: Query): Promise<void> {
    await this.call(path, { method: 'DELETE', query: { propagationPolicy: 'Background', ...query } }).catch(ifNotFound);
  }

  /** One try. */
  async open(
    path: string,
    { method = 'GET', query, body, contentType, accept, signal, silenceMs = SILENCE_MS, onWarning }: Call,
  ): Promise<http.IncomingMessage> {
    const url = this.urlOf(path, query);
    const options = await this.access.options();
    const payload = typeof body === 'string' ? body : body === undefined ? '' : JSON.stringify(body);
    const headers = {
      ...options.headers,
      ...(accept && { accept }),
      'content-type': contentType ?? 'application/json',
      'content-length': Buffer.byteLength(payload),
    };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = (url.protocol === 'http:' ? http : https).request(
        url,
        { ...options, method, headers, signal, timeout: silenceMs },
        resolve,
      );
      request.on('timeout', () => request.destroy(new Error(`no answer within ${silenceMs / 1000}s`)));
      request.on('error', reject).end(payload);
    }).catch(asConnectionLost);
    await this.check(response);
    if (response.headers.warning) onWarning?.(response.headers.warning);
    return response;
  }

  /** Throws the server's refusal, if the response is one. */
  async check(response: http.IncomingMessage): Promise<void> {
    this.#hasAnswered = true;
    const { statusCode = 0, headers } = response;
    if (statusCode < 300) return;
    const body = await text(response).catch(() => '');
    // An apply with an unknown field or a malformed value is answered with 500, though no retry can help.
    const status = /failed to (create typed patch|convert new) object/.test(body) ? 400 : statusCode;
    throw new ApiError(status, messageIn(body), Number(headers['retry-after']) * 1000 || undefined);
  }

  /** Repeats an action after a cut, a 429 or a 5xx, with backoff, and once after a 401, with fresh credentials. */
  async retry<T>(action: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    let failingSince: number | undefined;
    let hasRenewed = false;
    // Another action may give up first, and the server then counts as never heard.
    let wasKnown = false;
    for (let attempt = 0; ; attempt++) {
      const startedAt = Date.now();
      wasKnown ||= this.#hasAnswered;
      try {
        return await action();
      } catch (error) {
        signal?.throwIfAborted();
        const status = error instanceof ApiError ? error.status : undefined;
        if (status === 401 && !hasRenewed) {
          hasRenewed = true;
          this.access.renew();
          continue;
        }
        const isAbsent = error instanceof ConnectionLost || (status ?? 0) >= 500;
        if (isAbsent) this.#absentAt = Date.now();
        const isWarming = hasStatus(error, 401, 403) && Date.now() - this.#absentAt < WARMING_MS;
        if (!(isAbsent || isWarming || status === 429)) throw error;
        // A stream that lasted has made progress, so its cut starts a new spell of trouble.
        if (Date.now() - startedAt > 2 * SILENCE_MS || (error as ConnectionLost).hasWorked)
          [failingSince, attempt, hasRenewed] = [undefined, 0, false];
        failingSince ??= Date.now();
        if (Date.now() - failingSince > PATIENCE_MS[this.#hasAnswered ? 'known' : 'unknown'])
          throw this.#giveUp(error, wasKnown);
        await sleep((error as ApiError).retryAfterMs ?? backoffMs(attempt, 100, 3000) * (0.5 + Math.random()), signal);
      }
    }
  }

  #giveUp(error: unknown, wasKnown: boolean): unknown {
    if (!(error instanceof ConnectionLost)) return error;
    const phase = wasKnown || this.#hasAnswered ? 'unknown' : 'scheduling-failed';
    this.#hasAnswered = false;
    return new TaskEnd(
      phase,
      `cannot reach the cluster "${this.access.context}" at ${this.access.route}: ${error.message}`,
    );
  }
}

export function asConnectionLost(error: unknown): never {
  throw isTaskEnd(error) || error instanceof ConnectionLost ? error : new ConnectionLost(messageOf(error));
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A Role may leave out the kinds that its project does not use. */
export function ifForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
  return undefined;
}

function ifNotFound(error: unknown): undefined {
  if (!hasStatus(error, 404)) throw error;
  return undefined;
}

function messageIn(body: string): string {
  try {
    return JSON.parse(body).message ?? body;
  } catch {
    // A proxy in between answers in plain text.
    return body.trim().slice(0, 500);
  }
}

function describeRefusal(status: number, said: string): string {
  if (status === 401) return 'the cluster does not accept your credentials (401). Log in again';
  const isRole = status === 403 && / cannot /.test(said);
  return `the cluster refused (${status}): ${said}${isRole ? '. examples/cluster/role.yaml in Swage lists the permissions that it needs' : ''}`;
}
