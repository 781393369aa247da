// Has the engine hold what a build starts from, under names that can mean nothing else.
import { randomBytes } from 'node:crypto';
import type { BuiltImage } from '../../../../schema/built-image';
import type { ImageSpec } from '../../../engine/runtime/builder';
import type { Progress } from '../../../engine/runtime/progress';
import type { CleanupStack } from '../../../system/cleanup';
import { slugOf } from '../../container/labels';
import { ifMissing } from '../client/errors';
import type { Base, Dockerfile } from './dockerfile';
import type { Images } from './images';

/** The repository for deps' images while a build uses them. */
const DEPS = 'swage-dep';

interface Uses {
  images: Images;
  spec: ImageSpec;
  dockerfile: Dockerfile;
  /** Only buildx can look for a base in a registry. */
  usesBuildx: boolean;
  /** Only the older builder runs stages that the target does not need. */
  skipsStages: boolean;
  cleanup: CleanupStack;
  progress: Progress;
}

export class Bases {
  /** What was used, by the name that it had. */
  readonly ids: BuiltImage['bases'] = {};
  readonly #pulled = new Set<string>();
  readonly #aliases = new Map<string, string>();

  constructor(readonly uses: Uses) {}

  /** Gives the Dockerfile for one build, which is for all of these platforms. None means the engine's own. */
  async prepare(platforms: string[]): Promise<ImageSpec['dockerfile']> {
    const { spec, dockerfile, skipsStages } = this.uses;
    const renamed = new Map<Base, string>();
    for (const base of dockerfile.bases) {
      const [built, wanted] = [spec.builtAs(base.name), platformsOf(base, platforms)];
      if (!built && skipsStages && !base.isNeeded) continue;
      const name = await (built ? this.#pin(base.name, built, wanted) : this.#pull(base.name, wanted));
      if (name !== base.name) renamed.set(base, name);
    }
    return renamed.size ? { text: dockerfile.withBases(renamed) } : spec.dockerfile;
  }

  /** Here and not in the build, so that the engine keeps it and can tell when it has been replaced. */
  async #pull(name: string, platforms: string[]): Promise<string> {
    const { images, spec, progress } = this.uses;
    const isOne = platforms.length < 2 && !platforms[0]?.includes('$');
    const platform = isOne ? platforms[0] : undefined;
    const pull = spec.pull && !this.#pulled.has(`${name} ${platform}`);
    this.#pulled.add(`${name} ${platform}`);
    if (!isOne && !pull) return name;
    const base = await images.ensureBase(name, { pull, platform }, progress);
    this.ids[base.name] = base.id;
    return base.name;
  }

  /** Its tag may have been moved, and BuildKit may prefer what a registry has under it. */
  async #pin(name: string, built: BuiltImage, [platform = '']: string[]): Promise<string> {
    const { images, usesBuildx, cleanup } = this.uses;
    const imageOf = (each: string) => images.client.docker.getImage(each);
    const id = built.parts?.[platform] ?? built.id;
    this.ids[name] = built.id;
    // Without buildx, a rewritten Dockerfile has to travel in the context.
    if (!usesBuildx && (await imageOf(name).inspect().catch(ifMissing))?.Id === id) return name;
    const known = this.#aliases.get(id);
    if (known) return known;
    const alias = `${DEPS}:${slugOf(name)}-${randomBytes(5).toString('hex')}`;
    await images.tag(id, alias);
    this.#aliases.set(id, alias);
    cleanup.add(async () => {
      // An image goes with its last name, and other dependents may be yet to run it.
      const { RepoTags } = await imageOf(id).inspect();
      if (RepoTags.some((tag) => !tag.includes(`${DEPS}:`))) await imageOf(alias).remove();
    });
    return alias;
  }
}

function platformsOf({ platform }: Base, ofBuild: string[]): string[] {
  if (!platform || /^\$\{?TARGETPLATFORM\}?$/.test(platform)) return ofBuild;
  return /^\$\{?BUILDPLATFORM\}?$/.test(platform) ? [] : [platform];
}
