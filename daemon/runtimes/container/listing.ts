import { quoteForShell } from '../../system/quote';
import type { FileEntry } from '../../workspace/scan/snapshot';

/** What `stat` says of a path in a container. */
export interface Listed {
  kind: FileEntry['kind'] | 'other';
  mode: number;
  size: number;
  uid: number;
  /** In whole seconds. */
  modifiedAt: number;
  /** Differs after any write. Empty where it is too new and too coarse to prove that. */
  stamp: string;
}

/** By container path. */
export type Listing = Map<string, Listed>;

// No path holds two slashes, so this ends a record whatever a name holds.
const RECORD_END = '//\n';
const COMPLETE = 'complete';
const RECORD = /^([0-9a-f]+) (\d+) (\d+) (\d+) (-?\d+) (\S+ [\d:]+)(\.\d+)? \S+ \.(\/.*)$/s;
const KINDS: Record<number, FileEntry['kind']> = { 4: 'folder', 8: 'file', 10: 'link' };

/** To be run in the folder that stands for the container's `/`. Roots that do not exist are passed over. */
export function listScript(roots: string[], pruned: string[]): string {
  const prunes = pruned.map((point) => `-path ${findPattern(`.${point}`)} -prune -o`);
  const paths = roots.map((root) => quoteForShell(`.${root}`));
  // A folder that a task has locked would fail the walk. The last test is false, so that the folder is listed too.
  const unlock = `-type d ! -perm -500 -exec chmod u+rx {} ';' ! -type d -o`;
  const present = `set --; for p in ${paths.join(' ')}; do [ ! -e "$p" ] && [ ! -L "$p" ] || set -- "$@" "$p"; done`;
  const find = `find "$@" ${[...prunes, unlock].join(' ')} -exec stat -c '%f %s %u %i %Y %z %n//' {} +`;
  // stat writes line by line, and an engine sends each write as a message of its own.
  return `{ ${present}; [ $# = 0 ] || ${find} && printf ${COMPLETE}; } | dd obs=65536 2>/dev/null`;
}

/** The word by which `find -path` matches just that path. */
export function findPattern(path: string): string {
  return quoteForShell(path.replace(/[*?[\]\\]/g, '\\$&'));
}

export function parseListing(output: string): Listing {
  const records = output.split(RECORD_END);
  if (records.pop() !== COMPLETE) throw new Error('the list of files in the container was cut short');
  const listing: Listing = new Map();
  let newest = '';
  let hasFractions = false;
  for (const record of records) {
    const [, hex = '', size, uid, inode, modifiedAt, second = '', fraction = '', path] = RECORD.exec(record) ?? [];
    if (!path) throw new Error(`cannot read this line of "stat": ${record.slice(0, 200)}`);
    const mode = Number.parseInt(hex, 16);
    const stamp = `${hex} ${size} ${inode} ${fraction} ${second}`;
    listing.set(path, {
      kind: KINDS[mode >> 12] ?? 'other',
      mode: mode & 0o777,
      size: Number(size),
      uid: Number(uid),
      modifiedAt: Number(modifiedAt),
      stamp,
    });
    hasFractions ||= Number(fraction) > 0;
    if (second > newest) newest = second;
  }
  if (!hasFractions) for (const listed of listing.values()) if (listed.stamp.endsWith(newest)) listed.stamp = '';
  return listing;
}
