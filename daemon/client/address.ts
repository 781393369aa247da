import os from 'node:os';
import path from 'node:path';
import { runtimeFolderFor } from '../system/runtime-folder';

/** Where the daemon of one workspace is found, and where it keeps its state. */
export interface Address {
  /** The real path of the root build file's folder. */
  workspace: string;
  home: string;
  runtimeFolder: string;
  /**
   * Short whatever the other paths are, because a socket's path is cut off after about a hundred bytes.
   * On Windows it is the note that names the daemon's pipe.
   */
  socket: string;
  /** Identifies the daemon's process. */
  ownerFile: string;
  stateFolder: string;
  historyFolder: string;
}

export function addressOf(workspace: string, env: NodeJS.ProcessEnv): Address {
  const home = path.resolve(env.SWAGE_HOME || path.join(os.homedir(), '.swage'));
  const runtimeFolder = runtimeFolderFor(env);
  const id = nameFor(`${home}\0${workspace}`);
  const stateFolder = path.join(home, 'workspaces', nameFor(workspace));
  return {
    workspace,
    home,
    runtimeFolder,
    socket: path.join(runtimeFolder, `${id}.${process.platform === 'win32' ? 'pipe' : 'sock'}`),
    ownerFile: path.join(runtimeFolder, `${id}.pid`),
    stateFolder,
    historyFolder: path.join(stateFolder, 'runs'),
  };
}

export function daemonLogOf({ stateFolder }: Address): string {
  return path.join(stateFolder, 'daemon.log');
}

/** 64-bit FNV-1a. Loading node:crypto would add several milliseconds to every command. */
function nameFor(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, '0');
}
