// The testbed's registry.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished } from 'vitest';

export const newName = () => `127.0.0.1:5000/test/${randomUUID()}`;

/** Publishes an empty image for each of these architectures, under one name. */
export async function publishFor(name: string, architectures: string[]): Promise<void> {
  const api = `http://${name.replace('/', '/v2/')}`;
  const digestOf = (body: Buffer | string) => `sha256:${createHash('sha256').update(body).digest('hex')}`;
  const put = async (url: string, type: string, body: Buffer | string) => {
    const mediaType = `application/vnd.docker.${type}`;
    expect((await fetch(url, { method: 'PUT', body, headers: { 'content-type': mediaType } })).status).toBe(201);
    return { mediaType, size: body.length, digest: digestOf(body) };
  };
  const blob = async (type: string, body: Buffer | string) => {
    const { headers } = await fetch(`${api}/blobs/uploads/`, { method: 'POST' });
    return put(`${headers.get('location')}&digest=${digestOf(body)}`, type, body);
  };
  const manifest = (tag: string, kind: string, fields: object) => {
    const type = `distribution.${kind}.v2+json`;
    const body = JSON.stringify({ schemaVersion: 2, mediaType: `application/vnd.docker.${type}`, ...fields });
    return put(`${api}/manifests/${tag}`, type, body);
  };
  const tar = Buffer.alloc(1024);
  const layers = [await blob('image.rootfs.diff.tar.gzip', gzipSync(tar))];
  const manifests = [];
  for (const architecture of architectures) {
    const platform = { os: 'linux', architecture };
    const about = { ...platform, config: { Labels: { name } }, rootfs: { type: 'layers', diff_ids: [digestOf(tar)] } };
    const config = await blob('container.image.v1+json', JSON.stringify(about));
    manifests.push({ ...(await manifest(architecture, 'manifest', { config, layers })), platform });
  }
  await manifest('latest', 'manifest.list', { manifests });
}

/** What the registry has under a name with a tag or a digest. */
export async function manifestOf(name: string) {
  const [, host, repository, reference] = /^([^/]+)\/([^:@]+)[:@](.+)$/.exec(name);
  const docker = ['list.v2', 'v2'].map((kind) => `docker.distribution.manifest.${kind}`);
  const types = [...docker, 'oci.image.index.v1', 'oci.image.manifest.v1'];
  const headers = { accept: types.map((type) => `application/vnd.${type}+json`).join(', ') };
  const response = await fetch(`http://${host}/v2/${repository}/manifests/${reference}`, { headers });
  return { ...(await response.json()), digest: response.headers.get('docker-content-digest') };
}

/** Another address of it, which lets in only the user `me`. */
export async function guardedRegistry(): Promise<{ host: string; password: string }> {
  const password = randomUUID();
  const guard = http.createServer((request, response) => {
    const { url: path, method, headers } = request;
    if (headers.authorization !== `Basic ${btoa(`me:${password}`)}`)
      return void response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end();
    const passed = http.request({ host: '127.0.0.1', port: 5000, path, method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(passed);
  });
  await once(guard.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => guard.close().closeAllConnections());
  return { host: `127.0.0.1:${guard.address().port}`, password };
}
