// Models often miscount the lines of a hunk. Its context still has to match, so the counts can be worked out for them.

const HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,\d+)? @@/;

export function recounted(patch: string): string {
  const lines = patch.split('\n');
  const startsPart = (line: string, at: number) =>
    /^(@@|diff )/.test(line) ||
    (line.startsWith('--- ') && lines[at + 1]?.startsWith('+++ ') && lines[at + 2]?.startsWith('@@'));
  const starts = lines.flatMap((line, at) => (!at || startsPart(line, at) ? at : []));
  return starts.flatMap((at, index) => mended(lines.slice(at, starts[index + 1]))).join('\n');
}

/** What is no hunk, or cannot be counted beyond doubt, stays as it is. */
function mended(part: string[]): string[] {
  const [header = '', ...rest] = part;
  const [, oldStart, oldCount, newStart] = HEADER.exec(header) ?? [];
  const body = rest.slice(0, rest.findLastIndex(Boolean) + 1);
  if (!oldStart || body.some((line) => /^[^-+ \\]/.test(line))) return part;
  const countWithout = (mark: string) => body.filter((line) => line[0] !== mark && line[0] !== '\\').length;
  // Nothing would show whether it is in the right place.
  if (!countWithout('+') && oldCount !== '0') return part;
  return [`@@ -${oldStart},${countWithout('+')} +${newStart},${countWithout('-')} @@`, ...body];
}
