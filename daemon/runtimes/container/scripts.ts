// Shell scripts that run in containers. Those for a task's own container use nothing but the shell's built-ins.
import type { Task } from '../../analysis/resolved';

/** The shell for our own scripts: the task's if it is of the POSIX family, since the image may have no other. */
export function ownShellOf({ shell }: Task): string {
  return shell && /(^|\/)(ba|da|a|k|z)?sh$/.test(shell) ? shell : '/bin/sh';
}

/** Prints how often the kernel has killed a process of this container for want of memory, under cgroups v2 or v1. */
export const COUNT_OOM_KILLS = `for f in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  if [ -r $f ]; then while read -r key count; do [ "$key" != oom_kill ] || echo "$count"; done <$f; fi
done`;

export const BEST_SHELL = [
  '/bin/sh',
  '-c',
  'if command -v bash >/dev/null 2>&1; then exec bash; else exec /bin/sh; fi',
];

/** What syncing needs of an image, if no helper is to do it. */
export const HAS_TOOLS =
  'for tool in find tar head dd rm rmdir chmod; do command -v $tool || exit 1; done; stat -c %z /';

/** Runs a command under a shell whose own command line holds `mark`, by which `hangUpScript` finds it again. */
export function markedCommand(mark: string, command: string[]): string[] {
  return ['/bin/sh', '-c', 'trap : INT QUIT; "$@"; exit', `swage-terminal-${mark}`, ...command];
}

/** Sends SIGHUP to every process in the session of the marked shell, as closing a terminal does. */
export function hangUpScript(mark: string): string {
  return `session_of() { read -r line <"$1/stat" && set -- \${line##*) } && session=$4; }
for p in /proc/[0-9]*; do
  read -r words <$p/cmdline
  case $words in *swage-terminal-${mark}*) [ "$p" = /proc/$$ ] || { session_of $p && target=$session; } ;; esac
done 2>/dev/null
[ -z "$target" ] || for p in /proc/[0-9]*; do
  if session_of $p && [ "$session" = "$target" ]; then kill -HUP \${p#/proc/}; fi
done 2>/dev/null`;
}
