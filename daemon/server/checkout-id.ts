import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import type { Address } from '../client/address';
import { tryOrUndefined } from '../system/async';
import { readNote, writeAtomically } from '../system/files';
import { shortHash } from '../system/hash';

export interface Machine {
  /** Linux's machine id, or nothing. */
  id: string;
  hostName: string;
  /** Tells it from others that share its home, whatever a network calls it. Empty if only the host name does. */
  identity: string;
}

/**
 * Marks what a checkout has on engines and clusters, where two people may have the same path on two machines.
 * Of the host's names it takes the first that was seen, so it comes out the same again after Swage's home is deleted.
 */
export function checkoutIdOf({ workspace, home }: Address, machine = thisMachine()): string {
  return shortHash([machine.id, firstNameOf(machine, home), os.homedir(), workspace].join('\0'), 10);
}

function firstNameOf({ hostName, identity }: Machine, home: string): string {
  if (!identity) return hostName;
  const file = path.join(home, 'machines', shortHash(identity, 16));
  const noted = readNote(file)?.trim();
  // The home may be full or read-only.
  if (!noted) tryOrUndefined(() => writeAtomically(file, `${hostName}\n`));
  return noted || hostName;
}

function thisMachine(): Machine {
  const file = ['/etc/machine-id', '/var/lib/dbus/machine-id'].find((each) => fs.existsSync(each));
  const id = file ? fs.readFileSync(file, 'utf8') : '';
  // Containers and clones of one image share its id, and differ in the name that they are configured with.
  const ofLinux = () => id.trim() && `${id.trim()} ${readNote('/etc/hostname')?.trim() ?? ''}`;
  // No network renames Windows.
  const identity = process.platform === 'darwin' ? identityOfMac('/usr/sbin/ioreg') : ofLinux();
  return { id, hostName: os.hostname().replace(/\..*/, ''), identity };
}

export function identityOfMac(ioreg: string): string {
  const { stdout } = spawnSync(ioreg, ['-rd1', '-c', 'IOPlatformExpertDevice'], { encoding: 'utf8' });
  return /"IOPlatformUUID" = "(.+)"/.exec(stdout ?? '')?.[1] ?? '';
}
