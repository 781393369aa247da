// biome-ignore-all lint/suspicious/noControlCharactersInRegex: escapes are what this file reads
import { spawnSync } from 'node:child_process';
import { ignore, tryOrUndefined } from '../../system/async';
import { statusOf } from '../../system/owner';
import { Guard } from './guard';

const MODE = /\x1b\[\?([\d;]+)([hl])/g;
const UNFINISHED_ESCAPE = /\x1b(\[(\?[\d;]{0,40})?)?$/;
/** Line wrap and the cursor. The other modes, such as the mouse's and the second screen, start off. */
const ON_AT_FIRST = ['7', '25'];
/** It only brackets a frame. */
const SYNCHRONISED_OUTPUT = '2026';

type Listener = (keys: Buffer) => void;

/** The terminal that this process runs in, lent to a task or a view, and as it was afterwards. */
class UserTerminal {
  readonly #changedModes = new Set<string>();
  readonly #listeners: Listener[] = [];
  readonly #onKeys = (keys: Buffer) => this.#listeners.at(-1)?.(keys);
  #guard: Guard | undefined;
  #unfinished = '';
  #undo = '';

  constructor() {
    process.once('exit', () => {
      this.#setRaw(false);
      this.restoreModes();
    });
  }

  /** A job in the background would be stopped for touching the keyboard. */
  get hasKeyboard(): boolean {
    if (!process.stdin.isTTY) return false;
    if (process.platform === 'win32') return true;
    const status = statusOf(process.pid);
    const [group, foreground] = status
      ? [status.group, status.foregroundGroup]
      : `${spawnSync('ps', ['-o', 'pgid=,tpgid=', '-p', `${process.pid}`]).stdout}`.trim().split(/\s+/).map(Number);
    return group === foreground;
  }

  /**
   * The listener gets every key, Ctrl-C too, until the result is called or another listener comes. With `isExact`,
   * output is not translated either: a full-screen program moves down with a line feed.
   */
  takeKeys(listener: Listener, { isExact = false } = {}): () => void {
    if (this.#listeners.push(listener) === 1) {
      this.#setRaw(true, isExact);
      process.stdin.on('error', ignore).on('data', this.#onKeys).resume();
    }
    return () => {
      const index = this.#listeners.indexOf(listener);
      if (index < 0) return;
      this.#listeners.splice(index, 1);
      if (this.#listeners.length) return;
      process.stdin.off('error', ignore).off('data', this.#onKeys).pause();
      this.#setRaw(false);
    };
  }

  /** Resolves when the terminal can take more. */
  write(data: Buffer | string): Promise<void> {
    if (process.stdout.isTTY) this.#noteModes(typeof data === 'string' ? data : data.toString('latin1'));
    return new Promise((resolve) => process.stdout.write(data, () => resolve()));
  }

  /** Undoes what a program that was cut short left switched on. */
  restoreModes(): void {
    if (this.#undo) void this.write(this.#undo);
  }

  #noteModes(chunk: string): void {
    const text = this.#unfinished + chunk;
    this.#unfinished = UNFINISHED_ESCAPE.exec(text.slice(-50))?.[0] ?? '';
    for (const [, modes = '', action] of text.matchAll(MODE))
      for (const mode of modes.split(';')) {
        if (ON_AT_FIRST.includes(mode) === (action === 'h')) this.#changedModes.delete(mode);
        else if (mode !== SYNCHRONISED_OUTPUT) this.#changedModes.add(mode);
      }
    const undo = [...this.#changedModes].map((mode) => `\x1b[?${mode}${ON_AT_FIRST.includes(mode) ? 'h' : 'l'}`);
    const escapes = undo.length ? `\x1b[0m${undo.join('')}` : '';
    if (escapes === this.#undo) return;
    this.#undo = escapes;
    this.#guarded?.noteUndo(escapes);
  }

  get #guarded(): Guard | undefined {
    if (process.platform !== 'win32') this.#guard ??= new Guard();
    return this.#guard;
  }

  #setRaw(isRaw: boolean, isExact = false): void {
    if (!isRaw && !this.#guard && process.platform !== 'win32') return;
    const guard = this.#guarded;
    // It fails once the terminal has been closed.
    if (process.stdin.isTTY && process.stdin.isRaw !== isRaw) tryOrUndefined(() => process.stdin.setRawMode(isRaw));
    if (isExact && guard) spawnSync('stty', ['-onlcr'], { stdio: [0, 'ignore', 'ignore'] });
    guard?.noteRawMode(isRaw);
  }
}

export const userTerminal = new UserTerminal();
