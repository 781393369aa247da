import type { Container, MountSettings } from 'dockerode';
import type { Task } from '../../analysis/resolved';
import { shownImageOf } from '../../analysis/shown';
import type { Progress } from '../../engine/runtime/progress';
import { TaskEnd } from '../../engine/runtime/task-end';
import { type Ledger, Mirror } from '../container/mirror';
import { HAS_TOOLS, ownShellOf } from '../container/scripts';
import type { UserIds } from '../container/tar';
import type { Tools } from '../container/tools';
import { IDLE } from './container-spec';
import { runExec } from './exec';
import { launch } from './launch';
import type { DockerParts } from './parts';
import { volumeMount } from './volumes';

const HELPER_PREFIX = '/swage';

interface Subject {
  task: Task;
  container: Container;
  imageId: string;
  /** Where its private volume is mounted. */
  root: string;
  unexported: MountSettings[];
  /** Without one, the image's. */
  user?: UserIds;
  ledger?: Ledger;
  /** Hands over a container that was started beside it, to be removed with it. */
  onHelper(helper: Container): void;
}

/** What syncs the private volume of a task's running container. */
export async function mirrorOf(parts: DockerParts, subject: Subject, progress: Progress): Promise<Mirror> {
  const { task, container, imageId, root, user, ledger = new Map() } = subject;
  const { client, imagesWithTools } = parts;
  const shell = ownShellOf(task);
  if (!imagesWithTools.has(imageId)) {
    const { code } = await runExec(container, { Cmd: [shell, '-c', HAS_TOOLS] }).catch(() => ({ code: 127 }));
    if (!(await container.inspect()).State.Running) {
      throw new TaskEnd(
        'scheduling-failed',
        `the image ${shownImageOf(task.definition)} cannot run ${shell}, and a task needs a shell`,
      );
    }
    imagesWithTools.set(imageId, code === 0);
  }
  const tools = imagesWithTools.get(imageId)
    ? toolsIn(container, shell, '')
    : await helperTools(parts, subject, progress);
  const owner = user ?? (await imageUser(subject));
  return new Mirror({ tools, roots: [root], owner, isRoot: true, ledger, stateFolder: client.context.stateFolder });
}

/** For an image with nothing but a shell: a second container that shares its volumes. */
async function helperTools(
  parts: DockerParts,
  { task, container, root, unexported, onHelper }: Subject,
  progress: Progress,
): Promise<Tools> {
  const { client, images } = parts;
  const image = await images.ensure(client.context.settings().helperImage, { pull: false }, progress);
  const volume = (await container.inspect()).Mounts.find(({ Destination }) => Destination === root)?.Name;
  const Mounts = [volumeMount(volume, root), ...unexported].map((mount) => ({
    ...mount,
    Target: HELPER_PREFIX + mount.Target,
  }));
  const Labels = client.labels('helper', task.name, 'run');
  const helper = await launch(
    client,
    { ...IDLE, Image: image.id, Entrypoint: ['sh'], Labels, HostConfig: { Mounts, NetworkMode: 'none' } },
    progress,
  );
  onHelper(helper);
  return toolsIn(helper, 'sh', HELPER_PREFIX);
}

async function imageUser({ task, container }: Subject): Promise<UserIds> {
  const script = 'while read -r key id _; do case $key in [UG]id:) echo $id;; esac; done </proc/self/status';
  const [uid = 0, gid = 0] = (await runExec(container, { Cmd: [ownShellOf(task), '-c', script] })).text
    .split('\n')
    .map(Number);
  return { uid, gid };
}

/** As root, so that files can be given to the task's user whoever that is. */
export function toolsIn(container: Container, shell: string, prefix: string): Tools {
  return {
    prefix,
    async run(script, { input, ...io }) {
      const fed = input ? `head -c ${input.bytes} | {\n${script}\n}` : script;
      // The task's own PATH may lead nowhere.
      const Cmd = [shell, '-c', `PATH=/usr/bin:/bin:$PATH; ${fed}`];
      const { code, text } = await runExec(
        container,
        { Cmd, User: '0', WorkingDir: '/' },
        { ...io, input: input?.data },
      );
      if (code !== 0)
        throw new TaskEnd('failed', `copying files to or from the container failed: ${text || `exit code ${code}`}`);
    },
  };
}
