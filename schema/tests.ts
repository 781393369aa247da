// What a task's JUnit reports say. It is stored with results and served to clients, so it only gains fields.

export interface TestCase {
  /** What it lies in, outermost first: a file, a class or a `describe`. */
  suites: string[];
  name: string;
  outcome: 'passed' | 'failed' | 'errored' | 'skipped';
  durationMs?: number;
  /** Relative to the workspace, with forward slashes. Few tools tell the line. */
  file?: string;
  line?: number;
  failures?: TestFailure[];
}

export interface TestFailure {
  message: string;
  /** The file is relative to the workspace. Line and column count from 1. */
  location?: { file: string; line: number; column: number };
}

export interface TestResults {
  tests: TestCase[];
  /** Why a report is missing from them. */
  warnings: string[];
}

/** `failed` includes those that errored. */
export type TestCounts = Record<'passed' | 'failed' | 'skipped', number>;

export function countTests(tests: TestCase[]): TestCounts {
  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const { outcome } of tests) counts[outcome === 'errored' ? 'failed' : outcome]++;
  return counts;
}

/** Such as `2 failed, 40 passed`. */
export function describeCounts(counts: TestCounts): string {
  const kinds = (['failed', 'passed', 'skipped'] as const).filter((kind) => counts[kind]);
  return kinds.map((kind) => `${counts[kind]} ${kind}`).join(', ') || 'none';
}
