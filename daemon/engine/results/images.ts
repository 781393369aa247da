// How what depends on an image task gets exactly its image, whatever becomes of the tag.
import { isSameImage, repositoryOf } from '../../analysis/image-names';
import type { Service, Task, Work } from '../../analysis/resolved';
import type { BuiltImage } from '../../cache/task-states';
import { TaskEnd } from '../runtime/runtime';
import type { Fingerprinter } from './fingerprinter';

/** The dep that builds an image of this name. `image` is there once that dep is done. */
export function imageTaskFor(
  { plan, facts }: Fingerprinter,
  work: Work,
  name: string,
): { task: Task; tag: string; image?: BuiltImage } | undefined {
  if (!plan.hasImageTasks) return undefined;
  for (const task of plan.inheritedBy(work)) {
    const tag = task.build?.tags.find((candidate) => isSameImage(candidate, name));
    if (tag) return { task, tag, image: facts.get(task)?.image };
  }
  return undefined;
}

export function pinnedName(
  inspector: Fingerprinter,
  work: Work,
  name: string,
  runtime: 'docker' | 'kubernetes',
): string {
  const { task, tag = '', image } = imageTaskFor(inspector, work, name) ?? {};
  if (!task || !image) return name;
  if (runtime === 'docker') return image.id;
  if (image.digests[tag]) return `${repositoryOf(tag)}@${image.digests[tag]}`;
  throw new TaskEnd(
    'scheduling-failed',
    `a cluster gets the image ${name} only from a registry. Add "push: true" to the "build" of ${task.name}`,
  );
}

export function withPinnedImage<W extends Task | Service>(inspector: Fingerprinter, work: W): W {
  const pin = (name: string) => pinnedName(inspector, work, name, inspector.plan.target.environment.kind);
  if (work.kind === 'task') return work.image ? { ...work, image: pin(work.image) } : work;
  return work.form.type === 'container' ? { ...work, form: { ...work.form, image: pin(work.form.image) } } : work;
}
