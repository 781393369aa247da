// A task's pod has two containers. The main one needs only a shell: its first process takes orders from a pipe and
// runs them. The helper gives the orders and keeps the output in a file, so a cut connection loses nothing.
import { expansionOf } from '../../../analysis/extension';
import type { Spec } from '../../../engine/runtime/spec';
import { quoteForShell } from '../../../system/quote';
import { COUNT_OOM_KILLS } from '../../container/scripts';

export const CONTROL = '/.swage';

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

export const RECEIVED = 'swage: input received\n';

/** Prints that much of standard input, and then says so on standard error. */
export function receive(bytes: number): string {
  return `{ head -c ${bytes}; printf ${quoteForShell(RECEIVED)} >&2; }`;
}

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
 */
export function startAndFollow(order: number, scriptBytes: number, offset: number): string {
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
  if [ $polls -lt 100 ]; then sleep 0.005; else sleep 0.05; fi
done
polls=0
until [ -e drained ] || [ $polls -ge 30 ]; do sleep 0.005; polls=$((polls + 1)); done
cat <&3 && echo "status $(cat status)" >&2`;
}

/** Kills what the last run left, and forgets its output. A pod's containers share /dev/shm. */
export const RESET = `(cd ${CONTROL} && rm -f reset && echo reset >orders && until [ -e reset ]; do sleep 0.005; done && rm -rf [0-9]* script.* /dev/shm/* /dev/shm/.[!.]* /dev/shm/..?*)`;

/** In the main container. The second succeeds once only the first process and itself are left. */
export const STOP_GENTLY = 'kill -TERM -1';
export const IS_QUIET = `n=0; for p in /proc/[0-9]*; do read -r line <$p/stat && case $line in *") Z "*) ;; *) n=$((n + 1));; esac; done 2>/dev/null; [ $n -le 2 ]`;
