import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { messageOf } from '../../../../schema/errors';
import { abortable, ignore, sleep, tryOrUndefined } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import type { Attachment, AttachRequest } from '../../runtime/places';
import { TaskEnd } from '../../runtime/task-end';
import { type FromRelay, type NodeProcess, relay, relayCommand, type ToRelay } from './programs';

export type Attach = (request: AttachRequest) => Promise<Attachment>;

/** A Node process, with the port of this machine that leads to its inspector. */
export type Inspected = NodeProcess & { port: number };

const RETRY_MS = 500;
const MOST_FAILURES = 60;
const NOT_FOUND = 127;

/**
 * Gives each Node process of a place a port on 127.0.0.1. In a container the bytes go through a command, as a shell's
 * do, so that no inspector listens on a network, whatever the engine and the limits on the container's network.
 */
export class Inspectors {
  /** By the inspector's own URL. */
  readonly #servers = new Map<string, { process: NodeProcess; server: net.Server }>();
  readonly #sockets = new Map<number, net.Socket>();
  #send: (message: ToRelay) => void = ignore;
  #count = 0;

  constructor(
    /** Where the processes leave their notes. */
    readonly folder: string,
    readonly onChange: (all: Inspected[]) => void,
  ) {}

  /** Until the signal aborts. Without `attach`, the processes are on this machine. */
  async follow(attach: Attach | undefined, signal: AbortSignal): Promise<void> {
    try {
      await (attach ? this.#followContainer(attach, signal) : this.#followHost(signal));
    } finally {
      this.#forget();
    }
  }

  /** Ends the processes that have a debugger. */
  kill(): void {
    this.#send({ kill: true });
  }

  async #followHost(signal: AbortSignal): Promise<void> {
    const { receive, close } = relay(fs, net, this.folder, (message) => this.#receive(message));
    this.#send = receive;
    if (!signal.aborted) await once(signal, 'abort');
    close();
  }

  /** The relay is started again after a cut connection, and in a container that has restarted. */
  async #followContainer(attach: Attach, signal: AbortSignal): Promise<void> {
    for (let failures = 1; ; failures++) {
      let said = '';
      const output = lineReader((line) => {
        const message = line.startsWith('{') && tryOrUndefined((): FromRelay => JSON.parse(line));
        if (!message) said = line;
        else if (!signal.aborted) {
          failures = 0;
          this.#receive(message);
        }
      });
      let attachment: Attachment | undefined;
      let code: number | undefined;
      try {
        attachment = await attach({ command: relayCommand(this.folder), output });
        this.#send = (message) => void attachment?.write(Buffer.from(`${JSON.stringify(message)}\n`));
        code = await abortable(attachment.exitCode, signal);
      } catch (error) {
        said = messageOf(error);
      }
      this.#forget();
      await attachment?.close().catch(ignore);
      if (code === NOT_FOUND && failures)
        throw new TaskEnd(
          'failed',
          'its container has no node. For another language, give "debug" a "port" and "launch"',
        );
      if (failures >= MOST_FAILURES) throw new TaskEnd('failed', `no debugger can reach its container: ${said}`);
      await sleep(RETRY_MS, signal);
    }
  }

  #receive(message: FromRelay): void {
    if ('processes' in message) this.#serve(message.processes);
    else if (message.data) this.#sockets.get(message.socket)?.write(message.data, 'base64');
    else this.#sockets.get(message.socket)?.end();
  }

  #serve(processes: NodeProcess[]): void {
    for (const [url, { server }] of this.#servers) {
      if (processes.some((each) => each.url === url)) continue;
      server.close();
      this.#servers.delete(url);
    }
    for (const process of processes.filter(({ url }) => !this.#servers.has(url))) {
      const server = net.createServer({ noDelay: true }, (socket) => this.#carry(socket, process));
      this.#servers.set(process.url, { process, server });
      server.on('error', logFailure('serving an inspector')).listen(0, '127.0.0.1', () => this.#tell());
    }
    this.#tell();
  }

  #carry(socket: net.Socket, { url }: NodeProcess): void {
    const id = this.#count++;
    this.#sockets.set(id, socket);
    this.#send({ socket: id, port: Number(new URL(url).port) });
    socket.on('data', (data) => this.#send({ socket: id, data: data.toString('base64') }));
    socket.on('error', ignore).on('close', () => this.#sockets.delete(id) && this.#send({ socket: id }));
  }

  #tell(): void {
    const served = [...this.#servers.values()].filter(({ server }) => server.listening);
    this.onChange(served.map(({ process, server }) => ({ ...process, port: portOf(server) })));
  }

  #forget(): void {
    this.#send = ignore;
    for (const socket of this.#sockets.values()) socket.destroy();
    this.#serve([]);
  }
}

export function portOf(server: net.Server): number {
  return (server.address() as net.AddressInfo).port;
}

function lineReader(onLine: (line: string) => void): AttachRequest['output'] {
  const decoder = new TextDecoder();
  let rest = '';
  return (data) => {
    const [first = '', ...more] = decoder.decode(data, { stream: true }).split('\n');
    const lines = [rest + first, ...more];
    rest = lines.pop() ?? '';
    for (const line of lines) onLine(line);
    return undefined;
  };
}
