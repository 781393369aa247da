import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { AwsV4Signer } from 'aws4fetch';
import { ARCHIVE_SUFFIX, type Backend, type OnSent } from './backends';

/** How long a server may stay silent. It bounds the wait without limiting the size of a transfer. */
const SILENCE_MS = 5000;

export interface Bucket {
  bucket: string;
  region?: string;
  endpoint?: string;
  prefix?: string;
  forcePathStyle?: boolean;
}

/** S3, and servers that speak its protocol. Credentials are the caller's `AWS_*` variables; without, it asks unsigned. */
export class S3Backend implements Backend {
  constructor(
    readonly options: Bucket,
    readonly env: Record<string, string | undefined>,
  ) {}

  get(key: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | undefined> {
    return this.#request('GET', key, signal);
  }

  async put(key: string, file: string, signal: AbortSignal, onSent: OnSent): Promise<void> {
    (await this.#request('PUT', key, signal, { file, onSent }))?.resume();
  }

  /** Undefined if there is no such object. */
  async #request(
    method: string,
    key: string,
    signal: AbortSignal,
    upload?: { file: string; onSent: OnSent },
  ): Promise<http.IncomingMessage | undefined> {
    const { url, headers } = await this.#sign(method, key);
    if (upload) headers['content-length'] = String(fs.statSync(upload.file).size);
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = (url.protocol === 'http:' ? http : https).request(
        url,
        { method, headers, signal, timeout: SILENCE_MS },
        resolve,
      );
      request.on('timeout', () =>
        request.destroy(new Error(`${url.host} did not answer within ${SILENCE_MS / 1000}s`)),
      );
      request.on('error', reject);
      if (upload)
        fs.createReadStream(upload.file)
          .on('data', upload.onSent)
          .on('error', (error) => request.destroy(error))
          .pipe(request);
      else request.end();
    });
    const { statusCode = 0, statusMessage } = response;
    if (statusCode < 300) return response;
    const code = /<Code>(\w+)</.exec(await text(response))?.[1];
    if (statusCode === 404 && !upload && code !== 'NoSuchBucket') return undefined;
    throw new Error(`${url.host} answered ${statusCode} ${code ?? statusMessage}`);
  }

  async #sign(method: string, key: string): Promise<{ url: URL; headers: Record<string, string> }> {
    const { env } = this;
    const { bucket, prefix = '', endpoint = env.AWS_ENDPOINT_URL } = this.options;
    const region = this.options.region ?? env.AWS_REGION ?? env.AWS_DEFAULT_REGION ?? 'us-east-1';
    const url = new URL(endpoint ?? `https://s3.${region}.amazonaws.com`);
    const inPath = this.options.forcePathStyle ?? endpoint !== undefined;
    if (!inPath) url.hostname = `${bucket}.${url.hostname}`;
    const segments = [inPath ? bucket : '', ...prefix.split('/'), key + ARCHIVE_SUFFIX].filter(Boolean);
    url.pathname = [url.pathname.replace(/\/$/, ''), ...segments.map(encodeURIComponent)].join('/');

    const {
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_SESSION_TOKEN: sessionToken,
    } = env;
    if (!accessKeyId || !secretAccessKey) return { url, headers: {} };
    const signer = new AwsV4Signer({
      method,
      url: url.href,
      service: 's3',
      region,
      accessKeyId,
      secretAccessKey,
      sessionToken,
    });
    return { url, headers: Object.fromEntries((await signer.sign()).headers) };
  }
}
