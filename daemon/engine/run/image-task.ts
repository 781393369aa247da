import { repositoryOf } from '../../analysis/image-names';
import { isWithin, portablePath } from '../../analysis/paths';
import type { ImageBuild, Task } from '../../analysis/resolved';
import type { BuiltImage } from '../../cache/task-states';
import { writeAtomically } from '../../system/files';
import { readText } from '../../workspace/project/read-text';
import type { Snapshot } from '../../workspace/scan/snapshot';
import { imageTaskFor } from '../results/images';
import { builderFor } from '../runtime/builder';
import { type LoggedProgress, TaskEnd } from '../runtime/runtime';
import type { Scheduler } from './scheduler';

/** Builds from the very files that the task's key was made from. */
export async function buildImage(
  { parts, plan, inspector, secrets }: Scheduler,
  { task, build, sources }: { task: Task; build: ImageBuild; sources: Snapshot },
  progress: LoggedProgress,
): Promise<BuiltImage> {
  const { context, dockerfile, tags, digestFile } = build;
  for (const [what, wanted] of Object.entries({ context, Dockerfile: dockerfile })) {
    if (!sources.get(wanted))
      throw new TaskEnd('failed', `its ${what} is not at ${portablePath(parts.workspace, wanted)}`);
  }
  const text = readText(dockerfile);
  if (text instanceof Error) throw new TaskEnd('failed', text.message);
  const sent = sources.items.filter(
    ({ path }) => path !== context && isWithin(context, path) && !build.isIgnored(path),
  );
  const logins = build.logins.map(async ({ password, ...login }) => ({
    ...login,
    password: await secrets.textOf(task, password),
  }));
  const spec = {
    logins: await Promise.all(logins),
    files: new Map(sent.map((item) => [portablePath(context, item.path), item])),
    dockerfile: {
      text,
      path: sent.some(({ path, kind }) => path === dockerfile && kind === 'file')
        ? portablePath(context, dockerfile)
        : undefined,
    },
    tags,
    push: build.push,
    platform: build.platform,
    variables: task.env,
    isOffline: task.allowedHosts !== undefined,
    pulls: (base: string) => !!plan.request.pull && !imageTaskFor(inspector, task, base),
  };
  const image = await (await builderFor(parts.runtimes, plan)).build(spec, progress);
  const [tag = ''] = tags;
  if (digestFile) writeAtomically(digestFile, `${repositoryOf(tag)}@${image.digests[tag] ?? image.id}\n`);
  return image;
}
