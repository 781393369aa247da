import { messageOf } from '../../../../schema/errors';
import { repositoryOf } from '../../../analysis/keys/image-names';
import type { Login } from '../../../engine/runtime/builder';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { credentialsFor, registryOf } from '../../../system/docker-logins';
import type { Client } from '../client/client';
import { engineMessageOf } from '../client/errors';
import type { Buildx } from './buildx';
import { messagesOf } from './images';

/** Returns the registry's digest. */
export async function push(
  { docker, engine, caller }: Client,
  { tag, id, logins }: { tag: string; id: string; logins: Login[] },
  { signal, activity }: Progress,
): Promise<string> {
  const [serveraddress, login] = [registryOf(tag), loginFor(tag, logins)];
  const { authconfig, remark } = login
    ? { authconfig: { serveraddress, username: login.user, password: login.password }, remark: '' }
    : await credentialsFor(tag, engine.configFolder, caller.env);
  activity(`pushing ${tag}${remark}`);
  try {
    const repo = repositoryOf(tag);
    const stream = await docker
      .getImage(repo)
      // The engine refuses a push without this header, even for an open registry.
      .push({ tag: tag.slice(repo.length + 1), authconfig: authconfig ?? { serveraddress }, abortSignal: signal });
    let digest: string | undefined;
    for await (const { status = '' } of messagesOf(stream, signal))
      digest = /digest: (sha256:\w+)/.exec(status)?.[1] ?? digest;
    if (!digest) throw new Error('it ended without a digest');
    // A push goes by tag, which another build may have taken meanwhile. Podman does not note what it has pushed.
    const [{ RepoDigests }, { Id }] = await Promise.all([
      docker.getImage(id).inspect(),
      docker.getImage(tag).inspect(),
    ]);
    if (Id === id || RepoDigests?.some((each) => each.endsWith(`@${digest}`))) return digest;
    throw new Error('the tag was moved to another image meanwhile');
  } catch (error) {
    throw failure(tag + remark, `Docker says: ${engineMessageOf(error)}`);
  }
}

/** Makes one image for several platforms of those that were pushed under these digests. */
export function pushIndex(
  buildx: Buildx,
  { tag, digests, logins }: { tag: string; digests: string[]; logins: Login[] },
  { signal, activity }: Progress,
): Promise<string> {
  activity(`pushing ${tag}`);
  const login = loginFor(tag, logins);
  const auth = login && {
    server: registryOf(tag),
    auth: Buffer.from(`${login.user}:${login.password}`).toString('base64'),
  };
  const images = digests.map((digest) => `${repositoryOf(tag)}@${digest}`);
  return buildx.join(tag, images, auth, signal).catch((error) => {
    throw failure(tag, `buildx says: ${messageOf(error)}`);
  });
}

function loginFor(tag: string, logins: Login[]): Login | undefined {
  return logins.find(({ registry }) => !registry || registryOf(`${registry}/image`) === registryOf(tag));
}

function failure(what: string, cause: string): TaskEnd {
  return new TaskEnd('failed', `cannot push ${what}. If it needs a login, use "docker login". ${cause}`);
}
