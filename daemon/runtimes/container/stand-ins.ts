import { hasRawBytes } from '../../system/file-names';
import { quoteForShell } from '../../system/quote';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { contains } from './layout';

/**
 * The tar library writes names as UTF-8. An entry whose path or link target is not is packed under a plain name, and
 * `placing` has the commands that then put it in its place. `standIns` leads from those names to the real ones.
 */
export function withStandIns(items: Map<string, FileEntry>, roots: string[]) {
  const packed = new Map<string, FileEntry>();
  const standIns = new Map<string, string>();
  const placing: string[] = [];
  for (const [target, item] of [...items].sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (!hasRawBytes(item.kind === 'link' ? target + item.content : target)) {
      packed.set(target, item);
      continue;
    }
    const standIn = `${roots.find((root) => contains(root, target))}/.swage-${standIns.size}.tmp`;
    const [from, to] = [standIn, target].map((each) => quoteForShell(`.${each}`));
    standIns.set(standIn, target);
    packed.set(standIn, item.kind === 'link' ? { ...item, content: '.' } : item);
    if (item.kind === 'link') placing.push(`rm -f ${from} ${to} && ln -s ${quoteForShell(item.content)} ${to}`);
    else
      placing.push(
        item.kind === 'file' ? `mv -f ${from} ${to}` : `if [ -d ${to} ]; then rmdir ${from}; else mv ${from} ${to}; fi`,
      );
  }
  return { packed, standIns, placing };
}
