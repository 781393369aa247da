// Exec and port forwarding: a WebSocket whose messages begin with a channel number. The library's own has no
// backpressure, and takes a cut connection for an end.

import type { Writable } from 'node:stream';
import type { V1Status } from '@kubernetes/client-node';
import WebSocket from 'ws';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { deferred, ignore, onAbort, orTimeout } from '../../../system/async';
import type { Input } from '../../container/tools';
import { RECEIVED } from '../pods/pod-scripts';
import { type Api, asConnectionLost, ConnectionLost, type Query } from './api';

const V5 = 'v5.channel.k8s.io';
const V4 = 'v4.channel.k8s.io';
const [STDIN, STDOUT, STDERR, STATUS, RESIZE, CLOSE] = [0, 1, 2, 3, 4, 255];
const HANDSHAKE_MS = 15_000;
const PING_MS = 10_000;
export const WORKED_MS = 1000;
/** How long a command may take to read the end of an input that has reached its node. */
const RECEIPT_MS = 10_000;

export class Channels {
  readonly closed: Promise<void>;

  private constructor(readonly socket: WebSocket) {
    // A connection that dies in silence, as when a laptop changes networks, has to be found out.
    let isHeard = true;
    const hear = () => {
      isHeard = true;
    };
    const timer = setInterval(() => {
      if (!isHeard && !socket.isPaused && !socket.bufferedAmount) socket.terminate();
      isHeard = false;
      socket.ping();
    }, PING_MS);
    socket.on('pong', hear).on('message', hear);
    this.closed = new Promise<void>((resolve) => socket.once('close', () => resolve())).finally(() =>
      clearInterval(timer),
    );
  }

  static async open(
    api: Api,
    path: string,
    query: Query,
    onData: (channel: number, data: Buffer) => void,
  ): Promise<Channels> {
    const protocols = path.endsWith('/exec') ? [V5, V4] : [V4];
    const options = { ...(await api.access.options()), handshakeTimeout: HANDSHAKE_MS, perMessageDeflate: false };
    const socket = new WebSocket(api.urlOf(path, query), protocols, options as WebSocket.ClientOptions);
    socket.on('message', (message: Buffer) => message.length > 1 && onData(message[0] ?? 0, message.subarray(1)));
    return new Promise<Channels>((resolve, reject) => {
      socket.on('open', () => resolve(new Channels(socket))).on('error', reject);
      socket.on('unexpected-response', (_, response) =>
        api
          .check(response)
          .catch(reject)
          .finally(() => socket.terminate()),
      );
    }).catch(asConnectionLost);
  }

  /** Resolves when the bytes have left, or can no longer. */
  send(channel: number, data: Uint8Array): Promise<void> {
    return new Promise((resolve) => this.socket.send(Buffer.concat([Buffer.of(channel), data]), () => resolve()));
  }

  /** Resolves when the other end has read all that was sent, or never will. */
  async caughtUp(): Promise<void> {
    const answered = new Promise<void>((resolve) => this.socket.on('pong', (data) => data.length && resolve()));
    this.socket.ping('caught up?');
    await Promise.race([answered, this.closed]);
  }

  /** Holds the socket back while `target` is full. */
  writeTo(target: Writable, data: Buffer): void {
    if (target.write(data) || this.socket.isPaused) return;
    this.socket.pause();
    target.once('drain', () => this.socket.resume());
  }

  close(): void {
    this.socket.terminate();
  }
}

export interface ExecRequest {
  podPath: string;
  container: string;
  command: string[];
  hasInput?: boolean;
  tty?: boolean;
  onOutput(data: Buffer, channels: Channels): void;
  /** Without it, errors count as output. */
  onError?(data: Buffer): void;
}

export interface Exec {
  channels: Channels;
  /** Rejects with `Cut` if the connection closes without a status. */
  exitCode: Promise<number>;
  write(data: Uint8Array): Promise<void>;
  /** Protocol v4 has no way to say so, and closing its socket would lose the rest. */
  endInput(): void;
  resize(size: { columns: number; rows: number }): void;
}

