import fs from 'node:fs';
import https from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config';
import { messageOf } from '../../../../schema/errors';
import type { Caller } from '../../../../schema/protocol';
import { closest, didYouMean } from '../../../analysis/problem';
import { TaskEnd } from '../../../engine/runtime/task-end';

/** A credential plug-in that names no expiry would otherwise be run for every request. */
const CREDENTIALS_REUSED_MS = 10_000;

/** One context of the caller's kubeconfig: the server, and credentials that are renewed as they expire. */
export class Access {
  readonly #agent = new https.Agent({ keepAlive: true });
  #config: KubeConfig;
  #options: { value: Promise<https.RequestOptions>; until: number } | undefined;

  constructor(
    readonly files: string[],
    readonly context: string,
    public env: Caller['env'],
  ) {
    this.#config = this.#load();
  }

  get server(): string {
    return this.#config.getCurrentCluster()?.server.replace(/\/$/, '') ?? '';
  }

  options(): Promise<https.RequestOptions> {
    if (!this.#options || Date.now() > this.#options.until) {
      const options: https.RequestOptions = {};
      const isDirect = !this.#config.getCurrentCluster()?.proxyUrl && this.server.startsWith('https:');
      const value = this.#config.applyToHTTPSOptions(options).then(
        // The library makes a new agent each time, which would mean a new TLS handshake for each request.
        () => (isDirect ? { ...options, agent: this.#agent } : options),
        (error) => {
          this.#options = undefined;
          throw new TaskEnd(
            'scheduling-failed',
            `cannot get credentials for the context "${this.context}": ${messageOf(error)}`,
          );
        },
      );
      this.#options = { value, until: Date.now() + CREDENTIALS_REUSED_MS };
    }
    return this.#options.value;
  }

  /** After a 401, or when the file may have changed. */
  renew(): void {
    this.#config = this.#load();
    this.#options = undefined;
  }

  /** As with kubectl, the first file to define a name wins. */
  #load(): KubeConfig {
    const present = this.files.filter((file) => fs.existsSync(file));
    if (!present.length) throw new TaskEnd('scheduling-failed', `there is no kubeconfig at ${this.files.join(' or ')}`);
    const configs = present.map((file) => {
      const config = new KubeConfig();
      try {
        config.loadFromFile(file, { onInvalidEntry: 'filter' });
      } catch (error) {
        // The parser's message quotes the file, which holds credentials.
        throw new TaskEnd(
          'scheduling-failed',
          `cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`,
        );
      }
      return config;
    });
    const contexts = configs.flatMap((config) => config.contexts);
    const context = contexts.find(({ name }) => name === this.context);
    const cluster = configs.flatMap((config) => config.clusters).find(({ name }) => name === context?.cluster);
    if (!context || !cluster) {
      const hint = didYouMean(
        closest(
          this.context,
          contexts.map(({ name }) => name),
        ),
      );
      throw new TaskEnd(
        'scheduling-failed',
        `no context "${this.context}" with a cluster in ${present.join(', ')}.${hint}`,
      );
    }
    const user = configs.flatMap((config) => config.users).find(({ name }) => name === context.user) ?? {
      name: context.user,
    };
    // A plug-in runs with the caller's variables, not the daemon's.
    const inherited = Object.entries({ ...this.env, ELECTRON_RUN_AS_NODE: undefined }).map(([name, value]) => ({
      name,
      value,
    }));
    const exec = user.exec && { ...user.exec, env: [...inherited, ...(user.exec.env ?? [])] };
    const merged = new KubeConfig();
    merged.loadFromOptions({
      clusters: [cluster],
      users: [{ ...user, exec }],
      contexts: [context],
      currentContext: context.name,
    });
    return merged;
  }
}
