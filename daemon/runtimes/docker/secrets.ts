import fs from 'node:fs';
import path from 'node:path';
import type { Mount } from '../../analysis/keys/fields';
import type { Work } from '../../analysis/resolved';
import type { Secrets } from '../../engine/runtime/spec';
import { TaskEnd } from '../../engine/runtime/task-end';
import { listIfPresent } from '../../system/files';
import { isAlive, SELF } from '../../system/owner';
import { quoteForShell } from '../../system/quote';
import { secretPathOf } from '../container/layout';

/** Secret variables are read from this file, because those given to the engine show in `docker inspect`. */
const VARIABLES_FILE = '/.swage-secrets';
const ENV = '/usr/bin/env';
const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** `variables` are the container's, as `NAME=value`. */
export function withSecrets(command: string[], variables: string[]): string[] {
  return ['/bin/sh', '-c', execWithVariables(variables), 'sh', ...command];
}

/** A script that becomes the command in its arguments, with the secrets and with all of the container's `variables`. */
export function execWithVariables(variables: string[]): string {
  // dash drops those whose names it could not set, such as `discovery.type`.
  const dropped = variables.filter((each) => each.includes('=') && !SHELL_NAME.test(each.split('=')[0] ?? ''));
  const restore = `[ ! -x ${ENV} ] || set -- ${ENV} -- ${dropped.map(quoteForShell).join(' ')} "$@"; `;
  return `[ ! -f ${VARIABLES_FILE} ] || . ${VARIABLES_FILE}; ${dropped.length ? restore : ''}exec "$@"`;
}

/** Puts secrets into a private folder of the host, to be mounted or copied from. */
export function stageSecrets(
  work: Work,
  { env, files }: Secrets,
  runtimeFolder: string,
): { mounts: Mount[]; remove(): void } {
  const invalid = Object.keys(env).find((name) => !SHELL_NAME.test(name));
  if (invalid)
    throw new TaskEnd(
      'failed',
      `on Docker, a secret's variable needs a name that a shell can set, unlike "${invalid}"`,
    );
  const script = Object.entries(env).map(([name, value]) => `export ${name}=${quoteForShell(value)}\n`);
  const all = [...files, ...(script.length ? [{ path: VARIABLES_FILE, content: Buffer.from(script.join('')) }] : [])];
  if (!all.length) return { mounts: [], remove: () => {} };

  const folder = fs.mkdtempSync(path.join(runtimeFolder, `secrets_${SELF}_`));
  const mounts = all.map(({ path: written, content }, index) => {
    const hostPath = path.join(folder, String(index));
    fs.writeFileSync(hostPath, content);
    // For whichever user the container runs as. On the host, the folder keeps others out.
    fs.chmodSync(hostPath, 0o444);
    return { text: written, hostPath, containerPath: secretPathOf(work, written), readOnly: true };
  });
  return { mounts, remove: () => fs.rmSync(folder, { recursive: true, force: true }) };
}

export function removeOrphanedSecrets(runtimeFolder: string): void {
  for (const name of listIfPresent(runtimeFolder)) {
    const [kind, owner = ''] = name.split('_');
    if (kind === 'secrets' && !isAlive(owner))
      fs.rmSync(path.join(runtimeFolder, name), { recursive: true, force: true });
  }
}
