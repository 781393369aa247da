// Building through the engine's API, where there is no buildx.
import fs from 'node:fs';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import type { Client } from '../client/client';
import { dial } from '../client/dial';
import { engineMessageOf } from '../client/errors';
import { configuredProxies } from '../client/proxies';
import type { BuildRequest } from './build-request';
import { traceWriter } from './buildkit-trace';
import { packContext, STOWED } from './context';
import { messagesOf } from './images';

/** What BuildKit says without a session, and what the containerd store says of an uploaded context or another platform. */
const OF_THE_API = /no active session|\/\/build-context-|failed to export image: .*content digest \S+ not found/;

/** Returns the image's id. */
export async function buildWithApi(
  { docker, engine }: Client,
  { spec, dockerfile, args, needsBuildKit, platforms, staging }: BuildRequest,
  { output, signal }: LoggedProgress,
): Promise<string> {
  const options = {
    // The older builder runs on every engine, and leaves an ignored Dockerfile out of the image.
    version: needsBuildKit ? '2' : '1',
    dockerfile: dockerfile.path ?? STOWED,
    buildargs: { ...configuredProxies(engine), ...args },
    platform: platforms[0],
    target: spec.target,
    networkmode: spec.isOffline ? 'none' : undefined,
    forcerm: true,
  };
  const file = fs.createReadStream(await packContext({ files: spec.files, dockerfile }, staging));
  const writeTrace = traceWriter(output);
  let id: string | undefined;
  try {
    // Not `buildImage`: for BuildKit it opens a session, which is left out of the bundle.
    const response = await dial(docker.modem, { path: '/build?', method: 'POST', file, options, abortSignal: signal });
    for await (const { stream, aux } of messagesOf(response, signal)) {
      if (stream) output(Buffer.from(stream));
      if (typeof aux === 'string') writeTrace(aux);
      else id = aux?.ID ?? id;
    }
  } catch (error) {
    const cause = engineMessageOf(error);
    const advice = OF_THE_API.test(cause) ? ". This engine builds it only with Docker's buildx, so install that" : '';
    throw new TaskEnd('failed', `the build failed: ${cause}${advice}`);
  } finally {
    file.destroy();
  }
  if (!id) throw new TaskEnd('unknown', 'Docker ended the build without naming an image');
  return id;
}
