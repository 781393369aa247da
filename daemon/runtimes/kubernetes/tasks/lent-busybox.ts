// A task's image may have no program but a shell, so the helper lends its BusyBox to the main container.

import { quoteForShell } from '../../../system/quote';
import { findPattern } from '../../container/listing';
import { CONTROL, lendBusybox } from '../pods/pod-scripts';

const TOOLS = `${CONTROL}/tools`;
const STARTED = `${CONTROL}/started`;
/** The kernel's, and the service account's, which the node renews. */
const NOT_THE_IMAGES = ['/proc', '/sys', '/dev', '/run/secrets'];

export const LEND_BUSYBOX = lendBusybox(TOOLS);

/** In the helper, before the first command. */
export const MARK_START = `: >${STARTED}`;

/** Makes `$busybox` the words that run the copy, and `$own` the path of the shell. */
export function findTools(ownShell: string): string {
  return `busybox=${TOOLS}/busybox; own=$(command -v ${quoteForShell(ownShell)})
for loader in ${TOOLS}/ld-*; do [ ! -e $loader ] || busybox="$loader --library-path ${TOOLS} ${TOOLS}/busybox"; done`;
}

/**
 * In the main container. It fails, and names the trace, if a command has left what nothing can undo: a change to the
 * image's files, or an object of the kernel for processes to share. `-cmin` only saves time, and an old BusyBox lacks it.
 */
export function findTraces(ownShell: string, mountPoints: string[], ageMs: number): string {
  const prunes = [...NOT_THE_IMAGES, ...mountPoints].map((point) => `-path ${findPattern(point)} -prune -o`);
  return `${findTools(ownShell)}
export TZ=UTC0 LC_ALL=C
since=$($busybox stat -c %z ${STARTED}) || exit
recent='-cmin -${Math.ceil(ageMs / 60_000) + 2}'
$busybox find / -maxdepth 0 $recent >/dev/null 2>&1 || recent=
$busybox find / ${prunes.join(' ')} $recent -exec $busybox stat -c '%z %n' {} + 2>/dev/null |
  $busybox awk -v "since=$since" '/^[0-9]+-/ && $0 >= since { print $4; exit 1 }' >&2 || exit
for f in /dev/mqueue/*; do [ ! -e "$f" ] || { echo "$f" >&2; exit 1; }; done
for f in /proc/sysvipc/*; do [ ! -e $f ] || $busybox awk 'NR > 1 { print FILENAME; exit 1 }' $f >&2 || exit; done`;
}
