import fs from 'node:fs';
import https from 'node:https';
import { GetObjectCommand, S3Client, S3ServiceException } from '@aws-sdk/client-s3';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { Upload } from '@aws-sdk/lib-storage';
import { Agent, type AgentConnectOpts } from 'agent-base';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { getProxyForUrl } from 'proxy-from-env';
import { messageOf } from '../../../schema/errors';
import type { BucketOptions } from './messages';

/** How long a server may stay silent. It bounds the wait without limiting the size of a transfer. */
const SILENCE_MS = 5000;
const PART_BYTES = 8 * 2 ** 20;
/** S3's own limit. */
const MOST_PARTS = 10_000;

/** A bucket as AWS's own tools would reach it, with this thread's variables. */
export class Bucket {
  #client: Promise<S3Client> | undefined;
  #isAnonymous = false;

  constructor(readonly options: BucketOptions) {}

  /** Gives an empty piece first, or none if there is no such object. */
  async *download(name: string, abortSignal: AbortSignal): AsyncGenerator<Uint8Array> {
    const client = await this.#connect();
    const found = await client.send(new GetObjectCommand(this.#placeOf(name)), { abortSignal }).catch((error) => {
      if (error.$metadata?.httpStatusCode !== 404 || error.name === 'NoSuchBucket') throw error;
    });
    if (!found) return;
    yield new Uint8Array();
    yield* found.Body as AsyncIterable<Uint8Array>;
  }

  async upload(
    name: string,
    file: string,
    abortController: AbortController,
    onSent: (bytes: number) => void,
  ): Promise<void> {
    const client = await this.#connect();
    const partSize = Math.max(PART_BYTES, Math.ceil(fs.statSync(file).size / MOST_PARTS));
    const params = { ...this.#placeOf(name), Body: fs.createReadStream(file) };
    const upload = new Upload({ client, params, partSize, queueSize: 3, abortController });
    let sent = 0;
    upload.on('httpUploadProgress', ({ loaded = sent }) => {
      onSent(loaded - sent);
      sent = loaded;
    });
    await upload.done().finally(() => params.Body.destroy());
  }

  explain(error: unknown): string {
    if (/^@smithy.* timed out/.test(messageOf(error))) return `the server was silent for ${SILENCE_MS / 1000}s`;
    if (!(error instanceof S3ServiceException)) return messageOf(error);
    const status = error.$metadata.httpStatusCode;
    const hint = status === 403 ? `. ${this.#adviceOnRefusal()}` : '';
    return `the server answered ${status} ${error.name}${hint}`;
  }

  #adviceOnRefusal(): string {
    const { env } = process;
    const profile = env.AWS_PROFILE ? `the profile "${env.AWS_PROFILE}"` : 'the default profile or a role';
    if (this.#isAnonymous) return `No AWS credentials were found in the variables, or for ${profile}`;
    return `Check that the credentials of ${keysIn(env) ? 'AWS_ACCESS_KEY_ID' : profile} may list, read and write the bucket`;
  }

  #placeOf(name: string) {
    const { bucket, prefix = '' } = this.options;
    return { Bucket: bucket, Key: [...prefix.split('/'), name].filter(Boolean).join('/') };
  }

  #connect(): Promise<S3Client> {
    this.#client ??= this.#makeClient();
    return this.#client;
  }

  async #makeClient(): Promise<S3Client> {
    const { env } = process;
    const { endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined } = this.options;
    const region =
      this.options.region ||
      env.AWS_REGION ||
      env.AWS_DEFAULT_REGION ||
      (await new S3Client().config.region().catch(() => 'us-east-1'));
    const requestHandler = { connectionTimeout: SILENCE_MS, socketTimeout: SILENCE_MS, httpsAgent: new ProxiedAgent() };
    const credentials = keysIn(env) ?? defaultProvider({ clientConfig: { region, requestHandler } });
    if (typeof credentials === 'function')
      await credentials().catch((error) => {
        if (!messageOf(error).includes('from any providers')) throw error;
        this.#isAnonymous = true;
      });
    const unsigned = {
      credentials: { accessKeyId: '', secretAccessKey: '' },
      signer: { sign: async <T>(request: T) => request },
    };
    return new S3Client({
      ...(this.#isAnonymous ? unsigned : { credentials }),
      region,
      endpoint,
      requestHandler,
      forcePathStyle: this.options.forcePathStyle ?? endpoint !== undefined,
      followRegionRedirects: true,
      // Other servers than Amazon's refuse these, and an archive has checksums of its own.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
    });
  }
}

/** They win over `AWS_PROFILE`, as with the aws command. The libraries would have it the other way round. */
function keysIn({
  AWS_ACCESS_KEY_ID: accessKeyId,
  AWS_SECRET_ACCESS_KEY: secretAccessKey,
  AWS_SESSION_TOKEN,
}: NodeJS.ProcessEnv) {
  return accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken: AWS_SESSION_TOKEN } : undefined;
}

/** Follows `HTTPS_PROXY` and `NO_PROXY`, for the bucket and for the services that give credentials. */
class ProxiedAgent extends Agent {
  connect(_: unknown, { host, port }: AgentConnectOpts) {
    const proxy = getProxyForUrl(`https://${host}:${port}`);
    return proxy ? new HttpsProxyAgent(proxy) : https.globalAgent;
  }
}
