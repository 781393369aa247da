import type { Readable } from 'node:stream';
import split from 'split2';
import { formatSize } from '../../../schema/units';
import { withTag } from '../../analysis/image-names';
import { type Progress, TaskEnd } from '../../engine/runtime';
import { abortable, ignore, onAbort } from '../../system/async';
import type { Client } from './client';
import { credentialsFor } from './credentials';
import { engineMessageOf, ifMissing, statusOf } from './errors';

interface EngineMessage {
  id?: string;
  status?: string;
  stream?: string;
  error?: string;
  progressDetail?: { current?: number; total?: number };
  /** BuildKit sends its progress as base64. */
  aux?: { ID?: string } | string;
}

/** The engine reports a failure as one more message of a response that began with 200. */
export async function* messagesOf(stream: NodeJS.ReadableStream, signal: AbortSignal): AsyncGenerator<EngineMessage> {
  const lines = split((line: string) => (line.trim() ? JSON.parse(line) : undefined));
  const stopListening = onAbort(signal, () => lines.destroy(signal.reason));
  stream.on('error', (error) => lines.destroy(error)).pipe(lines);
  try {
    for await (const message of lines as AsyncIterable<EngineMessage>) {
      if (message.error) throw new Error(message.error);
      yield message;
    }
  } finally {
    stopListening();
    (stream as Readable).destroy();
  }
}

/** Pulls that several tasks wait for happen once. */
export class Images {
  readonly #pulls = new Map<string, { done: Promise<void>; waiting: Set<Progress>; controller: AbortController }>();

  constructor(readonly client: Client) {}

  /** `digest` is the registry's where there is one, since a cluster knows an image by that. */
  async ensure(
    name: string,
    { pull, platform }: { pull: boolean; platform?: string },
    progress: Progress,
  ): Promise<{ id: string; digest: string }> {
    const image = this.client.docker.getImage(name);
    let found = pull ? undefined : await abortable(image.inspect(), progress.signal).catch(ifMissing);
    if (!found || (platform && platform.split('/')[1] !== found.Architecture)) {
      await this.#join(name, platform, progress);
      found = await image.inspect();
    }
    return { id: found.Id, digest: `${found.RepoDigests?.[0]?.split('@')[1] ?? found.Id} ${found.Architecture}` };
  }

  async #join(name: string, platform: string | undefined, progress: Progress): Promise<void> {
    let pull = this.#pulls.get(name);
    if (!pull || pull.controller.signal.aborted) {
      const [waiting, controller] = [new Set<Progress>(), new AbortController()];
      const activity = (text: string) => {
        for (const waiter of waiting) waiter.activity(text);
      };
      const done = this.#pull(name, platform, { signal: controller.signal, activity }).finally(() =>
        controller.abort(),
      );
      done.catch(ignore);
      pull = { done, waiting, controller };
      this.#pulls.set(name, pull);
    }
    pull.waiting.add(progress);
    progress.activity(`pulling ${name}`);
    try {
      await abortable(pull.done, progress.signal);
    } finally {
      pull.waiting.delete(progress);
      if (!pull.waiting.size) pull.controller.abort();
    }
  }

  async #pull(name: string, platform: string | undefined, { signal, activity }: Progress): Promise<void> {
    const { docker, endpoint, caller } = this.client;
    const layers = new Map<string, { current: number; total: number }>();
    try {
      const authconfig = await credentialsFor(name, endpoint.configFolder, caller.env);
      // Without a tag the engine would pull every tag there is.
      const stream = await docker.pull(withTag(name), { authconfig, platform, abortSignal: signal });
      for await (const { id, status, progressDetail: { current, total } = {} } of messagesOf(stream, signal)) {
        if (!id || status !== 'Downloading' || !current || !total) continue;
        layers.set(id, { current, total });
        const sum = (key: 'current' | 'total') => [...layers.values()].reduce((bytes, layer) => bytes + layer[key], 0);
        activity(
          `pulling ${name} (${Math.floor((100 * sum('current')) / sum('total'))}% of ${formatSize(sum('total'))})`,
        );
      }
    } catch (error) {
      if ((error as { syscall?: string }).syscall && !statusOf(error)) throw error;
      throw new TaskEnd(
        'scheduling-failed',
        `cannot pull the image ${name}. Check its name, and "docker login" if it is private. Docker says: ${engineMessageOf(error)}`,
      );
    }
  }
}
