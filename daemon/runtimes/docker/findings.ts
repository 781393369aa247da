import { Readable } from 'node:stream';
import type { Check } from '../../../schema/reports';
import { ignore } from '../../system/async';
import { objectName } from '../container/labels';
import { type Traits, traitsOf } from './client/traits';
import { messagesOf } from './images/images';
import type { DockerParts } from './parts';

/** An archive's end, with nothing before it. */
const EMPTY_TAR_BYTES = 1024;

const BY_TRAIT: Record<keyof Traits, Check> = {
  isPodman: {
    name: 'Podman',
    status: 'ok',
    message:
      'it repeats healthchecks only under systemd, and a service that is up does not follow a need that restarts. Restart that service too',
  },
  isRootless: {
    name: 'rootless',
    status: 'warning',
    message:
      'tasks run as root inside, which is you outside. Ports below 1024 cannot be published, and on Linux containers cannot reach a service that runs on this machine. Large outputs are copied for each task. Publish higher ports, and give such a service an image',
  },
  remapsUsers: {
    name: 'user namespace',
    status: 'warning',
    message:
      'with "userns-remap", containers cannot write to your files. Make the folders that they mount writable for all, or use a rootless engine',
  },
  usesSelinux: {
    name: 'SELinux',
    status: 'warning',
    message:
      'it would keep containers from your files, so those that mount any run with "label=disable". To keep a task confined, list its files in "src" and not in "mounts"',
  },
};

export async function findingsOf(parts: DockerParts): Promise<Check[]> {
  const traits = await traitsOf(parts.client);
  const found = Object.entries(BY_TRAIT).flatMap(([trait, check]) => (traits[trait as keyof Traits] ? [check] : []));
  if (await seesWorkspace(parts)) return found;
  const { engine, context } = parts.client;
  const remedy = engine.isLocal
    ? "share the folder with the engine's virtual machine, or mount it into your dev container at the path that it has outside"
    : 'use an engine on this machine';
  const message = `the engine does not see ${context.workspace}, so containers get copies, and services follow edits only in watch mode. For mounts, ${remedy}`;
  return [...found, { name: 'disk', status: 'warning', message }];
}

/** Asking takes an image. An empty one is made for it, since the engine may have none and a pull may fail. */
async function seesWorkspace({ client, disk }: DockerParts): Promise<boolean> {
  const { docker, engine, context } = client;
  if (!engine.isLocal) return false;
  const repo = `localhost/${objectName('probe', crypto.randomUUID())}`;
  try {
    const answer = await docker.importImage(Readable.from([Buffer.alloc(EMPTY_TAR_BYTES)]), { repo, tag: 'latest' });
    for await (const _ of messagesOf(answer, new AbortController().signal));
    return await disk.sees([context.workspace], repo);
  } finally {
    await docker.getImage(repo).remove().catch(ignore);
  }
}
