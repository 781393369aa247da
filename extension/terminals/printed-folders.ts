import { stripVTControlCharacters } from 'node:util';
import { folderNotedIn } from '../../schema/printed-places';

const MOST_LINES = 10_000;
const LONGEST_KEY = 300;

/**
 * Which folder each line of a terminal was printed in, relative to its task's directory. VS Code asks for links by
 * a line's text alone, so the lines from another folder than the task's own are remembered by that.
 */
export class PrintedFolders {
  readonly #byLog = new Map<string, string>();
  readonly #byLine = new Map<string, string>();

  /** Takes a log's lines in order, and gives each one's folder. */
  take(log: string, line: string): string {
    const known = this.#byLog.get(log);
    if (!known && !this.#byLine.size && !line.includes('swage: ')) return '.';
    const plain = stripVTControlCharacters(line);
    const folder = folderNotedIn(plain) ?? folderNotedIn(plain.replace(/^.*? \| /, '')) ?? known ?? '.';
    if (folder === '.') this.#byLog.delete(log);
    else this.#byLog.set(log, folder);
    this.#byLine.delete(keyOf(plain));
    if (folder !== '.' && /\.\w/.test(plain)) this.#byLine.set(keyOf(plain), folder);
    if (this.#byLine.size > MOST_LINES) this.#byLine.delete(this.#byLine.keys().next().value ?? '');
    return folder;
  }

  of(shownLine: string): string {
    return this.#byLine.get(keyOf(shownLine)) ?? '.';
  }
}

/** A terminal shows tabs as spaces. */
function keyOf(line: string): string {
  return line.replace(/\s+/g, '').slice(0, LONGEST_KEY);
}
