import fs from 'node:fs';
import type http from 'node:http';
import type https from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config';
import { messageOf } from '../../../../schema/errors';
import type { Caller } from '../../../../schema/protocol';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { proxyFor } from '../../../system/proxy-choice';
import { askPlugin, type Credential } from './exec-plugin';
import { type KubeContext, readContext, type UserEntry } from './kubeconfig';

/** A credential plug-in that names no expiry would otherwise be run for every request. */
const CREDENTIALS_REUSED_MS = 10_000;

/** One context of the caller's kubeconfig: the way to its server, and credentials that are renewed as they expire. */
export class Access {
  #read: KubeContext;
  #library: KubeConfig | undefined;
  #credential: Credential | undefined;
  #options: { value: Promise<https.RequestOptions>; until: number; proxy: string | undefined } | undefined;
  #agent: { value: http.Agent; madeFor: string } | undefined;

  constructor(
    readonly files: string[],
    readonly context: string,
    public env: Caller['env'],
  ) {
    this.#read = readContext(files, context);
  }

  get server(): string {
    return this.#read.cluster.server;
  }

  get namespace(): string | undefined {
    return this.#read.namespace;
  }

  /** For messages, so without the proxy's password. */
  get route(): string {
    const proxy = this.#proxy?.replace(/\/\/.*@/, '//');
    return proxy ? `${this.server} through the proxy ${proxy}` : this.server;
  }

  options(): Promise<https.RequestOptions> {
    const proxy = this.#proxy;
    if (!this.#options || Date.now() > this.#options.until || proxy !== this.#options.proxy) {
      const value = this.#optionsThrough(proxy).catch((error) => {
        this.#options = undefined;
        throw new TaskEnd(
          'scheduling-failed',
          `cannot get credentials for the context "${this.context}": ${messageOf(error)}`,
        );
      });
      this.#options = { value, until: Date.now() + CREDENTIALS_REUSED_MS, proxy };
    }
    return this.#options.value;
  }

  /** After a 401, or when the file may have changed. */
  renew(): void {
    this.#read = readContext(this.files, this.context);
    this.#library = undefined;
    this.#credential = undefined;
    this.#options = undefined;
  }

  get #proxy(): string | undefined {
    const proxy = this.#read.cluster['proxy-url'] || proxyFor(this.server, this.env);
    if (proxy && !(URL.canParse(proxy) && /^(https?|socks5h?):/.test(proxy)))
      throw new TaskEnd(
        'scheduling-failed',
        `the proxy for the context "${this.context}" is no http, https or socks5 URL. See its "proxy-url", and HTTPS_PROXY`,
      );
    // Go leaves names to the proxy under either spelling.
    return proxy?.replace(/^socks5:/, 'socks5h:');
  }

  async #optionsThrough(proxyUrl: string | undefined): Promise<https.RequestOptions> {
    const { cluster } = this.#read;
    const isPlain = this.server.startsWith('http:');
    // Credentials do not travel in the clear, unless the cluster is marked as insecure.
    const user = isPlain && !cluster['insecure-skip-tls-verify'] ? {} : this.#read.user;
    const { token, clientCertificateData: cert, clientKeyData: key } = await this.#credentialOf(user);
    this.#library ??= libraryFor({ ...cluster, ...(isPlain && { 'insecure-skip-tls-verify': true }) }, user);
    Object.assign(this.#library.clusters[0] ?? {}, { proxyUrl });
    const options: https.RequestOptions = {
      ...(cert && { cert, key }),
      headers: { ...impersonationOf(user), ...(token && { Authorization: `Bearer ${token}` }) },
    };
    await this.#library.applyToHTTPSOptions(options);

    // The library makes a new agent each time, which would mean a new TLS handshake for each request.
    const { headers: _, agent, ...connection } = options;
    const madeFor = JSON.stringify([this.server, proxyUrl, connection]);
    if (this.#agent?.madeFor !== madeFor)
      this.#agent = { value: Object.assign(agent as http.Agent, { keepAlive: !isPlain }), madeFor };
    return { ...options, agent: this.#agent.value };
  }

  /** In kubectl's order. A token's file is read again each time, since such tokens are replaced as they expire. */
  async #credentialOf(user: UserEntry): Promise<Credential> {
    const { token, tokenFile, exec } = user;
    if (tokenFile && (!token || fs.existsSync(tokenFile))) return { token: fs.readFileSync(tokenFile, 'utf8').trim() };
    if (!exec || token || user.username || user['client-certificate'] || user['client-certificate-data'])
      return { token };
    const expiry = Date.parse(this.#credential?.expirationTimestamp ?? '');
    if (!this.#credential || !(expiry > Date.now() + CREDENTIALS_REUSED_MS))
      this.#credential = await askPlugin(exec, this.#read.cluster, this.env);
    return this.#credential;
  }
}

/** The library is left with certificates, agents and the old `auth-provider`s. */
function libraryFor(cluster: object, { exec: _, token: __, ...user }: UserEntry): KubeConfig {
  const name = 'only';
  const config = new KubeConfig();
  config.loadFromString(
    JSON.stringify({
      clusters: [{ name, cluster }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      'current-context': name,
    }),
  );
  return config;
}

function impersonationOf(user: UserEntry): http.OutgoingHttpHeaders {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return {
    ...(user['as-uid'] && { 'Impersonate-Uid': user['as-uid'] }),
    ...(user['as-groups']?.length && { 'Impersonate-Group': user['as-groups'] }),
    ...Object.fromEntries(extras.map(([name, values]) => [`Impersonate-Extra-${encodeURIComponent(name)}`, values])),
  };
}