export async function exec(
  api: Api,
  { podPath, container, command, hasInput = false, tty = false, onOutput, onError }: ExecRequest,
): Promise<Exec> {
  let status = '';
  const early: Buffer[] = [];
  let opened: Channels | undefined;
  const query = { container, command, stdin: hasInput, stdout: true, stderr: !tty, tty };
  const channels = await Channels.open(api, `${podPath}/exec`, query, (channel, data) => {
    if (channel === STATUS) status += data;
    else if (channel === STDERR && onError) onError(data);
    else if (channel !== STDOUT && channel !== STDERR) return;
    else if (opened) onOutput(data, opened);
    else early.push(data);
  });
  opened = channels;
  for (const data of early) onOutput(data, channels);
  const exitCode = channels.closed.then(() => exitCodeOf(status));
  exitCode.catch(ignore);
  return {
    channels,
    exitCode,
    write: (data) => channels.send(STDIN, data),
    endInput: () => void (channels.socket.protocol === V5 && channels.send(CLOSE, Buffer.of(STDIN))),
    resize: ({ columns, rows }) =>
      void channels.send(RESIZE, Buffer.from(JSON.stringify({ Width: columns, Height: rows }))),
  };
}

function exitCodeOf(text: string): number {
  if (!text.trimEnd().endsWith('}')) throw new ConnectionLost('the connection to the pod was cut');
  const status: V1Status = JSON.parse(text);
  const code = status.details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  if (status.status === 'Success' || code) return Number(code ?? 0);
  throw new TaskEnd('failed', `cannot run a command in the pod: ${status.message}`);
}

export type Start = (request: ExecRequest) => Promise<Exec>;

/** Runs a command to its end, which must read any input with `receive`. Returns its exit code and its last errors. */
export async function runToEnd(
  api: Api,
  where: Pick<ExecRequest, 'podPath' | 'container' | 'command'>,
  {
    input,
    output,
    signal,
    isResumable,
    start = (request) => exec(api, request),
  }: { input?: Input; output?: Writable; signal: AbortSignal; isResumable?: boolean; start?: Start },
): Promise<{ code: number; errors: string }> {
  let errors = '';
  const received = deferred<boolean>();
  const running = await start({
    ...where,
    hasInput: input !== undefined,
    onOutput: (data, channels) => output && channels.writeTo(output, data),
    onError: (data) => {
      errors += data;
      if (errors.includes(RECEIVED)) received.resolve(true);
      errors = errors.replace(RECEIVED, '').slice(-4000);
    },
  }).catch((error) => {
    input?.data.destroy();
    throw error;
  });
  const { channels } = running;
  const openedAt = Date.now();
  const stopListening = onAbort(signal, () => channels.close());
  output?.on('error', () => channels.close());
  const feeding = input ? feed(running, input, received.promise) : Promise.resolve();
  try {
    const code = await Promise.race([running.exitCode, feeding.then(() => running.exitCode)]);
    if (output?.writableLength) await new Promise((resolve) => output.write('', resolve));
    return { code, errors: errors.trim() };
  } catch (error) {
    // Some gateways cut every connection after a while, and a long task must outlast any number of such cuts.
    if (error instanceof ConnectionLost && isResumable) error.hasWorked = Date.now() - openedAt > WORKED_MS;
    throw error;
  } finally {
    received.resolve(true);
    channels.close();
    stopListening();
    signal.throwIfAborted();
  }
}

/** Should bytes have gone missing, the reader would wait for ever. Protocol v5 can tell it so; with v4 only time shows. */
async function feed(running: Exec, { data }: Input, received: Promise<boolean>): Promise<void> {
  const { channels } = running;
  for await (const chunk of data) if (channels.socket.readyState === WebSocket.OPEN) await running.write(chunk);
  running.endInput();
  await Promise.race([received, channels.caughtUp()]);
  if (!(await orTimeout(RECEIPT_MS, received)))
    throw new TaskEnd('failed', 'a transfer to the pod stalled: not all that was sent arrived');
}
