// Pseudo-terminals, from node-pty's add-on alone. Its own way to start a command always gives that the terminal as its
// input and as `/dev/tty`, where a prompt would wait for ever.
import fs from 'node:fs';
import path from 'node:path';
import { PassThrough, type Readable } from 'node:stream';
import tty from 'node:tty';
import { codeOf } from '../../../schema/errors';
import type { TerminalSize } from '../../../schema/terminal';
import { ignore, sleep, tryOrUndefined } from '../../system/async';

interface AddOn {
  open(columns: number, rows: number): { master: number; slave: number; pty: string };
  resize(fd: number, columns: number, rows: number, pixelWidth: number, pixelHeight: number): void;
}

const FULL_RETRY_MS = 10;
let addOn: AddOn | undefined;

function loadAddOn(): AddOn {
  if (!addOn) {
    const loaded = { exports: {} };
    process.dlopen(loaded, path.join(__dirname, `pty-${process.platform}-${process.arch}.node`));
    addOn = loaded.exports as AddOn;
  }
  return addOn;
}

export class Pty {
  /** The add-on's descriptors are not closed on exec, so whoever starts a process has to hide these from it. */
  static readonly descriptors = new Set<number>();
  /** The command's end, to be given up with `closeSlave` once that has started. */
  readonly slave: number;
  readonly slavePath: string;
  readonly output: Readable;
  #master: number | undefined;

  /** Throws where the add-on does not load, or the system has no terminal left. */
  constructor({ columns, rows }: TerminalSize) {
    const { master, slave, pty } = loadAddOn().open(columns, rows);
    [this.#master, this.slave, this.slavePath] = [master, slave, pty];
    Pty.descriptors.add(master).add(slave);
    const output = new PassThrough();
    const reader = new tty.ReadStream(master);
    const forget = () => {
      if (this.#master !== undefined) Pty.descriptors.delete(master);
      this.#master = undefined;
    };
    // Node takes a hang-up after a short read for the end, but a terminal's reads are always short.
    reader.on('end', () => {
      for (let rest = readRest(master); rest; rest = readRest(master)) output.write(rest);
      forget();
    });
    // Linux tells of the end with EIO.
    reader.on('error', forget).on('close', () => output.end());
    reader.pipe(output, { end: false });
    output.on('close', () => {
      forget();
      reader.destroy();
    });
    this.output = output.on('error', ignore);
  }

  closeSlave(): void {
    Pty.descriptors.delete(this.slave);
    fs.closeSync(this.slave);
  }

  /** Not through the stream, whose writes would block this process while the command reads nothing. */
  async write(data: Uint8Array): Promise<void> {
    for (let done = 0; done < data.length && this.#master !== undefined; ) {
      try {
        done += fs.writeSync(this.#master, data, done);
      } catch (error) {
        if (codeOf(error) !== 'EAGAIN') return;
        await sleep(FULL_RETRY_MS);
      }
    }
  }

  resize({ columns, rows }: TerminalSize): void {
    const master = this.#master;
    if (master !== undefined) tryOrUndefined(() => loadAddOn().resize(master, columns, rows, 0, 0));
  }
}

function readRest(fd: number): Buffer | undefined {
  const buffer = Buffer.alloc(4096);
  const length = tryOrUndefined(() => fs.readSync(fd, buffer));
  return length ? buffer.subarray(0, length) : undefined;
}
