import type { Readable } from 'node:stream';
import type { ImageInspectInfo } from 'dockerode';
import split from 'split2';
import { formatSize } from '../../../../schema/units';
import { repositoryOf, withTag } from '../../../analysis/keys/image-names';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { abortable, ignore, onAbort, SharedWork } from '../../../system/async';
import { credentialsFor } from '../../../system/docker-logins';
import { shortHash } from '../../../system/hash';
import { slugOf } from '../../container/labels';
import type { Client } from '../client/client';
import { engineMessageOf, ifMissing, statusOf } from '../client/errors';

/** The repository for base images of other platforms. */
const BASES = 'swage-base';

interface EngineMessage {
  id?: string;
  status?: string;
  stream?: string;
  /** Newer engines send only `errorDetail`. */
  error?: string;
  errorDetail?: { message?: string };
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
      const failure = message.errorDetail?.message || message.error;
      if (failure) throw new Error(failure);
      yield message;
    }
  } finally {
    stopListening();
    (stream as Readable).destroy();
  }
}

interface PullRequest {
  name: string;
  platform?: string;
  /** The name to leave it under. */
  as: string;
}

/** Pulls that several tasks wait for happen once. */
export class Images {
  readonly #pulls = new Map<string, { work: SharedWork<ImageInspectInfo>; waiting: Set<Progress> }>();
  readonly #turns = new Map<string, Promise<void>>();

  constructor(readonly client: Client) {}

  /** `digest` is the registry's where there is one, since a cluster knows an image by that. */
  async ensure(name: string, { pull }: { pull: boolean }, progress: Progress): Promise<{ id: string; digest: string }> {
    let found = pull ? undefined : await this.#find(name, progress);
    found ??= await this.#join({ name, as: name }, progress);
    return { id: found.Id, digest: `${found.RepoDigests?.[0]?.split('@')[1] ?? found.Id} ${found.Architecture}` };
  }

  /** What a build starts from. One for another platform gets a name of its own, since tasks run what `name` stands for. */
  async ensureBase(
    name: string,
    { pull, platform }: { pull: boolean; platform?: string },
    progress: Progress,
  ): Promise<{ id: string; name: string }> {
    if (!platform) return { name, id: (await this.ensure(name, { pull }, progress)).id };
    const [, architecture, variant] = platform.split('/');
    const suits = (image: { Architecture: string; Variant?: string }) =>
      image.Architecture === architecture && (!variant || !image.Variant || image.Variant === variant);
    const usual = (await this.#find(name, progress)) ?? { Architecture: (await this.client.docker.version()).Arch };
    const own = suits(usual) ? name : `${BASES}:${slugOf(name)}-${shortHash(`${name} ${platform}`, 10)}`;
    const found = pull ? undefined : await this.#find(own, progress);
    return { name: own, id: (found ?? (await this.#join({ name, platform, as: own }, progress))).Id };
  }

  #find(name: string, { signal }: Progress): Promise<ImageInspectInfo | undefined> {
    const inspect = () => this.client.docker.getImage(name).inspect();
    return abortable(this.#inTurn(name, inspect), signal).catch(ifMissing);
  }

  async #join(request: PullRequest, progress: Progress): Promise<ImageInspectInfo> {
    const { name, platform, as } = request;
    const key = `${as} ${platform}`;
    let pull = this.#pulls.get(key);
    if (!pull || pull.work.isAborted) {
      const waiting = new Set<Progress>();
      const activity = (text: string) => {
        for (const waiter of waiting) waiter.activity(text);
      };
      const start = (signal: AbortSignal) =>
        this.#inTurn(name, async () => {
          signal.throwIfAborted();
          await (as === name
            ? this.#pull(name, platform, { signal, activity })
            : this.#pullAside(request, { signal, activity }));
          return this.client.docker.getImage(as).inspect();
        }).finally(() => signal.aborted || this.#pulls.delete(key));
      pull = { work: new SharedWork(start), waiting };
      this.#pulls.set(key, pull);
    }
    const { work, waiting } = pull;
    waiting.add(progress);
    progress.activity(`pulling ${name}`);
    return work.wait(progress.signal).finally(() => waiting.delete(progress));
  }

  /** Keeps looks at a name and pulls of it apart, so that none sees a tag that is only borrowed. */
  #inTurn<T>(name: string, action: () => Promise<T>): Promise<T> {
    const result = (this.#turns.get(withTag(name)) ?? Promise.resolve()).then(action);
    this.#turns.set(withTag(name), result.then(ignore, ignore));
    return result;
  }

  /** The engine pulls under no other name than the registry's, so the tag is borrowed and then put back. */
  async #pullAside({ name, platform, as }: PullRequest, shared: Progress): Promise<void> {
    const { docker } = this.client;
    const idNow = async () => (await docker.getImage(name).inspect().catch(ifMissing))?.Id;
    const before = await idNow();
    try {
      await this.#pull(name, platform, shared);
      await this.tag(name, as);
    } finally {
      if ((await idNow()) !== before) await (before ? this.tag(before, withTag(name)) : docker.getImage(name).remove());
    }
  }

  async tag(image: string, tag: string): Promise<void> {
    const repo = repositoryOf(tag);
    await this.client.docker.getImage(image).tag({ repo, tag: tag.slice(repo.length + 1) });
  }

  async #pull(name: string, platform: string | undefined, { signal, activity }: Progress): Promise<void> {
    const { docker, engine, caller } = this.client;
    const layers = new Map<string, { current: number; total: number }>();
    const { authconfig, remark } = await credentialsFor(name, engine.configFolder, caller.env);
    if (remark) activity(`pulling ${name}${remark}`);
    try {
      // Without a tag the engine would pull every tag there is.
      const stream = await docker.pull(withTag(name), { authconfig, platform, abortSignal: signal });
      for await (const { id, status, progressDetail: { current, total } = {} } of messagesOf(stream, signal)) {
        if (!id || status !== 'Downloading' || !current || !total) continue;
        layers.set(id, { current, total });
        const sum = (key: 'current' | 'total') => [...layers.values()].reduce((bytes, layer) => bytes + layer[key], 0);
        activity(
          `pulling ${name}${remark} (${Math.floor((100 * sum('current')) / sum('total'))}% of ${formatSize(sum('total'))})`,
        );
      }
    } catch (error) {
      if ((error as { syscall?: string }).syscall && !statusOf(error)) throw error;
      throw new TaskEnd(
        'scheduling-failed',
        `cannot pull the image ${name}${remark}. Check its name, and "docker login" if it is private. Docker says: ${engineMessageOf(error)}`,
      );
    }
  }
}
