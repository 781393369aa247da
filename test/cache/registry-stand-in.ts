import { createHash } from 'node:crypto';
import type http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { serve } from '../rigs/servers';

export const LOGIN = Buffer.from('tester:pass:word').toString('base64');

interface Options {
  auth?: 'basic' | 'bearer';
  /** Anybody may pull. */
  isPublic?: boolean;
  /** So many requests are good for each token. */
  tokenUses?: number;
  pem?: string;
  /** Goes first, and returns true if it has dealt with the request. */
  intercept?(request: http.IncomingMessage, response: http.ServerResponse): unknown;
}

/** As much of a registry as a cache uses, with what the real one of the testbed lacks: tokens, pages and faults. */
export async function standIn(options: Options = {}) {
  const [blobs, manifests] = [new Map<string, Buffer>(), new Map<string, Buffer>()];
  const tokens = new Map<string, { scope: string; uses: number }>();
  const requests: string[] = [];
  const digestOf = (content: Buffer) => `sha256:${createHash('sha256').update(content).digest('hex')}`;

  const tokenServer = await serve(async (request, response) => {
    const form = new URLSearchParams(
      request.method === 'POST' ? `${await buffer(request)}` : request.url?.split('?')[1],
    );
    const isKnown = request.headers.authorization === `Basic ${LOGIN}` || form.get('refresh_token') === 'refresh';
    const scope = form.getAll('scope').join(' ');
    if (form.get('service') !== 'stand in' || !(isKnown || (options.isPublic && scope.endsWith(':pull'))))
      return void response.writeHead(401).end('{"errors": [{"message": "who are\\nyou?"}]}');
    const token = `token-${tokens.size}`;
    tokens.set(`Bearer ${token}`, { scope, uses: options.tokenUses ?? Infinity });
    response.end(JSON.stringify(request.method === 'POST' ? { access_token: token } : { token }));
  }, options.pem);

  function allows({ method = '', headers: { authorization = '' } }: http.IncomingMessage): boolean {
    if (options.auth !== 'bearer') return !options.auth || authorization === `Basic ${LOGIN}`;
    const token = tokens.get(authorization);
    const action = { GET: 'pull', HEAD: 'pull', DELETE: 'delete' }[method] ?? 'push';
    return !!token && token.uses-- > 0 && new RegExp(`^repository:team/cache:\\S*${action}`).test(token.scope);
  }

  const registry = await serve(async (request, response) => {
    const { method } = request;
    const { pathname, searchParams: query } = new URL(request.url ?? '', 'http://host');
    const [kind, name = ''] = pathname.replace('/v2/team/cache/', '').split('/');
    requests.push(`${method} ${kind}`);
    if (options.intercept?.(request, response)) return;
    const body = await buffer(request);
    const answer = (status: number, headers = {}, content?: Buffer | string) =>
      void response.writeHead(status, headers).end(content);
    const challenge =
      options.auth === 'basic' ? 'Basic realm="x"' : `Bearer realm="${tokenServer.url}/token",service="stand in"`;
    if (!allows(request)) return answer(401, { 'www-authenticate': challenge });

    if (method === 'POST') return answer(202, { location: '/v2/team/cache/blobs/uploads/1?state=a%20b' });
    if (kind === 'tags') {
      const [tag, ...rest] = [...manifests.keys()].sort().filter((each) => each > (query.get('last') ?? ''));
      const link = rest.length ? { link: `</v2/team/cache/tags/list?last=${tag}>; rel="next"` } : {};
      return answer(200, link, JSON.stringify({ tags: tag ? [tag] : null }));
    }
    const held = kind === 'blobs' ? blobs : manifests;
    if (method === 'DELETE') {
      for (const [tag, content] of held) if (digestOf(content) === name) held.delete(tag);
      return answer(202);
    }
    if (method === 'PUT') {
      if (kind === 'blobs' && (query.get('digest') !== digestOf(body) || !request.url?.includes('state=a%20b&')))
        return answer(400);
      held.set(query.get('digest') ?? name, body);
      return answer(201);
    }
    const content = held.get(name);
    return content ? answer(200, { 'docker-content-digest': digestOf(content) }, content) : answer(404);
  }, options.pem);

  const backend = { type: 'registry', repository: `${registry.host}/team/cache` };
  return { ...registry, options, backend, blobs, manifests, tokens, requests };
}
