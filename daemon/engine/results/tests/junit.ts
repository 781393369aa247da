// JUnit XML has no specification. This takes what the common test runners write, and passes over all else.
import fs from 'node:fs';
import type { SAXOptions, Tag } from 'sax';
import type { TestCase } from '../../../../schema/tests';
import { isOverdue, yieldToEventLoop } from '../../../system/pace';

const MOST_BYTES = 64 * 2 ** 20;
const MOST_DEPTH = 64;
const LONGEST_TEXT = 16 * 1024;
const SLICE = 64 * 1024;

/** A `<testcase>` as it was written. */
export interface JunitCase extends Pick<TestCase, 'suites' | 'name' | 'outcome' | 'durationMs'> {
  className?: string;
  file?: string;
  line?: number;
  failures: { message: string; text: string }[];
}

/** Masks a text before it is cut, since a part of a secret is no longer known for one. */
type Hide = (text: string) => string;

/** Throws why the file cannot be used. Entities that a file declares are never expanded or fetched. */
export async function readJunit(file: string, mostCases: number, hide: Hide): Promise<JunitCase[]> {
  if (fs.statSync(file).size > MOST_BYTES) throw new Error(`it is larger than ${MOST_BYTES / 2 ** 20} MiB`);
  const bytes = await fs.promises.readFile(file);
  // Windows PowerShell writes UTF-16 for `> junit.xml`.
  const text = new TextDecoder(bytes[0] === 0xff ? 'utf-16le' : 'utf-8').decode(bytes).replace(/\r\n?/g, '\n');

  const { default: sax } = await import('sax');
  // A failure's message is an attribute, of any length.
  Object.assign(sax, { MAX_BUFFER_LENGTH: MOST_BYTES });
  const parser = sax.parser(true, { strictEntities: true } as SAXOptions);
  const reader = new CaseReader(mostCases, hide);
  parser.onopentag = (tag) => reader.open(tag as Tag);
  parser.onclosetag = () => reader.close();
  parser.ontext = parser.oncdata = (part) => reader.addText(part);
  parser.onerror = ({ message }) => {
    throw new Error(`it is not well-formed XML at line ${parser.line + 1}: ${message.split('\n')[0]}`);
  };
  for (let start = 0; start < text.length; start += SLICE) {
    if (isOverdue()) await yieldToEventLoop();
    parser.write(text.slice(start, start + SLICE));
  }
  parser.close();
  if (!reader.hasRoot) throw new Error('it is empty');
  return reader.cases;
}

class CaseReader {
  readonly cases: JunitCase[] = [];
  hasRoot = false;
  readonly #open: { tag: Tag; test?: JunitCase; failure?: JunitCase['failures'][number] }[] = [];

  constructor(
    readonly mostCases: number,
    readonly hide: Hide,
  ) {}

  open(tag: Tag): void {
    const { name, attributes } = tag;
    const parent = this.#open.at(-1);
    if (!parent && name !== 'testsuites' && name !== 'testsuite')
      throw new Error(`it is not JUnit XML, which starts with <testsuites> or <testsuite>`);
    if (this.#open.length >= MOST_DEPTH) throw new Error(`it is nested more than ${MOST_DEPTH} deep`);
    this.hasRoot = true;
    const test = parent?.test;
    if (test && (name === 'failure' || name === 'error')) {
      const failure = { message: this.hide(attributes.message ?? '').slice(0, LONGEST_TEXT), text: '' };
      test.failures.push(failure);
      // A test that is marked as still to do may fail without failing the run.
      if (test.outcome === 'passed') test.outcome = name === 'error' ? 'errored' : 'failed';
      this.#open.push({ tag, failure });
      return;
    }
    if (test && name === 'skipped') test.outcome = 'skipped';
    this.#open.push({ tag, test: name === 'testcase' ? this.#addCase(tag) : undefined });
  }

  close(): void {
    this.#open.pop();
  }

  addText(part: string): void {
    const failure = this.#open.at(-1)?.failure;
    if (!failure) return;
    // The place of a failure may stand at either end.
    const whole = failure.text + part;
    const text = whole.length > LONGEST_TEXT ? this.hide(whole) : whole;
    failure.text =
      text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT / 2)}\n…\n${text.slice(-LONGEST_TEXT / 2)}` : text;
  }

  #addCase({ attributes }: Tag): JunitCase {
    if (this.cases.length >= this.mostCases) throw new Error('the task has too many tests to show');
    const suites = this.#open.filter(({ tag }) => tag.name === 'testsuite').map(({ tag }) => tag.attributes);
    const seconds = Number(attributes.time || Number.NaN);
    const test: JunitCase = {
      suites: suites.flatMap(({ name }) => name || []),
      name: attributes.name?.trim() || '(unnamed)',
      outcome: attributes.status === 'notrun' ? 'skipped' : 'passed',
      durationMs: Number.isFinite(seconds) && seconds >= 0 ? Math.round(seconds * 1000) : undefined,
      className: attributes.classname || undefined,
      file: attributes.file || suites.findLast(({ file }) => file)?.file,
      line: /^[1-9]\d{0,8}$/.test(attributes.line ?? '') ? Number(attributes.line) : undefined,
      failures: [],
    };
    this.cases.push(test);
    return test;
  }
}
