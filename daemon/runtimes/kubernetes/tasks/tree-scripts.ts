// The scripts by which a pod's helper keeps watch on a shared tree. A seal is a file with a line of `stat` for each
// path in the tree. Every write gives a path a new change time, which no task can set, and so another line.

import path from 'node:path';
import { shortHash } from '../../../system/hash';
import { inBatches, wordFor } from '../../container/tools';
import { PRIVATE } from '../pods/pod-scripts';

const CHANGE = /^([-+])([0-9a-f]+) \d+ \d+ \S+ \S+ \S+ \.(\/.*)\/\/$/s;

function sealOf(root: string): string {
  return `${PRIVATE}/seal-${shortHash(root, 16)}`;
}

/** Without `TZ`, the C library looks for the time zone once for each file. */
function listInto(file: string, root: string): string {
  return `(set -o pipefail; find ${wordFor(root)} -print0 | TZ=UTC0 xargs -0 stat -c '%f %s %i %z %n//' >${file})`;
}

/** Prints the number of paths. Where times are in whole seconds, it lets the present one pass. */
export function sealScript(root: string): string {
  const seal = sealOf(root);
  return `${listInto(seal, root)} && { grep -q ':[0-9][0-9]\\.0*[1-9]' ${seal} || sleep 1; } && grep -c '//$' ${seal}`;
}

/** Prints how the tree differs from its seal. It fails if the tree is gone, cannot be read, or lies behind a link. */
export function changesScript(root: string): string {
  const [seal, parent] = [sealOf(root), wordFor(path.posix.dirname(root))];
  return `(cd ${parent} && [ "$(pwd -P)" = "$PWD" ]) && ${listInto(`${seal}.now`, root)} &&
{ cmp -s ${seal} ${seal}.now || diff -a -U0 ${seal} ${seal}.now || [ $? = 1 ]; }`;
}

/** `spoilt` were in the tree and are no longer as they were. A folder counts only if its kind or mode has changed. */
export function parseChanges(output: string): { spoilt: string[]; strays: string[] } {
  const [before, after] = [new Map<string, string>(), new Map<string, string>()];
  for (const line of output.split('\n').slice(2, -1)) {
    if (line.startsWith('@@ ')) continue;
    const [, sign, mode, target] = CHANGE.exec(line) ?? [];
    if (!mode || !target) throw new Error(`cannot read this line of "diff": ${line.slice(0, 200)}`);
    (sign === '-' ? before : after).set(target, mode);
  }
  return {
    spoilt: [...before].flatMap(([target, mode]) => (mode[0] === '4' && after.get(target) === mode ? [] : target)),
    strays: [...after.keys()].filter((target) => !before.has(target)),
  };
}

/** No path may lie in another, which could be a link by now. */
export function removalScript(targets: string[]): string {
  const unlock = `[ ! -d "$p" ] || find "$p" -type d ! -perm -700 -exec chmod u+rwx {} ';'`;
  return [
    ...inBatches('for p in', targets).map((loop) => `${loop}; do ${unlock}; done`),
    ...inBatches('rm -rf', targets),
  ].join(' &&\n');
}
