// Node gives children sockets, on which Linux refuses `> /dev/stderr`, and it has no call that makes a real pipe.
// So named ones are made, opened at both ends, and unlinked.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../system/async';
import { temporaryBeside } from '../../system/files';
import { securePrivateFolder } from '../../system/runtime-folder';

/** Making them takes a process, so one serves many commands. */
const BATCH = 16;

export interface Pipe {
  readFd: number;
  writeFd: number;
}

const spare: Pipe[] = [];

/** Undefined where the folder takes none, as on a full disk. */
export function takePipe(folder: string): Pipe | undefined {
  if (!spare.length) tryOrUndefined(() => makePipes(folder));
  return spare.pop();
}

function makePipes(folder: string): void {
  securePrivateFolder(folder);
  const files = Array.from({ length: BATCH }, () => temporaryBeside(path.join(folder, 'pipe')));
  try {
    execFileSync('mkfifo', files, { stdio: 'ignore' });
    for (const file of files) {
      const readFd = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
      spare.push({ readFd, writeFd: fs.openSync(file, fs.constants.O_WRONLY) });
    }
  } finally {
    for (const file of files) tryOrUndefined(() => fs.unlinkSync(file));
  }
}
