import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import type { Address } from '../client/address';
import { tryOrUndefined } from '../system/async';
import { lstatIfPresent } from '../system/files';
import { SELF } from '../system/owner';
import { securePrivateFolder } from '../system/runtime-folder';

/** macOS allows 103 bytes, and Linux 107. */
const LONGEST_PATH = 100;

/** The daemon's socket and pid file, which a successor may take over at any time. */
export class Listener {
  #server: net.Server | undefined;
  /** Undefined for a named pipe. */
  #inode: number | undefined;

  constructor(
    readonly address: Address,
    readonly accept: (socket: net.Socket) => void,
  ) {}

  get state(): 'ours' | 'deleted' | 'taken' {
    if (this.#inode === undefined) return 'ours';
    const stats = lstatIfPresent(this.address.socket);
    if (!stats) return 'deleted';
    return stats.ino === this.#inode ? 'ours' : 'taken';
  }

  async open(): Promise<void> {
    const { socket, ownerFile, runtimeFolder } = this.address;
    if (Buffer.byteLength(socket) > LONGEST_PATH)
      throw new Error(`the socket path ${socket} is too long; shorten SWAGE_RUNTIME_DIR`);
    securePrivateFolder(runtimeFolder);
    this.#server?.close();
    // Node unlinks the path that it bound when it closes, which by then may be a successor's. So it binds another.
    const bound = process.platform === 'win32' ? socket : path.join(runtimeFolder, `${process.pid}.new`);
    if (bound !== socket) fs.rmSync(bound, { force: true });
    this.#server = net.createServer(this.accept).listen(bound);
    await once(this.#server, 'listening');
    // It serves only to wake or replace a daemon that hangs.
    tryOrUndefined(() => fs.writeFileSync(ownerFile, SELF));
    if (bound === socket) return;
    fs.chmodSync(bound, 0o600);
    this.#inode = fs.lstatSync(bound).ino;
    fs.renameSync(bound, socket);
  }

  /** Clients that are connected stay so. */
  close(): void {
    if (this.state === 'ours') {
      fs.rmSync(this.address.ownerFile, { force: true });
      if (this.#inode !== undefined) fs.rmSync(this.address.socket, { force: true });
    }
    this.#server?.close();
  }
}
