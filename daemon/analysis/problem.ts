import { distance } from 'fastest-levenshtein';

/** A stretch of a file, in UTF-16 offsets from 0; `end` is exclusive. */
export interface Span {
  file: string;
  start: number;
  end: number;
}

type ProblemCode =
  | 'syntax'
  | 'limit'
  | 'invalid-value'
  | 'missing-key'
  | 'unknown-key'
  | 'duplicate'
  | 'conflict'
  | 'unknown-task'
  | 'unknown-service'
  | 'unknown-name'
  | 'ambiguous-name'
  | 'missing-file'
  | 'not-fetched'
  | 'cycle'
  | 'never-ends'
  | 'inherited-cmds'
  | 'no-effect'
  | 'not-supported'
  | 'unset-variable'
  | 'no-match'
  | 'two-writers'
  | 'port-clash'
  | 'lost-failure'
  | 'missing-dep';

export interface Problem {
  code: ProblemCode;
  severity: 'error' | 'warning';
  message: string;
  at: Span;
  /** Text to put in place of `at`. */
  suggestion?: string;
  /** The name that the problem is about, where a fix needs it. */
  subject?: string;
  /** The key of the task or service that a fix would change. */
  owner?: Span;
  related?: { at: Span; message: string }[];
}

type Details = Pick<Problem, 'suggestion' | 'subject' | 'owner' | 'related'>;

export function error(code: ProblemCode, at: Span, message: string, details?: Details): Problem {
  return { code, severity: 'error', message, at, ...details };
}

export function warning(code: ProblemCode, at: Span, message: string, details?: Details): Problem {
  return { code, severity: 'warning', message, at, ...details };
}

/** The candidate that `word` most likely misspells. */
export function closest(word: string, candidates: Iterable<string>): string | undefined {
  const letters = (text: string) => [...text].sort().join('');
  let best: string | undefined;
  let bestDistance = Math.min(3, Math.floor(word.length / 3)) + 1;
  for (const candidate of candidates) {
    if (Math.abs(candidate.length - word.length) > 3) continue;
    let apart = distance(word.toLowerCase(), candidate.toLowerCase());
    // Two swapped letters are one slip of the hand, although they count as two edits.
    if (apart === 2 && letters(word) === letters(candidate)) apart = 1;
    if (apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}

export function didYouMean(suggestion: string | undefined): string {
  return suggestion === undefined ? '' : ` Did you mean "${suggestion}"?`;
}

/** `no task "biuld". Did you mean "build"?` */
export function unknownName(
  code: ProblemCode,
  noun: string,
  written: { value: string; at: Span },
  candidates: Iterable<string>,
): Problem {
  const suggestion = closest(written.value, candidates);
  const message = `no ${noun} "${written.value}".${didYouMean(suggestion)}`;
  return error(code, written.at, message, { suggestion, subject: written.value });
}

/** A file that is included twice, or a value behind two aliases, finds the same problem twice. */
export function distinctProblems(problems: Iterable<Problem>): Problem[] {
  const byPlace = new Map<string, Problem>();
  for (const problem of problems) {
    const place = `${problem.at.file}:${problem.at.start}:${problem.code}:${problem.subject ?? problem.message}`;
    if (!byPlace.has(place)) byPlace.set(place, problem);
  }
  return [...byPlace.values()];
}
