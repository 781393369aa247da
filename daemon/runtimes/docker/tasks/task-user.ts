import type { Task } from '../../../analysis/resolved';
import type { Progress } from '../../../engine/runtime/progress';
import { ownShellOf } from '../../container/scripts';
import type { UserIds } from '../../container/tar';
import type { Traits } from '../client/traits';
import { IDLE } from '../container-spec';
import { runExec } from '../exec';
import { launch } from '../launch';
import type { DockerParts } from '../parts';

const PRINT_IDS = 'while read -r key id _; do case $key in [UG]id:) echo $id;; esac; done </proc/self/status';

/** Whom a task runs as, where that is not the image's user. */
export function callingUser({ isRootless }: Traits): UserIds | undefined {
  if (process.platform !== 'linux') return undefined;
  return isRootless ? { uid: 0, gid: 0 } : { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
}

/** Only a container can tell what the name of a user stands for. */
export async function userOfImage(
  parts: DockerParts,
  task: Task,
  imageId: string,
  progress: Progress,
): Promise<UserIds> {
  const { client, imageUsers } = parts;
  const known = imageUsers.get(imageId);
  if (known) return known;
  let [uid, gid] = [0, 0];
  if ((await client.docker.getImage(imageId).inspect()).Config.User) {
    const [shell, Labels] = [ownShellOf(task), client.labels('helper', task.name, 'run')];
    const options = { ...IDLE, Image: imageId, Entrypoint: [shell], Labels, HostConfig: { NetworkMode: 'none' } };
    const container = await launch(client, options, progress);
    const { text } = await runExec(container, { Cmd: [shell, '-c', PRINT_IDS] }).finally(() =>
      client.remove(container.id),
    );
    [uid = 0, gid = 0] = text.split('\n').map(Number);
  }
  imageUsers.set(imageId, { uid, gid });
  return { uid, gid };
}
