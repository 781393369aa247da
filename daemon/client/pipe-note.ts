// On Windows, all users share the names of pipes, and can list them. So a daemon's pipe has a new name each time, and a
// note in the private runtime folder gives that name and a secret by which the daemon is known.
import path from 'node:path';
import { readJson } from '../system/files';
import type { Address } from './address';

export interface Endpoint {
  socket: string;
  /** What the daemon's greeting must hold, where no folder guards its socket. */
  proof?: string;
}

export function newPipeName(): string {
  return `\\\\.\\pipe\\swage-${crypto.randomUUID()}`;
}

/** Where the workspace's daemon would be. */
export function endpointOf({ socket }: Address): Endpoint | undefined {
  return process.platform === 'win32' ? readJson<Required<Endpoint>>(socket) : { socket };
}

/** Where the daemon of release 0.1.0 listens. Anybody may have taken that name. */
export function firstPipeOf({ socket }: Address): string {
  return `\\\\.\\pipe\\swage-${path.parse(socket).name}`;
}
