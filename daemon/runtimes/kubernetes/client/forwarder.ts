import { setMaxListeners } from 'node:events';
import net from 'node:net';
import { addAbortSignal } from 'node:stream';
import { codeOf } from '../../../../schema/errors';
import { ignore, withSignals } from '../../../system/async';
import { portInUse } from '../../container/ports';
import { Channels } from './channels';
import type { Cluster } from './cluster';

const [DATA, ERROR] = [0, 1];
/** The protocol cannot pass on a half-close, so after one the answer gets this long to fall silent. */
const LINGER_MS = 2000;
const CONNECT_TIMEOUT_MS = 30_000;

/** Local ports that lead to a pod. Each connection finds its pod anew, so a replaced pod or a cut costs only those open. */
export class Forwarder {
  readonly #servers = new Map<string, Promise<net.Server>>();
  readonly #closed = new AbortController();

  constructor(
    readonly cluster: Cluster,
    readonly ports: { host: number; container: number }[],
    readonly locate: (port: number) => Promise<{ pod: string; port: number }>,
  ) {
    // One for each open connection.
    setMaxListeners(0, this.#closed.signal);
  }

  get isListening(): boolean {
    return this.#servers.size > 0;
  }

  async listen(alsoOn?: string): Promise<void> {
    for (const { host, container } of this.ports) {
      await this.#listen('127.0.0.1', host, container);
      // Where Docker runs in a virtual machine the address is not ours, and 127.0.0.1 is reached as it is.
      if (alsoOn)
        await this.#listen(alsoOn, host, container).catch(
          (error) => codeOf(error) === 'EADDRNOTAVAIL' || Promise.reject(error),
        );
    }
  }

  close(): void {
    this.#closed.abort();
    for (const server of this.#servers.values()) server.then((listening) => listening.close(), ignore);
    this.#servers.clear();
  }

  #listen(address: string, port: number, remote: number): Promise<net.Server> {
    const key = `${address}:${port}`;
    const listening =
      this.#servers.get(key) ??
      new Promise<net.Server>((resolve, reject) => {
        const options = { allowHalfOpen: true, pauseOnConnect: true, noDelay: true };
        const server = net.createServer(
          options,
          (socket) => void this.#connect(socket, remote).catch(() => socket.destroy()),
        );
        server.listen(port, address, () => resolve(server));
        server.on('error', (error) => {
          this.#servers.delete(key);
          reject(codeOf(error) === 'EADDRINUSE' ? portInUse(port, remote) : error);
        });
      });
    this.#servers.set(key, listening);
    return listening;
  }

  async #connect(socket: net.Socket, remote: number): Promise<void> {
    const { cluster } = this;
    socket.on('error', ignore);
    addAbortSignal(this.#closed.signal, socket);
    // Each channel begins with two bytes that repeat the port.
    const greeted = new Set<number>();
    let channels: Channels | undefined;
    const onData = (channel: number, message: Buffer) => {
      const data = greeted.has(channel) ? message : message.subarray(2);
      greeted.add(channel);
      if (data.length && channel === ERROR) socket.destroy();
      else if (data.length && channels) channels.writeTo(socket, data);
      else if (data.length) socket.write(data);
    };
    const opened = await withSignals([this.#closed.signal, CONNECT_TIMEOUT_MS], (signal) =>
      cluster.api.retry(async () => {
        const { pod, port } = await this.locate(remote);
        return Channels.open(cluster.api, `${cluster.path('pods', pod)}/portforward`, { ports: port }, onData);
      }, signal),
    );
    channels = opened;
    if (socket.destroyed) opened.close();
    void opened.closed.then(() => socket.end());
    socket.on('close', () => opened.close()).on('end', () => socket.setTimeout(LINGER_MS, () => socket.destroy()));
    socket.on('data', (data) => {
      socket.pause();
      void opened.send(DATA, data).then(() => socket.resume());
    });
    socket.resume();
  }
}
