// The scripts that change files under a running program.
//
// A file is replaced by a rename, so that no reader sees half of it. But a watcher such as `node --watch` follows the
// file that it first saw, not the path, and would notice only the first replacement. So each replaced file lives on as a
// hard link in a hidden folder, and is touched whenever its path changes again.

import path from 'node:path';
import { raw } from '../../system/file-names';
import { sha256 } from '../../system/hash';
import { quoteForShell } from '../../system/quote';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { modeInContainer, type UserIds } from './tar';
import { inBatches, wordFor } from './tools';

const { posix } = path;
const KEPT = '.swage-replaced';
/** Of a larger file only the first version is kept, or a bundle that is built again and again would fill the volume. */
const LARGEST_KEPT_BYTES = 256 * 1024;

export interface Placing {
  target: string;
  item: FileEntry;
  /** Where it is unpacked, on the target's file system. */
  staged: string;
  root: string;
}

interface Work {
  id: string;
  /** Parents first. */
  placings: Placing[];
  removals: { target: string; root: string }[];
  /** How the paths begin of what earlier transfers have left. */
  litter: string[];
  /** Unpacked in vain. */
  unwanted: string[];
  /** Who is to own new folders, if not the user of the tools. */
  owner?: UserIds;
  sparesEqual: boolean;
}

/** `before` makes room for the archive, and `after` puts what that held in place. */
export function scriptsFor(work: Work): { before: string; after: string } {
  return { before: [':', ...preparation(work)].join('\n'), after: [...placement(work), ':'].join('\n') };
}

function preparation({ placings, litter, owner }: Work): string[] {
  const chown = owner ? ` && chown ${owner.uid}:${owner.gid} "$1"` : '';
  const folders = placings.filter(({ item }) => item.kind === 'folder');
  const parents = new Set(placings.map(({ target }) => posix.dirname(target)));
  return [
    ...inBatches('rm -f', litter, (start) => `${wordFor(start)}-*`).map(quietly),
    `folder() { [ -d "$1" ] || { folder "\${1%/*}" 755; mkdir -m $2 "$1"${chown}; } || exit; }`,
    ...folders.map(({ target, item, root }) => {
      const [word, mode] = [wordFor(target), modeInContainer(item).toString(8)];
      // An image may have a link where the root is.
      const clear = target === root ? '' : `if [ -L ${word} ] || [ -f ${word} ]; then rm -f ${word}; fi; `;
      return `${clear}folder ${word} ${mode}`;
    }),
    ...[...parents].map((parent) => `folder ${wordFor(parent)} 755`),
  ];
}

function placement({ id, placings, removals, unwanted, sparesEqual }: Work): string[] {
  const entries = placings.filter(({ item }) => item.kind !== 'folder');
  const stems = new Map([...entries, ...removals].map((each) => [each.target, stemOf(each)]));
  const keptAs = (target: string, size = 0) => {
    const stem = stems.get(target);
    return stem ? ` ${wordFor(`${stem}.${size > LARGEST_KEPT_BYTES ? 'first' : id}`)}` : '';
  };
  const kept = [...stems.values()].filter((stem) => stem !== undefined);
  const removed = removals.map(({ target }) => target).sort();
  const spare = 'if [ -x "$1" ]; then [ -x "$2" ]; else [ ! -x "$2" ]; fi && cmp -s "$1" "$2" && rm "$1" && return';
  return [
    ...inBatches('rm -f', unwanted),
    ...inBatches('mkdir -p', [...new Set(kept.map((stem) => posix.dirname(stem)))]).map(quietly),
    'keep() { [ -z "$2" ] || [ ! -f "$1" ] || ln "$1" "$2" 2>/dev/null; }',
    `put() { ${sparesEqual ? `[ ! -L "$1" ] && ${spare}; ` : ''}[ ! -d "$2" ] || rm -rf "$2"; keep "$2" "$3"; mv -f "$1" "$2" || exit; }`,
    ...entries.map(({ target, item, staged }) => {
      const link = item.kind === 'link' ? `ln -s -- ${quoteForShell(item.content)} ${wordFor(staged)} || exit; ` : '';
      return `${link}put ${wordFor(staged)} ${wordFor(target)}${keptAs(target, item.size)}`;
    }),
    ...removed.filter((target) => stems.get(target)).map((target) => `keep ${wordFor(target)}${keptAs(target)}`),
    // Each refuses the other's kind, and `rmdir` a folder that the program has written to.
    ...[...inBatches('rm -f', removed), ...inBatches('rmdir', removed.toReversed())].map(quietly),
    ...inBatches('for p in', removed).map((loop) => `${loop}; do [ ! -f "$p" ] || rm -f "$p" || exit; done`),
    // A watcher may pass over an event that closely follows another, as the rename does the link.
    ...(kept.length ? [quietly('sleep 0.02')] : []),
    ...inBatches('touch -c', kept, (stem) => `${wordFor(stem)}.*`).map(quietly),
  ];
}

/** How the names of a path's replaced files begin. They are in buckets, so that finding them lists few others. */
function stemOf({ target, root }: { target: string; root: string }): string | undefined {
  if (target.includes('/node_modules/')) return undefined;
  const hash = sha256(raw(target));
  return posix.join(root, KEPT, hash.slice(0, 2), hash.slice(2, 18));
}

function quietly(command: string): string {
  return `${command} 2>/dev/null`;
}
