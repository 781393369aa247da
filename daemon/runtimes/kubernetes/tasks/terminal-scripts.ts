// The terminal of an exec is lost with its connection. So a task's terminal is made inside its container, and what it
// prints goes into the same file as any other output. It is made by the helper's BusyBox with `telnetd -i`, which works on
// its standard input and output and opens no port. `script` would do too, but not every build has it.

import type { Input, TerminalSize } from '../../../../schema/terminal';
import { quoteForShell } from '../../../system/quote';
import { OUTLIVE_SIGNALS, STAY, tellOfSize } from '../../container/terminal';
import { CONTROL } from '../pods/pod-scripts';
import { findTools } from './lent-busybox';

/** The number after the mark that ends a command's output. */
export const ENDED = 1;

/**
 * Runs `script` in the background as the holder of a new terminal. The second `setsid` forks, which unlike `&` leaves
 * Ctrl-C its effect. The end of the input would close the terminal, so without one it reads a pipe that stays empty.
 */
function startHolder(folder: string, script: string, hasInput: boolean): string {
  return `printf '#!%s\\n%s\\n' "$own" ${quoteForShell(script)} >${folder}/holder && $busybox chmod +x ${folder}/holder || exit
${hasInput ? '' : `$busybox mkfifo ${folder}/idle && exec <>${folder}/idle || exit`}
$busybox setsid $busybox setsid $busybox telnetd -i -f /dev/null -l ${folder}/holder`;
}

/** In the main container. It succeeds if terminals can be made there. */
export function tryTerminal(ownShell: string): string {
  return `${findTools(ownShell)}
folder=${CONTROL}/0.$$; $busybox mkdir $folder || exit
said=$(exec 2>&1; export busybox; ${startHolder('$folder', '$busybox stty tab0 cols 9 && : >"$0.works"', false)})
[ -e $folder/holder.works ] || { echo "$said" >&2; exit 1; }`;
}

interface OnTerminal {
  order: number;
  ownShell: string;
  size: TerminalSize;
  input: Input | undefined;
  /** Printed with a number before the command and after it. */
  mark: string;
}

/**
 * The script of an order, which calls itself twice: as the holder of the terminal, and as the command. Only a command
 * with the keyboard keeps `/dev/tty`.
 */
export function onTerminal(command: string, { order, ownShell, size, input, mark }: OnTerminal): string {
  const folder = `${CONTROL}/${order}`;
  const start = `"$own" ${folder}/script command`;
  const apart = `$busybox setsid ${start} ${input ? '' : '</dev/null'} >/proc/$$/fd/0`;
  return `if [ "$1" = command ]; then
${command}
exit
fi
${findTools(ownShell)}
if [ "$1" = holder ]; then
  ${OUTLIVE_SIGNALS}
  $busybox stty tab0 cols ${size.columns} rows ${size.rows}
  echo $$ $PPID >${folder}/holders
  echo ${quoteForShell(mark)}0
  (exec ${input === 'keyboard' ? start : apart} 2>&1 3>&-)
  code=$?
  echo ${quoteForShell(mark)}${ENDED}
  echo $code >&3
  ${STAY}
fi
trap : TERM
exec 4>&1
{ ${startHolder(folder, `set -- holder; . ${folder}/script`, !!input)}; } 3>&1 >&4 4>&- |
  { trap '' TERM; read -r code; exit \${code:-137}; }
`;
}

/** In the main container. */
export function resizeTerminal({ order, ownShell, size, input }: OnTerminal): string {
  return `${findTools(ownShell)}
polls=0
until [ -s ${CONTROL}/${order}/holders ]; do [ $((polls += 1)) -lt 500 ] && $busybox sleep 0.02 || exit; done
cd ${CONTROL}/${order} && read -r holder _ <holders || exit
$busybox stty -F /proc/$holder/fd/0 cols ${size.columns} rows ${size.rows}
${input === 'keyboard' ? '' : tellOfSize('/proc/$holder/fd/0')}`;
}
