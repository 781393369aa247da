// Places in files, as compilers and test runners print them.

export interface PrintedPlace {
  /** As `find` gave it. */
  file: string;
  /** Both count from 1. */
  line?: number;
  column?: number;
  /** Where it stands in the text. */
  start: number;
  end: number;
}

/** A path's extension, then perhaps `:3:14`, `(3,14)`, Maven's `:[3,14]`, Python's `", line 3` or C#'s `:line 3`. */
const ENDING =
  /(\.[a-z]\w*)(?![\w/\\-]|\.\w)(?:(?::\[|:line |[:(]|["']?,? (?:on )?line )(\d+)(?:[:,] ?(\d+))?[)\]]?)?/gi;
const BEFORE_PATH = /[\s"'`:()<>|[\],=]/;
const NEVER_IN_PATH = /["`<>|\t]/;
const LONGEST_LINE = 1000;
const MOST_STARTS = 12;

/**
 * A path may hold spaces and brackets, so its start cannot be told from the text. `find` is asked about each start,
 * longest path first, and gives the file if there is one.
 */
export function* placesIn(text: string, find: (written: string) => string | undefined): Generator<PrintedPlace> {
  let taken = 0;
  for (const { 0: whole, 1: extension = '', 2: line, 3: column, index } of text
    .slice(0, LONGEST_LINE)
    .matchAll(ENDING)) {
    for (const start of startsBefore(text, index, taken)) {
      const file = find(withoutScheme(text.slice(start, index + extension.length)));
      if (!file) continue;
      taken = index + whole.length;
      yield { file, line: Number(line) || undefined, column: Number(column) || undefined, start, end: taken };
      break;
    }
  }
}

function startsBefore(text: string, end: number, first: number): number[] {
  const starts: number[] = [];
  for (let at = end; at >= first && starts.length < MOST_STARTS && !NEVER_IN_PATH.test(text.charAt(at)); at--)
    if (text[at] !== ' ' && (at === 0 || BEFORE_PATH.test(text.charAt(at - 1)))) starts.unshift(at);
  return starts;
}

function withoutScheme(written: string): string {
  if (!written.startsWith('file:///')) return written;
  const encoded = written.replace(/^file:\/\/(\/(?=\w:))?/, '');
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}

const FOLDER_NOTE = 'swage: in folder ';

/** The line in a log after which paths are relative to another folder. That is relative to the task directory. */
export function folderNote(folder: string): string {
  return `${FOLDER_NOTE}${folder || '.'}\n`;
}

export function folderNotedIn(line: string): string | undefined {
  return line.startsWith(FOLDER_NOTE) ? line.slice(FOLDER_NOTE.length).trimEnd() : undefined;
}
