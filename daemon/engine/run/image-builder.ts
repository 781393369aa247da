import type { BuiltImage } from '../../../schema/built-image';
import { secretIdOf } from '../../analysis/keys/image-build';
import { IMAGE_TAG, repositoryOf } from '../../analysis/keys/image-names';
import { ancestorsOf, containerPathOf, isWithin, portablePath } from '../../analysis/paths';
import { scopeOf } from '../../analysis/resolve';
import type { ImageBuild, Service, Task, Work } from '../../analysis/resolved';
import { refuseErrors } from '../../analysis/text/positions';
import type { Masks } from '../../runs/masking';
import { writeAtomically } from '../../system/files';
import { readText } from '../../workspace/project/read-text';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Goal, Plan } from '../plan/plan';
import { buildVariables } from '../plan/variables';
import type { PlanImages } from '../results/images';
import type { PlanFiles } from '../results/plan-files';
import type { ImageSpec } from '../runtime/builder';
import { ImageMessages } from '../runtime/image-messages';
import type { LoggedProgress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import { builderFor } from '../runtime/runtime';
import { TaskEnd } from '../runtime/task-end';
import type { SecretFetcher } from '../secrets/fetcher';
import { dockerfileOf } from './service-dockerfile';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  images: PlanImages;
  secrets: SecretFetcher;
  masks: Masks;
  runtimes: Runtimes;
}

type PackageGoal = Goal & { kind: 'package' };

/** Builds the images of image tasks, and those of `swage package`. */
export class ImageBuilder {
  constructor(readonly uses: Uses) {}

  /** From the very files that the task's key was made from. */
  async build(task: Task, sources: Snapshot, progress: LoggedProgress): Promise<BuiltImage> {
    const { plan, secrets } = this.uses;
    const { context, dockerfile, tags, digestFile, push, platforms, target, isIgnored, logins } =
      task.build as ImageBuild;
    for (const [what, wanted] of Object.entries({ context, Dockerfile: dockerfile })) {
      if (!sources.get(wanted))
        throw new TaskEnd('failed', `its ${what} is not at ${portablePath(plan.workspace, wanted)}`);
    }
    const text = readText(dockerfile);
    if (text instanceof Error) throw new TaskEnd('failed', text.message);
    const sent = sources.items.filter(({ path }) => path !== context && isWithin(context, path) && !isIgnored(path));
    const isSent = sent.some(({ path, kind }) => path === dockerfile && kind === 'file');
    const withPassword = async ({ password, ...login }: ImageBuild['logins'][number]) => ({
      ...login,
      password: await secrets.textOf(task, password, progress.signal),
    });
    const { env, files } = await secrets.of(task, progress.signal);
    const spec = {
      logins: await Promise.all(logins.map(withPassword)),
      files: new Map(sent.map((item) => [portablePath(context, item.path), item])),
      dockerfile: { text, path: isSent ? portablePath(context, dockerfile) : undefined },
      tags,
      push,
      platforms,
      target,
      variables: buildVariables(task, this.uses.plan.request.caller),
      isOffline: task.allowedHosts !== undefined,
      secrets: [
        ...Object.entries(env).map(([id, value]) => ({ id, content: Buffer.from(value) })),
        ...files.map(({ path, content }) => ({ id: secretIdOf(undefined, path), content })),
      ],
      // BuildKit would reuse a step that ran with the secret's old value.
      reusesLayers: !task.secrets.some(({ cache }) => cache),
    };
    const image = await this.#build(task, spec, progress);
    const [tag = ''] = tags;
    if (digestFile) writeAtomically(digestFile, `${repositoryOf(tag)}@${image.digests[tag] ?? image.id}\n`);
    return image;
  }

  /** Makes a container service into an image that needs nothing of the workspace. Returns its tag. */
  async package(service: Service, goal: PackageGoal, progress: LoggedProgress): Promise<string> {
    const { plan, files, masks } = this.uses;
    const { registry, push = false, login, overrideUser } = goal;
    refuseErrors(plan.model, service.problems);
    if (service.form.type !== 'container') throw new TaskEnd('failed', 'only a service with an image can be packaged');
    const tag = `${registry.replace(/\/$/, '')}/${service.name.toLowerCase().replace(/[^a-z0-9._]+/g, '-')}:latest`;
    if (!IMAGE_TAG.test(tag)) throw new TaskEnd('failed', `"${tag}" is not an image name`);
    const [unexported] = files.pathsVisibleTo(service).unexportedPaths;
    if (unexported)
      throw new TaskEnd(
        'failed',
        `${portablePath(plan.workspace, unexported)} has "export: false", so it cannot be packaged`,
      );
    if (login) masks.add(Buffer.from(login.password));

    const items = await files.visibleTo(service);
    const holdsAll = (folder: string) => items.every(({ path }) => isWithin(folder, path));
    const root = [service.directory, ...ancestorsOf(service.directory)].find(holdsAll) ?? service.directory;
    // A value from outside the build file may be a secret, and an image is handed to others.
    const { values } = scopeOf(plan.model, service.definition, plan.request.caller);
    const env = Object.entries(service.env).filter(([variable]) => values.get(variable)?.origin === 'build file');
    const destination = items.length ? containerPathOf(root) : undefined;
    const { text, variables } = dockerfileOf(service, service.form, { env, destination, overrideUser });
    const context = new Map(items.map((item) => [`files/${portablePath(root, item.path)}`, item]));
    const spec = { files: context, dockerfile: { text }, tags: [tag], push, variables, isOffline: false };
    const plain = { platforms: [], secrets: [], reusesLayers: true };
    await this.#build(service, { ...spec, ...plain, logins: login ? [login] : [] }, progress);
    return tag;
  }

  async #build(work: Work, spec: Omit<ImageSpec, 'pull' | 'builtAs'>, progress: LoggedProgress): Promise<BuiltImage> {
    const { plan, images, runtimes } = this.uses;
    const builtAs = (base: string) => images.imageTaskFor(work, base)?.image;
    const [builder, messages] = [await builderFor(runtimes, plan.target), new ImageMessages(work)];
    return builder
      .build({ ...spec, pull: !!plan.request.pull, builtAs }, messages.progress(progress))
      .catch(messages.rethrow);
  }
}
