import type { Readable } from 'node:stream';
import type { Container } from 'dockerode';
import { onAbort } from '../../system/async';
import { frames } from './exec';

export async function followLog(
  container: Container,
  {
    tail,
    follow,
    output,
    signal,
  }: { tail?: number; follow: boolean; output(data: Uint8Array): void; signal: AbortSignal },
): Promise<void> {
  // The library's own call gathers a log that is not followed into one buffer.
  const options = { stdout: true, stderr: true, follow, ...(tail && { tail }) };
  const request = {
    path: `/containers/${container.id}/logs?`,
    method: 'GET',
    isStream: true,
    options,
    statusCodes: { 200: true },
  };
  const stream = await new Promise<Readable>((resolve, reject) =>
    container.modem.dial(request, (error: unknown, result: unknown) =>
      error ? reject(error) : resolve(result as Readable),
    ),
  );
  const stopListening = onAbort(signal, () => stream.destroy());
  try {
    for await (const { data } of frames(stream)) output(data);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    stopListening();
  }
}
