// `.env` files: their entries, and the references in those.
import { parse } from 'dotenv';
import { LIMITS } from '../limits';
import { error, type Problem, type Span, warning } from '../problem';
import { faultIn, replaceReferences } from './references';

export interface DotenvEntry {
  name: string;
  text: string;
  /** In single quotes. */
  isLiteral: boolean;
  at: Span;
  /** The earlier entry with this name. */
  hides?: DotenvEntry;
}
export type Dotenv = Map<string, DotenvEntry>;

const quoted = (mark: string) => `${mark}(?:\\\\${mark}|[^${mark}])*${mark}`;
const VALUE = `(?:${['"', "'", '`'].map(quoted).join('|')})(?=[ \\t]*(?:#|$))`;
/** An entry, which may go on over several lines inside quotes, or any other line that is no comment. */
const STATEMENT = new RegExp(
  `^[^\\S\\r\\n]*(?:(?:export[ \\t]+)?([\\w.-]+)(?:[^\\S\\r\\n]*=|:[ \\t])[^\\S\\r\\n]*(${VALUE}|.*)|[^\\s#].*)`,
  'gm',
);
const MOST_WARNINGS = 20;

/** The library reads each value. It tells neither where an entry stands nor what it has passed over. */
export function parseDotenv(file: string, source: string): { entries: Dotenv; problems: Problem[] } {
  const entries: Dotenv = new Map();
  const problems: Problem[] = [];
  const warn = (at: Span, message: string) =>
    problems.length < MOST_WARNINGS && problems.push(warning('invalid-value', at, message));
  for (const { 0: statement, 1: name, 2: value = '', index } of source.matchAll(STATEMENT)) {
    const at = { file, start: index, end: index + statement.length };
    if (!name || value.includes('\0')) {
      warn(at, 'this line is not NAME=value, and is ignored');
      continue;
    }
    const text = parse(`V=${value}`).V ?? '';
    if (/^(["'`])(?!.*\1)|^[“”‘’]/s.test(value))
      warn(at, `the value of ${name} is not in a pair of plain quotes, so its quotes are part of it`);
    else if (/^[^"'`#]*[^\s"'`#]#/.test(value))
      warn(at, `the value of ${name} ends at "#". Put it in quotes, or a space before the comment`);
    entries.set(name, { name, text, isLiteral: value.startsWith("'"), at, hides: entries.get(name) });
  }
  return { entries, problems };
}

/** The entries of some files, the nearest first, with their references filled for one request. */
export class DotenvValues {
  readonly #filled = new Map<DotenvEntry, string | Problem>();
  readonly #open = new Set<DotenvEntry>();

  constructor(
    readonly files: Dotenv[],
    /** What comes before every file. */
    readonly given: (name: string) => string | undefined,
  ) {}

  get(name: string): string | Problem | undefined {
    const entry = this.files.find((file) => file.has(name))?.get(name);
    return entry && this.#valueOf(entry);
  }

  #valueOf(entry: DotenvEntry): string | Problem {
    if (entry.isLiteral || !entry.text.includes('${')) return entry.text;
    if (this.#open.size >= LIMITS.linkDepth)
      return error('limit', entry.at, `entries may refer to each other ${LIMITS.linkDepth} deep`);
    this.#open.add(entry);
    const value = this.#filled.get(entry) ?? this.#fill(entry);
    this.#open.delete(entry);
    this.#filled.set(entry, value);
    return value;
  }

  #fill(entry: DotenvEntry): string | Problem {
    // Compose escapes with `$$`, and most other readers with a backslash.
    const text = entry.text.replace(/[\\$]\$\{/g, '\0{');
    // The message shows no part of the value, which may be a password.
    if (faultIn(text, { mayBeOpen: true })) {
      const message = `${entry.name} has a reference that is not supported. Write \${NAME} or \${NAME:-text}, or put the value in single quotes`;
      return error('invalid-value', entry.at, message);
    }
    let problem: Problem | undefined;
    let length = 0;
    const filled = replaceReferences(text, ({ name, isBraced, fallback }) => {
      if (!isBraced || problem) return undefined;
      const found = this.given(name) ?? this.#seenFrom(entry, name);
      if (typeof found === 'object') problem = found;
      else length += found?.length ?? 0;
      if (length > LIMITS.valueLength)
        problem = error('limit', entry.at, `references may add ${LIMITS.valueLength} characters to a value`);
      return typeof found === 'string' ? found : fallback === undefined ? undefined : '';
    });
    return problem ?? filled.replaceAll('\0', '$');
  }

  /** The last entry above it, or else one further down, or else one of another file. */
  #seenFrom(asker: DotenvEntry, name: string): string | Problem | undefined {
    const own = this.files.findIndex((file) => file.get(asker.name)?.at.file === asker.at.file);
    for (const file of this.files.slice(own)) {
      const last = file.get(name);
      let above = name === asker.name && last?.at.file === asker.at.file ? asker.hides : last;
      while (above?.at.file === asker.at.file && above.at.start > asker.at.start) above = above.hides;
      const entry = above ?? last;
      if (entry && !this.#open.has(entry)) return this.#valueOf(entry);
    }
    return undefined;
  }
}
