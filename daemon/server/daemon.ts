import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { DEFAULT_SETTINGS } from '../../schema/settings';
import { durationMs, LONGEST_TIMER_MS } from '../../schema/units';
import type { Address } from '../client/address';
import { lstatIfPresent } from '../system/files';
import { SELF } from '../system/owner';
import { Host } from './host';
import { Session } from './session';

/** How often the daemon asks itself whether it is still wanted. */
const REVIEW_MS = 5000;
const RETIRED_REVIEW_MS = 250;

/** The socket and the life of the daemon process. */
export class Daemon {
  readonly #host: Host;
  readonly #server = net.createServer((socket) => this.#accept(socket));
  #socketId: number | undefined;
  #lastUsedAt = Date.now();
  #state: 'serving' | 'retired' | 'stopping' = 'serving';
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly address: Address,
    bundleFolder: string,
  ) {
    this.#host = new Host(address, bundleFolder, { stop: () => void this.stop(), retire: () => this.#retire() });
  }

  async listen(): Promise<void> {
    const { socket, ownerFile, runtimeFolder } = this.address;
    this.#host.runtimes.host().prepare();
    // Node unlinks the path that it bound when it closes, which by then may be a successor's. So it binds another.
    const bound = process.platform === 'win32' ? socket : path.join(runtimeFolder, `${process.pid}.new`);
    if (Buffer.byteLength(socket) > 100)
      throw new Error(`the socket path ${socket} is too long; shorten SWAGE_RUNTIME_DIR`);
    if (bound !== socket) fs.rmSync(bound, { force: true });
    await new Promise<void>((resolve, reject) => this.#server.once('error', reject).listen(bound, resolve));
    fs.writeFileSync(ownerFile, SELF);
    if (bound !== socket) {
      fs.chmodSync(bound, 0o600);
      this.#socketId = fs.lstatSync(bound).ino;
      fs.renameSync(bound, socket);
    }
    this.#review();
  }

  async stop(): Promise<void> {
    if (this.#state === 'stopping') return;
    this.#stopListening();
    this.#state = 'stopping';
    await this.#host.close().catch((error) => console.error(error));
    // Clients are owed the last events of their runs.
    await Promise.race([
      Promise.all(
        [...this.#host.sessions].map(({ stream }) => new Promise((resolve) => stream.end(() => resolve(undefined)))),
      ),
      new Promise((resolve) => setTimeout(resolve, 1000)),
    ]);
    process.exit(0);
  }

  #accept(socket: net.Socket): void {
    new Session(this.#host, socket);
    socket.on('close', () => {
      this.#lastUsedAt = Date.now();
    });
  }

  #retire(): void {
    if (this.#state !== 'serving') return;
    this.#stopListening();
    this.#state = 'retired';
    this.#review();
  }

  #stopListening(): void {
    if (this.#state !== 'serving') return;
    if (this.#ownsSocket()) {
      fs.rmSync(this.address.ownerFile, { force: true });
      if (this.#socketId !== undefined) fs.rmSync(this.address.socket, { force: true });
    }
    this.#server.close();
  }

  #ownsSocket(): boolean {
    return this.#socketId === undefined || lstatIfPresent(this.address.socket)?.ino === this.#socketId;
  }

  #review(): void {
    clearTimeout(this.#timer);
    const { engine, sessions } = this.#host;
    const isRetired = this.#state === 'retired';
    // A retired daemon waits for work, and for the CLIs that are still reading its output, but not for idle editors.
    const isNeeded = engine.isBusy || [...sessions].some((session) => !isRetired || session.isAtWork);
    if (isNeeded) this.#lastUsedAt = Date.now();
    else if (isRetired || Date.now() - this.#lastUsedAt >= this.#idleMs() || !fs.existsSync(this.address.workspace))
      void this.stop();
    if (this.#state === 'serving' && !this.#ownsSocket()) this.#retire();
    else
      this.#timer = setTimeout(
        () => this.#review(),
        isRetired ? RETIRED_REVIEW_MS : Math.min(REVIEW_MS, this.#idleMs()),
      );
  }

  #idleMs(): number {
    try {
      return Math.min(durationMs(this.#host.engine.parts.settings().daemonIdle), LONGEST_TIMER_MS);
    } catch {
      // The next run reports the broken settings.
      return durationMs(DEFAULT_SETTINGS.daemonIdle);
    }
  }
}
