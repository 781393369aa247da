import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import type { Address } from '../client/address';
import { type Endpoint, newPipeName } from '../client/pipe-note';
import { tryOrUndefined } from '../system/async';
import { lstatIfPresent, readNote } from '../system/files';
import { SELF } from '../system/owner';
import { securePrivateFolder } from '../system/runtime-folder';

/** macOS allows 103 bytes, and Linux 107. */
const LONGEST_PATH = 100;

const HAS_PIPES = process.platform === 'win32';

/** The daemon's socket and pid file, which a successor may take over at any time. */
export class Listener {
  readonly endpoint: Endpoint;
  #server: net.Server | undefined;
  #mark: string | number | undefined;

  constructor(
    readonly address: Address,
    readonly accept: (socket: net.Socket) => void,
  ) {
    this.endpoint = HAS_PIPES ? { socket: newPipeName(), proof: randomUUID() } : { socket: address.socket };
  }

  get state(): 'ours' | 'deleted' | 'taken' {
    const mark = markOf(this.address.socket);
    if (mark === undefined) return 'deleted';
    return mark === this.#mark ? 'ours' : 'taken';
  }

  async open(): Promise<void> {
    securePrivateFolder(this.address.runtimeFolder);
    await (HAS_PIPES ? this.#openPipe() : this.#openSocket());
  }

  /** Clients that are connected stay so. */
  close(): void {
    if (this.state === 'ours') {
      fs.rmSync(this.address.ownerFile, { force: true });
      fs.rmSync(this.address.socket, { force: true });
    }
    this.#server?.close();
  }

  async #openSocket(): Promise<void> {
    const { socket, runtimeFolder } = this.address;
    if (Buffer.byteLength(socket) > LONGEST_PATH)
      throw new Error(`the socket path ${socket} is too long; shorten SWAGE_RUNTIME_DIR`);
    this.#server?.close();
    // Node unlinks the path that it bound when it closes, which by then may be a successor's. So it binds another.
    const bound = path.join(runtimeFolder, `${process.pid}.new`);
    fs.rmSync(bound, { force: true });
    await this.#listen(bound);
    this.#noteOwner();
    fs.chmodSync(bound, 0o600);
    this.#mark = markOf(bound);
    fs.renameSync(bound, socket);
  }

  async #openPipe(): Promise<void> {
    if (!this.#server) await this.#listen(this.endpoint.socket);
    this.#noteOwner();
    this.#mark = JSON.stringify(this.endpoint);
    // Not by a rename, which Windows refuses while a client reads the old note.
    fs.writeFileSync(this.address.socket, this.#mark);
  }

  async #listen(name: string): Promise<void> {
    this.#server = net.createServer(this.accept).listen(name);
    await once(this.#server, 'listening');
  }

  /** It serves only to wake or replace a daemon that hangs. */
  #noteOwner(): void {
    tryOrUndefined(() => fs.writeFileSync(this.address.ownerFile, SELF));
  }
}

/** What tells one daemon's socket, or the note of its pipe, from another's. */
function markOf(file: string): string | number | undefined {
  return HAS_PIPES ? readNote(file) : lstatIfPresent(file)?.ino;
}
