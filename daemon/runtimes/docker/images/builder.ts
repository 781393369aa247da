import fs from 'node:fs';
import path from 'node:path';
import type { ImageBuildOptions } from 'dockerode';
import type { BuiltImage } from '../../../../schema/built-image';
import { repositoryOf } from '../../../analysis/keys/image-names';
import type { ImageSpec, Login } from '../../../engine/runtime/builder';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { removeTree } from '../../../system/files';
import { newStagingPath } from '../../../system/staging';
import type { FileEntry } from '../../../workspace/scan/snapshot';
import { writeTar } from '../../container/tar';
import type { Client } from '../client';
import { dial } from '../dial';
import { engineMessageOf, ifMissing } from '../errors';
import type { DockerParts } from '../parts';
import { traceWriter } from './buildkit-trace';
import { credentialsFor, registryOf } from './credentials';
import { readDockerfile } from './dockerfile';
import { messagesOf } from './images';

/** The name of a Dockerfile that is no part of its context. */
const STOWED = '.dockerfile.swage';

export async function build(
  { client, images }: DockerParts,
  spec: ImageSpec,
  progress: LoggedProgress,
): Promise<BuiltImage> {
  const { args, bases: names, needsBuildKit, withBases } = readDockerfile(spec.dockerfile.text, spec.variables);
  // Pulled here, with the user's credentials and with progress, so that the build finds them.
  const bases: BuiltImage['bases'] = {};
  const renamed = new Map<string, string>();
  for (const name of names) {
    const base = await images.ensureBase(name, { pull: spec.pulls(name), platform: spec.platform }, progress);
    bases[base.name] = base.id;
    if (base.name !== name) renamed.set(name, base.name);
  }
  const dockerfile = renamed.size ? { text: withBases(renamed) } : spec.dockerfile;

  const staging = newStagingPath(client.context.stateFolder);
  let id: string;
  try {
    progress.activity('building');
    const context = await packContext({ ...spec, dockerfile }, staging);
    const options = {
      // The older builder runs on every engine, and leaves an ignored Dockerfile out of the image.
      version: needsBuildKit ? '2' : '1',
      dockerfile: dockerfile.path ?? STOWED,
      buildargs: args,
      platform: spec.platform,
      target: spec.target,
      networkmode: spec.isOffline ? 'none' : undefined,
      forcerm: true,
    } as const;
    id = await runBuild(client, context, options, progress);
  } finally {
    await removeTree(staging);
  }

  const digests: BuiltImage['digests'] = {};
  for (const tag of spec.tags) {
    await images.tag(id, tag);
    if (spec.push) digests[tag] = await push(client, { tag, id, logins: spec.logins }, progress);
    progress.output(Buffer.from(spec.push ? `Pushed ${tag} as ${digests[tag]}\n` : `Tagged ${tag}\n`));
  }
  return { id, tags: spec.tags, digests, bases };
}

export async function holds({ docker }: Client, { id, tags, bases }: BuiltImage): Promise<boolean> {
  const idOf = async (name: string) => (await docker.getImage(name).inspect().catch(ifMissing))?.Id;
  const own = [id, ...tags].map(async (name) => (await idOf(name)) === id);
  // A base that has been removed is no news; one that has been replaced is.
  const unmoved = Object.entries(bases).map(async ([name, was]) => ((await idOf(name)) ?? was) === was);
  return (await Promise.all([...own, ...unmoved])).every(Boolean);
}

async function packContext({ files, dockerfile }: ImageSpec, staging: string): Promise<string> {
  fs.mkdirSync(staging, { recursive: true, mode: 0o700 });
  const items = new Map([...files].map(([name, item]) => [`/${name}`, item]));
  const add = (name: string, text: string) => {
    const item: FileEntry = { path: path.join(staging, name), kind: 'file', content: '', mode: 0o644, size: 0 };
    fs.writeFileSync(item.path, text);
    items.set(`/${name}`, item);
  };
  if (!dockerfile.path) {
    add(STOWED, dockerfile.text);
    // The engine takes these two out of the context again if the ignore file lists them.
    const own = files.get('.dockerignore');
    add('.dockerignore', `${own ? fs.readFileSync(own.path, 'utf8') : '.dockerignore'}\n${STOWED}\n`);
  }
  const archive = path.join(staging, 'context.tar');
  await writeTar(archive, items, { uid: 0, gid: 0 });
  return archive;
}

async function runBuild(
  { docker }: Client,
  archive: string,
  options: Omit<ImageBuildOptions, 'abortSignal'>,
  { output, signal }: LoggedProgress,
): Promise<string> {
  const file = fs.createReadStream(archive);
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
    throw new TaskEnd('failed', `the build failed: ${engineMessageOf(error)}`);
  } finally {
    file.destroy();
  }
  if (!id) throw new TaskEnd('unknown', 'Docker ended the build without naming an image');
  return id;
}

/** Returns the registry's digest. */
async function push(
  { docker, engine, caller }: Client,
  { tag, id, logins }: { tag: string; id: string; logins: Login[] },
  { signal, activity }: LoggedProgress,
): Promise<string> {
  activity(`pushing ${tag}`);
  const serveraddress = registryOf(tag);
  const login = logins.find(({ registry }) => !registry || registryOf(`${registry}/image`) === serveraddress);
  const authconfig = login
    ? { serveraddress, username: login.user, password: login.password }
    : // The engine refuses a push without this header, even for an open registry.
      ((await credentialsFor(tag, engine.configFolder, caller.env)) ?? { serveraddress });
  try {
    const repo = repositoryOf(tag);
    const stream = await docker
      .getImage(repo)
      .push({ tag: tag.slice(repo.length + 1), authconfig, abortSignal: signal });
    let digest: string | undefined;
    for await (const { status = '' } of messagesOf(stream, signal))
      digest = /digest: (sha256:\w+)/.exec(status)?.[1] ?? digest;
    // A push goes by tag, which another build may have taken meanwhile.
    const { RepoDigests } = await docker.getImage(id).inspect();
    if (digest && RepoDigests.some((each) => each.endsWith(`@${digest}`))) return digest;
    throw new Error('the tag was moved to another image meanwhile');
  } catch (error) {
    throw new TaskEnd(
      'failed',
      `cannot push ${tag}. If it needs a login, use "docker login". Docker says: ${engineMessageOf(error)}`,
    );
  }
}
