import type { BuiltImage } from '../../../schema/built-image';
import { isSameImage, repositoryOf } from '../../analysis/keys/image-names';
import type { Task, Work } from '../../analysis/resolved';
import { shownImageOf } from '../../analysis/shown';
import { imageOf } from '../../cache/key';
import type { StateFiles } from '../../cache/task-states';
import type { Plan } from '../plan/plan';
import { ImageMessages } from '../runtime/image-messages';
import type { Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import { addressOfTarget } from '../runtime/target';
import { TaskEnd } from '../runtime/task-end';
import type { TaskResults } from './task-result';

interface Uses {
  plan: Plan;
  results: TaskResults;
  runtimes: Runtimes;
  /** The digest that last ran under each image name. */
  imageDigests: StateFiles<string>;
}

/** Which image a name stands for: the one that a dep has built, or the one last seen on the engine. */
export class PlanImages {
  readonly #pulled = new Set<string>();
  #address: unknown[] | undefined;

  constructor(readonly uses: Uses) {}

  /** The dep that builds an image of this name. `image` is there once that dep is done. */
  imageTaskFor(work: Work, name: string): { task: Task; tag: string; image?: BuiltImage } | undefined {
    const { plan, results } = this.uses;
    if (!plan.hasImageTasks) return undefined;
    for (const task of plan.inheritedBy(work)) {
      const tag = task.build?.tags.find((candidate) => isSameImage(candidate, name));
      if (tag) return { task, tag, image: results.get(task)?.image };
    }
    return undefined;
  }

  /** The image of a task or service, unless a dep builds it. */
  pulledImageOf(work: Work): string | undefined {
    const name = imageOf(work);
    return name && !this.imageTaskFor(work, name) ? name : undefined;
  }

  /** What depends on an image task gets exactly its image, whatever becomes of the tag. */
  pinnedName(work: Work, name: string, runtime = this.uses.plan.target.environment.kind): string {
    const { task, tag = '', image } = this.imageTaskFor(work, name) ?? {};
    if (!task || !image) return name;
    if (runtime === 'docker') return image.id;
    if (image.digests[tag]) return `${repositoryOf(tag)}@${image.digests[tag]}`;
    const shown = name === imageOf(work) ? shownImageOf(work.definition) : name;
    throw new TaskEnd(
      'scheduling-failed',
      `a cluster gets the image ${shown} only from a registry. Add "push: true" to the "build" of ${task.name}`,
    );
  }

  withPinnedImage<W extends Work>(work: W): W {
    if (work.kind === 'task') return work.image ? { ...work, image: this.pinnedName(work, work.image) } : work;
    if (work.form.type !== 'container') return work;
    return { ...work, form: { ...work.form, image: this.pinnedName(work, work.form.image) } };
  }

  /** Asks the engine, and with `--pull` the registry, once a run. Returns whether the digest is news. */
  async identify(work: Work, progress: Progress): Promise<boolean> {
    const { plan, runtimes } = this.uses;
    const [name, messages] = [imageOf(work) ?? '', new ImageMessages(work)];
    const pull = !!plan.request.pull && !this.#pulled.has(name);
    this.#pulled.add(name);
    const { images } = await runtimes.containers(plan.target);
    const digest = await images.identify(name, { pull }, messages.progress(progress)).catch(messages.rethrow);
    return digest !== undefined && this.noteDigest(name, digest);
  }

  digestOf(name: string): string | undefined {
    return this.uses.imageDigests.get(this.#recordOf(name));
  }

  /** Returns whether it is news. */
  noteDigest(name: string, digest: string): boolean {
    if (this.digestOf(name) === digest) return false;
    this.uses.imageDigests.set(this.#recordOf(name), digest);
    return true;
  }

  /** One name may be another image, or another architecture, on another engine. */
  #recordOf(name: string): string {
    this.#address ??= addressOfTarget(this.uses.plan.target);
    return JSON.stringify([name, ...this.#address]);
  }
}
