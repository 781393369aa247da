import type { Container } from 'dockerode';
import { onAbort } from '../../system/async';
import { dial } from './client/dial';
import { frames } from './exec';

export async function followLog(
  container: Container,
  {
    tail,
    since,
    follow,
    output,
    signal,
  }: { tail?: number; since?: string; follow: boolean; output(data: Uint8Array): void; signal: AbortSignal },
): Promise<void> {
  // The library's own call gathers a log that is not followed into one buffer.
  const options = { stdout: true, stderr: true, follow, ...(tail && { tail }), ...(since && { since }) };
  const stream = await dial(container.modem, { path: `/containers/${container.id}/logs?`, method: 'GET', options });
  const stopListening = onAbort(signal, () => stream.destroy());
  try {
    for await (const { data } of frames(stream)) output(data);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    stopListening();
  }
}
