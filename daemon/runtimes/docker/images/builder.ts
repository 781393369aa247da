import fs from 'node:fs';
import type { BuiltImage } from '../../../../schema/built-image';
import type { ImageSpec } from '../../../engine/runtime/builder';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { CleanupStack } from '../../../system/cleanup';
import { removeTree } from '../../../system/files';
import { newStagingPath } from '../../../system/staging';
import type { Client } from '../client/client';
import { ifMissing } from '../client/errors';
import { traitsOf } from '../client/traits';
import type { DockerParts } from '../parts';
import { buildWithApi } from './api-build';
import { Bases } from './bases';
import { type Buildx, findBuildx } from './buildx';
import { readDockerfile } from './dockerfile';
import { push, pushIndex } from './push';

type Made = Pick<BuiltImage, 'id' | 'bases' | 'parts'>;

interface Means {
  buildx?: Buildx;
  isPodman: boolean;
  /** Whether one image of the engine's can be for several platforms. */
  holdsSeveral: boolean;
  architecture: string;
}

export async function build(parts: DockerParts, spec: ImageSpec, progress: LoggedProgress): Promise<BuiltImage> {
  const means = await meansFor(parts.client, spec, progress.signal);
  const made = await make(parts, spec, means, progress);
  const digests: BuiltImage['digests'] = {};
  for (const tag of spec.tags) {
    const digest = await publish(parts, { tag, made, spec, buildx: means.buildx }, progress);
    if (digest) digests[tag] = digest;
    progress.output(Buffer.from(digest ? `Pushed ${tag} as ${digest}\n` : `Tagged ${tag}\n`));
  }
  return { ...made, tags: spec.tags, digests };
}

export async function holds({ docker }: Client, { id, tags, bases, parts = {} }: BuiltImage): Promise<boolean> {
  const idOf = async (name: string) => (await docker.getImage(name).inspect().catch(ifMissing))?.Id;
  const own = [id, ...tags].map(async (name) => (await idOf(name)) === id);
  const others = Object.values(parts).map(idOf);
  // A base that has been removed is no news; one that has been replaced is.
  const unmoved = Object.entries(bases).map(async ([name, was]) => ((await idOf(name)) ?? was) === was);
  return (await Promise.all([...own, ...others, ...unmoved])).every(Boolean);
}

/** Refuses what takes buildx, if there is none. */
async function meansFor(client: Client, { secrets, platforms }: ImageSpec, signal: AbortSignal): Promise<Means> {
  const [{ Arch, Os }, { isPodman }] = await Promise.all([client.docker.version(), traitsOf(client)]);
  const found =
    isPodman || Os === 'windows'
      ? 'This engine has no BuildKit, so use Docker with Linux containers'
      : await findBuildx(client, signal);
  const means = { isPodman, holdsSeveral: false, architecture: Arch };
  if (typeof found === 'string') {
    const wanted = secrets.length ? '"secrets" in a build need' : platforms.length > 1 && 'several "platforms" need';
    if (wanted) throw new TaskEnd('scheduling-failed', `${wanted} Docker's buildx. ${found}`);
    return means;
  }
  const about = platforms.length > 1 ? await client.docker.info() : undefined;
  return { ...means, buildx: found, holdsSeveral: String(about?.DriverStatus).includes('io.containerd.snapshotter') };
}

async function make(
  { client, images }: DockerParts,
  spec: ImageSpec,
  { buildx, isPodman, holdsSeveral, architecture }: Means,
  progress: LoggedProgress,
): Promise<Made> {
  const dockerfile = readDockerfile(spec.dockerfile.text, spec.variables, spec.target);
  const { args, needsBuildKit, frontend } = dockerfile;
  const cleanup = new CleanupStack('a build');
  const skipsStages = !!buildx || needsBuildKit || isPodman;
  const bases = new Bases({ images, spec, dockerfile, usesBuildx: !!buildx, skipsStages, cleanup, progress });
  const staging = newStagingPath(client.context.stateFolder);
  const buildFor = async (platforms: string[]) => {
    const request = { spec, dockerfile: await bases.prepare(platforms), platforms, args, needsBuildKit, staging };
    progress.activity('building');
    return buildx ? buildx.build(request, progress) : buildWithApi(client, request, progress);
  };
  try {
    fs.mkdirSync(staging, { recursive: true, mode: 0o700 });
    cleanup.add(() => removeTree(staging));
    // Through the API, BuildKit cannot pull.
    if (frontend && !buildx && !isPodman) await images.ensure(frontend, { pull: spec.pull }, progress);
    if (spec.platforms.length < 2 || holdsSeveral) return { id: await buildFor(spec.platforms), bases: bases.ids };
    const parts: Record<string, string> = {};
    for (const platform of spec.platforms) parts[platform] = await buildFor([platform]);
    const own = spec.platforms.find((platform) => platform.split('/')[1] === architecture) ?? spec.platforms[0];
    return { id: parts[own as string] as string, bases: bases.ids, parts };
  } finally {
    await cleanup.run();
  }
}

/** Returns the registry's digest, after a push. The engine pushes only what has a tag, so each part gets one. */
async function publish(
  { client, images }: DockerParts,
  { tag, made, spec, buildx }: { tag: string; made: Made; spec: ImageSpec; buildx?: Buildx },
  progress: LoggedProgress,
): Promise<string | undefined> {
  const { logins } = spec;
  const whole = { tag, id: made.id };
  const parts = Object.entries(made.parts ?? {}).map(([platform, id]) => ({
    tag: `${tag}-${platform.replaceAll('/', '-')}`,
    id,
  }));
  for (const each of [whole, ...parts]) await images.tag(each.id, each.tag);
  if (!spec.push) return undefined;
  if (!buildx || !parts.length) return push(client, { ...whole, logins }, progress);
  const digests: string[] = [];
  for (const part of parts) digests.push(await push(client, { ...part, logins }, progress));
  return pushIndex(buildx, { tag, digests, logins }, progress);
}
