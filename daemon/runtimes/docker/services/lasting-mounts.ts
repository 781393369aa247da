// A secret file must not lie in a mount that outlasts its container. Copied in, it would replace a file there and stay.
// Mounted, it would leave an empty file that belongs to root.

import path from 'node:path';
import type { Container, MountSettings } from 'dockerode';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { contains } from '../../container/layout';
import { statIn } from '../stat';

const { posix } = path;

export function refuseSecretsIn(mounts: MountSettings[], secretPaths: string[]): void {
  for (const secret of secretPaths) {
    const around = mounts.find(({ Source, Target }) => Source && contains(Target, secret));
    if (!around) continue;
    const what = around.Type === 'bind' ? `${around.Source} on the host` : `the volume ${around.Source}`;
    throw new TaskEnd(
      'failed',
      `cannot put a secret at ${secret}, because it would be written to ${what}. Give it a path outside the sources, mounts and volumes, such as /run/secrets/${posix.basename(secret)}`,
    );
  }
}

/** For secrets that are copied in, since a copy follows the image's links, such as the usual one at /var/run. */
export async function refuseLinkedSecretsIn(
  container: Container,
  mounts: MountSettings[],
  secretPaths: string[],
): Promise<void> {
  const lasting = mounts.filter(({ Source }) => Source);
  const files = secretPaths.filter((secret) => posix.dirname(secret) !== '/');
  if (!lasting.length || !files.length) return;
  const known = new Map([['/', Promise.resolve('/')]]);
  const real = (target: string): Promise<string> => {
    const found =
      known.get(target) ??
      inRealFolder(target).then(async (each) => (await statIn(container, each))?.linkTarget || each);
    known.set(target, found);
    return found;
  };
  const inRealFolder = async (target: string) => posix.join(await real(posix.dirname(target)), posix.basename(target));
  refuseSecretsIn(
    await Promise.all(lasting.map(async (mount) => ({ ...mount, Target: await real(mount.Target) }))),
    await Promise.all(files.map(inRealFolder)),
  );
}
