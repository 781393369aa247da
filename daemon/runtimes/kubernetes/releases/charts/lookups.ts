// Helm reads the cluster through a relay on this machine. Thus it has Swage's credentials, route and retries, can
// write nothing, and does not fail at a `lookup` of what is forbidden or not served.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import type net from 'node:net';
import { text } from 'node:stream/consumers';
import { type Api, asConnectionLost, hasStatus } from '../../client/api';
import { SecretValues } from './secret-values';

const KINDS_OF_A_GROUP = /^\/apis\/([^/]+\/[^/]+)$/;
const DISCOVERY = /^\/(version|api(\/v1)?|apis(\/[^/]+){0,2})$/;
const SECRETS = /^\/api\/v1(\/namespaces\/[^/]+)?\/secrets(\/|$)/;

/** What a chart's `lookup`s have read, over all renderings for one deployment. */
export class Lookups {
  readonly secrets = new SecretValues();
  hasAsked = false;
  hasAskedForSecret = false;

  constructor(
    readonly api: Api,
    readonly signal?: AbortSignal,
  ) {}

  /** Gives `use` the relay's address. Trouble with the cluster is thrown in place of what Helm makes of it. */
  async relayed<T>(use: (server: string) => Promise<T>): Promise<T> {
    // Helm sends no token without TLS, so it is the path that keeps this machine's other users out.
    const root = `/${randomUUID()}`;
    const troubles: unknown[] = [];
    const relay = http.createServer(async ({ method, url = '', headers }, response) => {
      response.setHeader('content-type', 'application/json');
      try {
        const isAllowed = method === 'GET' && url.startsWith(`${root}/`);
        const answer = isAllowed && (await this.#read(url.slice(root.length).replace(/\?.*/, ''), headers.accept));
        if (answer) response.setHeader('content-type', answer.type).end(answer.body);
        else response.writeHead(404).end();
      } catch (error) {
        troubles.push(error);
        response.writeHead(502).end();
      }
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    try {
      return await use(`http://127.0.0.1:${(relay.address() as net.AddressInfo).port}${root}`);
    } catch (error) {
      throw troubles[0] ?? error;
    } finally {
      relay.close().closeAllConnections();
    }
  }

  async #read(path: string, wanted = ''): Promise<{ type: string; body: string } | undefined> {
    const { api, signal } = this;
    const accept = wanted.includes('apidiscovery') ? wanted : undefined;
    // For a kind that is not served, Helm builds a path without one.
    if (path === '/api' && !accept) return undefined;
    const [, groupVersion] = KINDS_OF_A_GROUP.exec(path) ?? [];
    this.hasAsked ||= !DISCOVERY.test(path);
    // A group whose own server is down, such as that of metrics, must not hold up every chart.
    const absent = groupVersion ? [403, 404, 503] : [403, 404, 405];
    const answer = await api.retry(async () => {
      const response = await api
        .open(path, { accept, signal })
        .catch((error) => (hasStatus(error, ...absent) ? undefined : Promise.reject(error)));
      const type = response?.headers['content-type'] ?? 'application/json';
      return response && { type, body: await text(response).catch(asConnectionLost) };
    }, signal);
    if (SECRETS.test(path)) {
      this.hasAskedForSecret = true;
      const found = JSON.parse(answer?.body ?? '{}');
      for (const secret of found.items ?? [found]) this.secrets.add(secret);
    }
    if (answer || !groupVersion) return answer;
    const none = { kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources: [] };
    return { type: 'application/json', body: JSON.stringify(none) };
  }
}
