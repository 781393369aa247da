import { setMaxListeners } from 'node:events';
import net from 'node:net';
import { addAbortSignal } from 'node:stream';
import { codeOf } from '../../../schema/errors';
import type { PortForwarder } from '../../engine/runtime/spec';
import { backoffMs, ignore, sleep } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import { connectTo, isListening } from './loopback';

/** Opens a host service's ports on the address at which containers find this machine. */
export class Relay implements PortForwarder {
  readonly isListening = true;
  readonly #closed = new AbortController();
  readonly #opened = new Map<string, Promise<unknown>>();

  constructor(
    readonly ports: number[],
    /** Gains those that it is asked for. */
    readonly addresses: Set<string>,
  ) {
    // One for each open connection.
    setMaxListeners(0, this.#closed.signal);
  }

  async listen(alsoOn?: string): Promise<void> {
    if (alsoOn) this.addresses.add(alsoOn);
    for (const address of this.addresses) {
      const opened = this.#opened.get(address) ?? Promise.all(this.ports.map((port) => this.#open(address, port)));
      this.#opened.set(address, opened);
      await opened;
    }
  }

  close(): void {
    this.#closed.abort();
  }

  /** The program goes first: it may want the port on all addresses, which it cannot have once one is taken. */
  async #open(address: string, port: number): Promise<void> {
    if (await isListening(port)) return this.#bind(address, port);
    const { signal } = this.#closed;
    void (async () => {
      for (let attempt = 0; !(await isListening(port)); attempt++) await sleep(backoffMs(attempt, 50, 1000), signal);
      await this.#bind(address, port).catch(logFailure(`relaying port ${port}`));
    })().catch(ignore);
  }

  #bind(host: string, port: number): Promise<void> {
    const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => void this.#join(client, port));
    return new Promise((resolve, reject) => {
      // The program has that address itself, or Docker runs in a virtual machine, which reaches the loopback as it is.
      const isNeedless = (error: unknown) => ['EADDRINUSE', 'EADDRNOTAVAIL'].includes(codeOf(error) ?? '');
      server.on('error', (error) => (isNeedless(error) ? resolve() : reject(error))).on('close', resolve);
      server.listen({ host, port, signal: this.#closed.signal }, resolve);
    });
  }

  async #join(client: net.Socket, port: number): Promise<void> {
    addAbortSignal(this.#closed.signal, client.on('error', ignore));
    const program = await connectTo(port);
    if (!program || client.destroyed) {
      program?.destroy();
      return void client.destroy();
    }
    client.on('close', () => program.destroySoon()).pipe(program);
    program.on('error', () => client.destroy()).pipe(client);
  }
}
