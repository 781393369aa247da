import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { ignore } from '../../system/async';

// Each line tells the raw settings and what to print, in place of the last. A shell that has the terminal back may
// have set it up already, which must not be undone.
const SCRIPT = `
while IFS=' ' read -r a b <&3; do raw=$a undo=$b; done
[ -n "$raw" ] && [ "$(stty -g)" = "$raw" ] && stty "$1"
printf %b "$undo"`;

/** Puts the terminal right if this process is killed. It is a shell that waits for the end of a pipe. */
export class Guard {
  readonly #child: ChildProcess;
  #raw = '-';
  #undo = '';

  /** Call it before anything is changed. */
  constructor() {
    this.#child = spawn('/bin/sh', ['-c', SCRIPT, 'sh', settings()], {
      stdio: [0, 1, 'ignore', 'pipe'],
      detached: true,
    });
    this.#child.on('error', ignore).unref();
    this.#pipe?.on('error', ignore);
  }

  noteRawMode(isRaw: boolean): void {
    this.#raw = (isRaw && settings()) || '-';
    this.#tell();
  }

  noteUndo(escapes: string): void {
    this.#undo = escapes.replaceAll('\x1b', '\\0033');
    this.#tell();
  }

  get #pipe() {
    return this.#child.stdio[3] as NodeJS.WritableStream | undefined;
  }

  #tell(): void {
    this.#pipe?.write(`${this.#raw} ${this.#undo}\n`);
  }
}

function settings(): string {
  return spawnSync('stty', ['-g'], { stdio: [0, 'pipe', 'ignore'], encoding: 'utf8' }).stdout?.trim() ?? '';
}
