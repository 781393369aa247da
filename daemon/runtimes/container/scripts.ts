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
  return ['/bin/sh', '-c', 'trap : INT QUIT; SWAGE_SESSION=$0 "$@"; exit', `swage-terminal-${mark}`, ...command];
}

/**
 * Sends SIGHUP to every process in the session of the marked shell, as closing a terminal does. Under crun, all commands
 * without a terminal share one session. There, only the shell's descendants and those that inherited its mark count.
 */
export function hangUpScript(mark: string, { kill = false } = {}): string {
  // Without a `sleep` they get no time. A process may start another while it is killed, hence the rounds.
  const killTheRest = `for pause in 0.1 0.4 1.5; do send 0 || exit 0; sleep $pause; done
for round in 1 2 3; do send KILL || exit 0; done`;
  return `exec 2>/dev/null; ours= target=
look_at() { read -r line </proc/$1/stat && set -- \${line##*) } && state=$1 parent=$2 session=$4; }
is_marked() {
  while read -r words || [ -n "$words" ]; do case $words in *swage-terminal-${mark}*) return 0 ;; esac; done
  return 1
}
is_known() { case "$ours " in *" $1 "*) ;; *) return 1 ;; esac; }
is_ours() {
  look_at $1 && [ "$session" = "$target" ] && [ "$state" != Z ] || return 1
  if is_known $target || is_marked </proc/$1/environ; then return 0; fi
  until is_known $1; do look_at $1 || return 1; set -- $parent; done
}
send() {
  found=
  for p in /proc/[0-9]*; do if is_ours \${p#/proc/}; then found="$found \${p#/proc/}"; fi; done
  [ -n "$found" ] || return 1
  ours=$ours$found; kill -$1 $found || :
}
for p in /proc/[0-9]*; do
  words=; read -r words <$p/cmdline; p=\${p#/proc/}
  case $words in *swage-terminal-${mark}*) [ $p != $$ ] && look_at $p && target=$session ours="$ours $p" ;; esac
done
[ -n "$target" ] && send HUP || exit 0
${kill ? killTheRest : ''}`;
}
