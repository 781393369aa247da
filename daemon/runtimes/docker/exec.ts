import type { Duplex, Readable, Writable } from 'node:stream';
import type { Container, ExecCreateOptions } from 'dockerode';
import { TaskEnd } from '../../engine/runtime/task-end';
import { ignore, onAbort, sleep } from '../../system/async';
import { statusOf } from './client/errors';

const HEADER_BYTES = 8;
const STDERR = 2;
const CREATED = 201;

/** Without a TTY the engine frames its two streams. This splits them at the reader's pace, however chunks fall. */
export async function* frames(
  stream: AsyncIterable<Buffer | string>,
): AsyncGenerator<{ isError: boolean; data: Buffer }> {
  let header: Buffer = Buffer.alloc(0);
  let remaining = 0;
  let isError = false;
  for await (const received of stream) {
    for (let chunk = received as Buffer; chunk.length > 0; ) {
      const taken = chunk.subarray(0, remaining || HEADER_BYTES - header.length);
      chunk = chunk.subarray(taken.length);
      if (remaining) {
        remaining -= taken.length;
        yield { isError, data: taken };
        continue;
      }
      header = Buffer.concat([header, taken]);
      if (header.length < HEADER_BYTES) continue;
      [isError, remaining] = [header[0] === STDERR, header.readUInt32BE(4)];
      header = Buffer.alloc(0);
    }
  }
}

export interface Started {
  stream: Duplex;
  /** To be asked after the stream has ended. */
  exitCode(): Promise<number>;
  isRunning(): Promise<boolean>;
  resize(size: { columns: number; rows: number }): Promise<unknown>;
}

export async function startExec(container: Container, options: ExecCreateOptions): Promise<Started> {
  const exec = await container.exec({ AttachStdout: true, AttachStderr: true, ...options });
  const stream = await exec.start({ hijack: true, stdin: true, Tty: options.Tty });
  stream.on('error', ignore);
  return {
    stream,
    isRunning: async () => (await exec.inspect()).Running,
    resize: ({ columns, rows }) =>
      // The library takes Podman's answer for a failure.
      exec.resize({ w: columns, h: rows }).catch((error) => statusOf(error) === CREATED || Promise.reject(error)),
    async exitCode() {
      // The stream may end a moment before the engine has noted the exit, or because the connection was cut.
      for (let attempt = 0; attempt < 200; attempt++) {
        const { Running, ExitCode } = await exec.inspect();
        if (!Running && ExitCode !== null) return ExitCode;
        await sleep(Math.min(attempt, 25));
      }
      throw connectionCut();
    },
  };
}

export function connectionCut(): TaskEnd {
  return new TaskEnd('unknown', 'the connection to Docker was cut while a command ran');
}

export function writeTo(output: Writable, data: Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    output.once('error', reject).write(data, (error) => {
      output.off('error', reject);
      return error ? reject(error) : resolve();
    });
  });
}

interface Captured {
  code: number;
  /** Standard error, and standard output too unless it went to `output`. */
  text: string;
}

export async function runExec(
  container: Container,
  options: ExecCreateOptions,
  io: { input?: Readable; output?: Writable; signal?: AbortSignal } = {},
): Promise<Captured> {
  const { input, output, signal } = io;
  const { stream, exitCode } = await startExec(container, { ...options, AttachStdin: input !== undefined });
  const stopListening = signal && onAbort(signal, () => stream.destroy());
  output?.on('error', (error) => stream.destroy(error));
  input?.on('error', (error) => stream.destroy(error)).pipe(stream, { end: false });
  let text = '';
  try {
    for await (const { isError, data } of frames(stream)) {
      if (isError || !output) text = (text + data).slice(-4000);
      else await writeTo(output, data);
    }
  } finally {
    stopListening?.();
    input?.destroy();
    signal?.throwIfAborted();
  }
  return { code: await exitCode(), text: text.trim() };
}
