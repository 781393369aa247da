import { quoteForShell } from '../../../system/quote';
import { contains } from '../../container/layout';
import type { UserIds } from '../../container/tar';

export const HOME = '/tmp';
const NAME = 'swage';
/** It drops the entries that Podman makes up, with the id for a name and the task directory for a home. */
const ADD_ENTRY = `umask 022; add() {
  kept=
  [ ! -e "$1" ] || while IFS= read -r line || [ -n "$line" ]; do
    case $line in "$2:*:$2:"* | "$2:x:$2:$2") continue ;; esac
    rest=\${line#*:*:}
    [ "\${rest%%:*}" != "$2" ] || return 0
    kept="$kept$line
"
  done <"$1"
  printf '%s%s\\n' "$kept" "$3" >"$1"
}`;

/**
 * A script for root, which gives ids that the image does not know an entry. It needs no program but the shell. A file
 * that is mounted is the host's, and is left alone.
 */
export function namingScript({ uid, gid }: UserIds, shell: string, mounted: string[], home = HOME): string {
  const field = (text: string, otherwise: string) => (/^\/[^:\n]*$/.test(text) ? text : otherwise);
  const entries = [
    ['/etc/passwd', uid, `${uid ? NAME : 'root'}:x:${uid}:${gid}::${field(home, HOME)}:${field(shell, '/bin/sh')}`],
    ['/etc/group', gid, `${gid ? NAME : 'root'}:x:${gid}:`],
  ] as const;
  const calls = entries
    .filter(([file]) => !mounted.some((point) => contains(point, file)))
    .map(([file, id, entry]) => `add ${file} ${id} ${quoteForShell(entry)} 2>/dev/null`);
  return [ADD_ENTRY, ...calls, 'true'].join('\n');
}
