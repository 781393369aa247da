import { messageOf } from '../../../schema/errors';
import type { SandboxInfo } from '../../../schema/sandboxes';
import { portablePath } from '../../analysis/paths';
import type { SandboxSighting } from '../runtime/sandboxes';
import { isStarting, type SandboxFolder, type SandboxRecord } from './folder';

export function expiryOf(folder: SandboxFolder, record: SandboxRecord): number {
  return (folder.usedAt ?? record.createdAt) + record.idleMs;
}

/** Without a sighting or an error it is starting or has expired. */
export function infoOf(
  workspace: string,
  folder: SandboxFolder,
  record: SandboxRecord,
  { seen, error }: { seen?: SandboxSighting; error?: unknown },
): SandboxInfo {
  const stateOf = (isRunning?: boolean) => (error ? 'unknown' : isRunning ? 'running' : 'stopped');
  const state = isStarting(record) ? 'starting' : record.isExpired ? 'expired' : stateOf(seen?.isRunning);
  const problems: Partial<Record<typeof state, string>> = {
    unknown: messageOf(error),
    stopped: `it ${whyStopped(folder, seen)}`,
    expired: `it ${whyStopped(folder)}`,
  };
  return {
    name: record.name,
    task: record.task,
    image: record.image,
    environment: record.environment.name,
    state,
    problem: problems[state],
    directory: portablePath(workspace, record.directory) || '.',
    services: record.services.map((name) => ({
      name,
      state: state === 'starting' ? 'unknown' : stateOf(seen?.services.includes(name)),
    })),
    idleMs: record.idleMs,
    createdAt: new Date(record.createdAt).toISOString(),
    expiresAt: new Date(expiryOf(folder, record)).toISOString(),
  };
}

/** Continues a sentence about a sandbox. Without a sighting it has expired. */
export function whyStopped(folder: SandboxFolder, seen?: SandboxSighting): string {
  const what = seen ? `was ${seen.hasFiles ? 'stopped' : 'removed'} from outside` : 'has expired';
  const lost = folder.isUnsaved && !seen?.hasFiles ? ' What its last commands wrote could not be saved.' : '';
  return `${what}.${lost} "swage sandbox diff" and "apply" still give its changes, until "rm"`;
}
