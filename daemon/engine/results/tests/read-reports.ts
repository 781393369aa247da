import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import type { TestCase, TestResults } from '../../../../schema/tests';
import { isReportOf } from '../../../analysis/keys/outputs';
import { containerPathOf, portablePath } from '../../../analysis/paths';
import type { Task } from '../../../analysis/resolved';
import { shownError, shownPath, shownPattern } from '../../../analysis/shown';
import type { Masks } from '../../../runs/masking';
import { isOverdue, yieldToEventLoop } from '../../../system/pace';
import type { FileEntry } from '../../../workspace/scan/snapshot';
import { type JunitCase, readJunit } from './junit';
import { TestFiles } from './test-files';

const MOST_TESTS = 100_000;
/** Past this much text in all, a failure keeps its first line alone. */
const MOST_FAILURE_TEXT = 8 * 2 ** 20;
const LONGEST_NAME = 500;

interface Reading {
  task: Task;
  workspace: string;
  masks: Masks;
  sources: readonly FileEntry[];
  /** What this run wrote, so that no earlier run's report is taken for its own. */
  written: readonly FileEntry[];
}

/** Never rejects. The answer holds no secret and no path of this checkout, so it may be stored and shared. */
export async function readReports({ task, workspace, masks, sources, written }: Reading): Promise<TestResults> {
  const reports = task.outputs.filter(({ isReport }) => isReport);
  const filesByReport = reports.map((report) => written.filter((item) => isReportOf(report, item)));
  const warnings = reports.flatMap(({ pattern }, index) =>
    filesByReport[index]?.length ? [] : `it did not write its report ${shownPattern(pattern)}`,
  );
  const roots = [`${pathToFileURL(workspace)}/`, workspace + path.sep, `${containerPathOf(workspace)}/`];
  const hide = (text: string) => masks.hide(stripVTControlCharacters(text));
  const clean = (text: string) => roots.reduce((rest, root) => rest.replaceAll(root, ''), hide(text));
  const nameOf = (text: string) => clean(text).slice(0, LONGEST_NAME);
  let room = MOST_FAILURE_TEXT;

  function testOf(found: JunitCase, files: TestFiles): TestCase {
    const ownFile = files.fileOf(found);
    const failures = (found.outcome === 'skipped' ? [] : found.failures).map(({ message, text }) => {
      const whole = stripVTControlCharacters(joined(message.trim(), text.trim())) || found.outcome;
      const place = files.placeOf(whole, found, ownFile);
      room -= whole.length;
      return {
        message: room > 0 ? clean(whole) : nameOf(whole.split('\n', 1)[0] ?? ''),
        location: place && {
          file: portablePath(workspace, place.file),
          line: place.line ?? 1,
          column: place.column ?? 1,
        },
      };
    });
    // pytest alone counts from 0.
    const line = found.line && found.line + (ownFile?.endsWith('.py') ? 1 : 0);
    return {
      suites: suitesOf(found).map(nameOf),
      name: nameOf(found.name),
      outcome: found.outcome,
      durationMs: found.durationMs,
      ...(ownFile && { file: portablePath(workspace, ownFile), line }),
      ...(failures.length && { failures }),
    };
  }

  const tests: TestCase[] = [];
  for (const { path: report } of new Set(filesByReport.flat())) {
    try {
      const files = new TestFiles(task, workspace, sources, report);
      for (const found of await readJunit(report, MOST_TESTS - tests.length, hide)) {
        if (isOverdue()) await yieldToEventLoop();
        tests.push(testOf(found, files));
      }
    } catch (error) {
      warnings.push(`its report ${shownPath(task, report)} was not read: ${clean(shownError(task, error))}`);
    }
  }
  return { tests, warnings };
}

/** Most tools repeat the message in the text. Go's says no more than "Failed". */
function joined(message: string, text: string): string {
  const isRepeated = text.split('\n', 1)[0]?.includes(message.split('\n', 1)[0] ?? '');
  return text && (isRepeated || message === 'Failed') ? text : `${message}\n\n${text}`.trim();
}

/** Node gives every test the class `test`, jest-junit repeats its name there, and pytest has one suite for all. */
function suitesOf({ suites, className, name }: JunitCase): string[] {
  if (!className || className === 'test' || className.trim() === name || suites.includes(className)) return suites;
  return [...suites.filter((suite) => suite !== 'pytest'), className];
}
