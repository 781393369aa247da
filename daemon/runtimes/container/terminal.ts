// What the terminals of tasks have in common on Docker and in a pod.
import type { TerminalSize } from '../../../schema/terminal';
import type { CommandIo } from '../../engine/runtime/places';
import { ignore } from '../../system/async';

/** Begins the script of a shell that holds a terminal. It outlives what stops a command, and does not remark on that. */
export const OUTLIVE_SIGNALS = 'exec 2>/dev/null; trap : HUP INT QUIT TERM';

/** Ends that script: it waits for ever, with built-ins alone and without reading. Its end would hang up the terminal. */
export const STAY = 'while :; do kill -STOP $$; done';

/** Tells those who print to a terminal of its new size. The kernel tells only those whose `/dev/tty` it is. */
export function tellOfSize(path: string): string {
  return `for p in /proc/[0-9]*; do if [ $p/fd/1 -ef ${path} ] || [ $p/fd/2 -ef ${path} ]; then kill -WINCH \${p#/proc/}; fi; done`;
}

/** For lines that join a command's output without passing through its terminal. */
export function ownLinesTo({ terminal, output }: CommandIo): CommandIo['output'] {
  return terminal ? (data) => output(Buffer.from(Buffer.from(data).toString().replaceAll('\n', '\r\n'))) : output;
}

/** Dragging a window's edge gives many sizes. They are applied one at a time, and those that are outdated not at all. */
export function resizing(apply: (size: TerminalSize) => Promise<unknown>): (size: TerminalSize) => void {
  let latest: TerminalSize;
  let queue: Promise<unknown> = Promise.resolve();
  return (size) => {
    latest = size;
    queue = queue.then(() => size === latest && apply(size)).catch(ignore);
  };
}
