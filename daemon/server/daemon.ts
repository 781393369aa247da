import fs from 'node:fs';
import type net from 'node:net';
import { DEFAULT_SETTINGS } from '../../schema/settings';
import { durationMs, LONGEST_TIMER_MS } from '../../schema/units';
import { type Address, daemonLogOf } from '../client/address';
import { orTimeout } from '../system/async';
import { trimLog } from './daemon-log';
import { Listener } from './listener';
import { serve } from './rpc';
import { Server } from './server';

/** How often the daemon asks itself whether it is still wanted. */
const REVIEW_MS = 5000;
const RETIRED_REVIEW_MS = 250;
const FAREWELL_MS = 1000;

/** The life of the daemon process. */
export class Daemon {
  readonly #server: Server;
  readonly #listener: Listener;
  #lastUsedAt = Date.now();
  #state: 'serving' | 'retired' | 'stopping' = 'serving';
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly address: Address,
    bundleFolder: string,
  ) {
    this.#listener = new Listener(address, (socket) => this.#accept(socket));
    this.#server = new Server(address, bundleFolder, {
      endpoint: this.#listener.endpoint,
      stop: () => void this.stop(),
      retire: () => this.#retire(),
    });
  }

  async listen(): Promise<void> {
    this.#server.runtimes.host.prepare();
    await this.#listener.open();
    this.#review();
  }

  async stop(): Promise<void> {
    if (this.#state === 'stopping') return;
    if (this.#state === 'serving') this.#listener.close();
    this.#state = 'stopping';
    await this.#server.close().catch((error) => console.error(error));
    // Clients are owed the last events of their runs.
    const farewells = [...this.#server.sessions].map(({ stream }) => new Promise<void>((sent) => stream.end(sent)));
    await orTimeout(FAREWELL_MS, Promise.all(farewells));
    process.exit(0);
  }

  #accept(socket: net.Socket): void {
    serve(this.#server, socket);
    socket.on('close', () => {
      this.#lastUsedAt = Date.now();
    });
  }

  #retire(): void {
    if (this.#state !== 'serving') return;
    this.#listener.close();
    this.#state = 'retired';
    this.#review();
  }

  #review(): void {
    clearTimeout(this.#timer);
    trimLog(daemonLogOf(this.address));
    const { engine, sessions } = this.#server;
    const isRetired = this.#state === 'retired';
    // No command could reach them any more.
    if (isRetired) engine.releaseUnused();
    // A retired daemon waits for work, and for the CLIs that are still reading its output, but not for idle editors.
    const isNeeded = engine.isBusy || [...sessions].some((session) => !isRetired || session.isAtWork);
    if (isNeeded) this.#lastUsedAt = Date.now();
    else if (isRetired || Date.now() - this.#lastUsedAt >= this.#idleMs() || !fs.existsSync(this.address.workspace))
      void this.stop();
    this.#timer = setTimeout(() => this.#review(), isRetired ? RETIRED_REVIEW_MS : Math.min(REVIEW_MS, this.#idleMs()));
    if (this.#state === 'serving') this.#keepSocket();
  }

  /** A cleaner of /tmp may delete the socket, and work that nobody can reach could never be canceled. */
  #keepSocket(): void {
    const { state } = this.#listener;
    if (state === 'deleted' && this.#server.engine.isBusy && fs.existsSync(this.address.workspace))
      this.#listener.open().catch(() => this.#retire());
    else if (state !== 'ours') this.#retire();
  }

  #idleMs(): number {
    try {
      return Math.min(durationMs(this.#server.engine.options.settings().daemonIdle), LONGEST_TIMER_MS);
    } catch {
      // The next run reports the broken settings.
      return durationMs(DEFAULT_SETTINGS.daemonIdle);
    }
  }
}
