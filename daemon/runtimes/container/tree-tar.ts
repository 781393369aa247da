// Archives of large trees. They are read straight into the pieces that are sent, in a third of the tar library's time.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { Readable } from 'node:stream';
import { raw } from '../../system/file-names';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { sameStamp } from '../../system/stamps';
import type { ScannedEntry } from '../../workspace/scan/snapshot';
import { modeInContainer, type UserIds } from './tar';

const BLOCK = 512;
const PIECE_BYTES = 256 * BLOCK;
const NAME_BYTES = 100;
const TYPES = { file: '0', link: '2', whiteout: '3', folder: '5', longLink: 'K', longName: 'L' };

/** A whiteout hides its name in the layers below, and a folder without an item is a plain one. */
export interface Member {
  name: string;
  item: ScannedEntry | 'folder' | 'whiteout';
}

interface Header {
  type: keyof typeof TYPES;
  name: Buffer;
  link?: Buffer;
  mode?: number;
  size?: number;
  mtimeMs?: number;
}

/** In GNU's format. It fails if a file does not hold what its item says. */
export function packMembers(members: Iterable<Member>, owner: UserIds): Readable {
  async function* paced() {
    for (const piece of new Packer(owner).pack(members)) {
      yield piece;
      if (isOverdue()) await yieldToEventLoop();
    }
  }
  return Readable.from(paced(), { objectMode: false, highWaterMark: 4 * PIECE_BYTES });
}

class Packer {
  #piece = Buffer.alloc(PIECE_BYTES);
  #used = 0;

  constructor(readonly owner: UserIds) {}

  *pack(members: Iterable<Member>): Generator<Buffer> {
    for (const member of members) {
      const header = headerOf(member);
      if (header.name.length > NAME_BYTES) yield* this.#longText('longName', header.name);
      if (header.link && header.link.length > NAME_BYTES) yield* this.#longText('longLink', header.link);
      yield* this.#header(header);
      if (typeof member.item !== 'string' && member.item.kind === 'file') yield* this.#content(member.item);
    }
    yield Buffer.concat([this.#piece.subarray(0, this.#used), Buffer.alloc(2 * BLOCK)]);
  }

  *#header({ type, name, link, mode = 0, size = 0, mtimeMs = 0 }: Header): Generator<Buffer> {
    const block = this.#piece.subarray(this.#used, this.#used + BLOCK);
    name.copy(block, 0, 0, NAME_BYTES);
    writeNumber(block, 100, 8, mode);
    writeNumber(block, 108, 8, this.owner.uid);
    writeNumber(block, 116, 8, this.owner.gid);
    writeNumber(block, 124, 12, size);
    writeNumber(block, 136, 12, Math.max(0, Math.floor(mtimeMs / 1000)));
    // The checksum is taken with spaces in its own place.
    block.write(`        ${TYPES[type]}`, 148, 'latin1');
    link?.copy(block, 157, 0, NAME_BYTES);
    block.write('ustar  ', 257, 'latin1');
    let sum = 0;
    for (let index = 0; index < 265; index++) sum += block[index] as number;
    block.write(`${sum.toString(8).padStart(6, '0')}\0`, 148, 'latin1');
    yield* this.#advance(BLOCK);
  }

  *#longText(type: 'longName' | 'longLink', text: Buffer): Generator<Buffer> {
    yield* this.#header({ type, name: Buffer.from('././@LongLink'), size: text.length });
    for (let start = 0; start < text.length; start += BLOCK) {
      text.copy(this.#piece, this.#used, start, start + BLOCK);
      yield* this.#advance(BLOCK);
    }
  }

  *#content(item: ScannedEntry): Generator<Buffer> {
    const hash = item.isSettled ? undefined : createHash('sha256');
    const fd = fs.openSync(raw(item.path), 'r');
    try {
      let left = item.size;
      while (left > 0) {
        const count = fs.readSync(fd, this.#piece, this.#used, Math.min(left, PIECE_BYTES - this.#used), null);
        if (!count) break;
        hash?.update(this.#piece.subarray(this.#used, this.#used + count));
        left -= count;
        yield* this.#advance(count);
      }
      const isAsScanned = hash ? hash.digest('hex') === item.content : sameStamp(item, fs.fstatSync(fd));
      if (left || !isAsScanned) throw new Error(`${item.path} changed while it was being sent`);
    } finally {
      fs.closeSync(fd);
    }
    yield* this.#advance((BLOCK - (item.size % BLOCK)) % BLOCK);
  }

  *#advance(bytes: number): Generator<Buffer> {
    this.#used += bytes;
    if (this.#used < PIECE_BYTES) return;
    yield this.#piece;
    [this.#piece, this.#used] = [Buffer.alloc(PIECE_BYTES), 0];
  }
}

function headerOf({ name: text, item }: Member): Header {
  const name = bytesOf(text);
  if (typeof item === 'string') return { type: item, name, mode: 0o755, mtimeMs: Date.now() };
  const { kind: type, content, size, mtimeMs } = item;
  const link = type === 'link' ? bytesOf(content) : undefined;
  return { type, name, link, mode: modeInContainer(item), size: type === 'file' ? size : 0, mtimeMs };
}

function bytesOf(text: string): Buffer {
  const bytes = raw(text);
  return typeof bytes === 'string' ? Buffer.from(bytes) : bytes;
}

/** In octal digits, or in binary after a flag where those have no room. */
function writeNumber(block: Buffer, at: number, width: number, value: number): void {
  const digits = value.toString(8);
  if (digits.length < width) block.write(digits.padStart(width - 1, '0'), at, 'latin1');
  else {
    block[at] = 0x80;
    block.writeUIntBE(value, at + width - 6, 6);
  }
}
