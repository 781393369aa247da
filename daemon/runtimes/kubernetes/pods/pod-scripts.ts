// A task's pod has two containers. The main one needs only a shell: its first process takes orders from a pipe and
// runs them. The helper gives the orders and keeps the output in a file, so a cut connection loses nothing.

import { expansionOf } from '../../../analysis/variables/extension';
import type { Spec } from '../../../engine/runtime/spec';
import { quoteForShell } from '../../../system/quote';
import { COUNT_OOM_KILLS } from '../../container/scripts';

export const CONTROL = '/.swage';
/** A volume that only the helper has. */
export const PRIVATE = '/private';

/** The main container's first process. As that, it is spared by `kill -1`, and it collects orphans. */
export const TAKE_ORDERS = `trap 'exit 0' TERM
exec 2>/dev/null
until [ -p ${CONTROL}/orders ]; do :; done
while read -r order; do
  if [ "$order" = reset ]; then kill -KILL -1; : >${CONTROL}/reset; continue; fi
  ("$0" ${CONTROL}/$order/script </dev/null >${CONTROL}/$order/pipe 2>&1)
  echo $? $(${COUNT_OOM_KILLS}) >${CONTROL}/$order/status
done <${CONTROL}/orders`;

/** The helper's first process holds the pipe open, so the main container ends when the helper does. */
export const HOLD_ORDERS = `trap 'exit 0' TERM; mkfifo -m 666 ${CONTROL}/orders; exec 3<>${CONTROL}/orders; while :; do sleep 3600 & wait $!; done`;

/** In the helper. Its libraries go along, since the image that is to run it may have others or none. */
export function lendBusybox(folder: string): string {
  return `mkdir -p ${folder} && cp -f /proc/$$/exe ${folder}/busybox || exit
for library in $(grep -o '/.*\\.so[.0-9]*$' /proc/$$/maps | sort -u); do cp -f $library ${folder} || exit; done`;
}

export const RECEIVED = 'swage: input received\n';

/** Prints that much of standard input, and then says so on standard error. */
export function receive(bytes: number): string {
  return `{ head -c ${bytes}; printf ${quoteForShell(RECEIVED)} >&2; }`;
}

/** Sets the variables that a task has and its pod lacks, for a shell that is attached. */
export const EXPORTS = `${CONTROL}/exports`;

/** Only a process in the container knows the image's values, so it completes the variables that add to them. */
export function exportsOf(extensions: Spec['extensions']): string {
  return Object.entries(extensions)
    .map(([name, extension]) => `${name}=${expansionOf(name, extension, quoteForShell)}; export ${name}\n`)
    .join('');
}

export function commandScript(directory: string, shell: string, script: string): string {
  return `cd ${quoteForShell(directory)} && exec ${quoteForShell(shell)} -c ${quoteForShell(script)}\n`;
}

/**
 * Starts the script on standard input unless that has been done, prints its output from `offset` on, and ends by
 * printing `status <code> <kills for memory>` on standard error. It is safe to repeat after a cut.
 * A terminal outlasts its command, and so ends the command's output with `mark`.
 */
export function startAndFollow(
  order: number,
  scriptBytes: number,
  offset: number,
  { mark, isTypedTo }: { mark?: string; isTypedTo?: boolean } = {},
): string {
  const isWhole = mark
    ? `tail -c 65536 out | grep -qF ${quoteForShell(mark)} || [ $polls -ge 400 ]`
    : '[ $polls -ge 30 ]';
  return `cd ${CONTROL} || exit
${receive(scriptBytes)} >script.$$ && [ "$(stat -c %s script.$$)" = ${scriptBytes} ] || exit
if mkdir -m 777 ${order} 2>/dev/null; then
  mv script.$$ ${order}/script && mkfifo -m 666 ${order}/pipe && : >${order}/out || exit
  (trap '' HUP; cat ${order}/pipe >>${order}/out; : >${order}/drained) </dev/null >/dev/null 2>&1 &
  echo ${order} >orders
fi
cd ${order} && exec 3<out && dd bs=1 skip=${offset} count=0 <&3 2>/dev/null || exit
polls=0
until [ -s status ]; do
  [ -e out ] && cat <&3 || exit
  polls=$((polls + 1))
  if [ $polls -lt 100 ]; then sleep 0.005; else sleep ${isTypedTo ? 0.015 : 0.05}; fi
done
polls=0
until [ -e drained ] || ${isWhole}; do sleep 0.005; polls=$((polls + 1)); done
cat <&3 && echo "status $(cat status)" >&2`;
}

/** The main container's /etc/hosts, in a pod whose needs change from turn to turn. */
export const HOSTS = 'hosts';

/** It writes in place, since the file is mounted. */
export function writeHosts(lines: string): string {
  return `{ cat /etc/hosts; printf %s ${quoteForShell(lines)}; } >${PRIVATE}/${HOSTS}`;
}

/** Kills what the last run left, and forgets its output and input. A pod's containers share /dev/shm. */
export const RESET = `(cd ${CONTROL} && rm -f reset && echo reset >orders && until [ -e reset ]; do sleep 0.005; done && for f in *.input/group; do [ ! -e $f ] || kill -KILL -$(cat $f) || :; done && rm -rf [0-9]* script.* /dev/shm/* /dev/shm/.[!.]* /dev/shm/..?*)`;

/** Lists the processes that keep terminals open. */
const FIND_HOLDERS = `holders=; for f in ${CONTROL}/*/holders; do read -r ids <$f && holders="$holders $ids "; done 2>/dev/null`;

/** In the main container. A terminal has to last for the last words, and the pause keeps new processes from slipping by. */
export const STOP_GENTLY = `${FIND_HOLDERS}
if [ -z "$holders" ]; then kill -TERM -1; exit; fi
kill -STOP -1
for p in /proc/[0-9]*; do case " 1 $$ $holders" in *" \${p#/proc/} "*) ;; *) kill -TERM \${p#/proc/};; esac; done
kill -CONT -1`;

/** In the main container. It succeeds once only the first process, the holders and itself are left. */
export const IS_QUIET = `${FIND_HOLDERS}
n=0
for p in /proc/[0-9]*; do
  case $holders in *" \${p#/proc/} "*) continue;; esac
  read -r line <$p/stat && case $line in *") Z "*) ;; *) n=$((n + 1));; esac
done 2>/dev/null
[ $n -le 2 ]`;
