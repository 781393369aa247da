/** The daemon's next steps name commands and flags, which an agent may not have. */
const WORDS: [RegExp, string][] = [
  [/"swage sandbox ls"/g, '`sandbox_list`'],
  [/"swage sandbox diff" and "apply"/g, '`sandbox_diff` and `sandbox_apply`'],
  [/"swage sandbox rm [^"\s]+"|(?<=its changes, until )"rm"/g, '`sandbox_remove`'],
  [/"swage sandbox (apply|diff)( [^"\s]+)?"/g, '`sandbox_$1`'],
  [/Wait for its "create", or interrupt that/g, 'Call `sandbox_create` again to wait for it'],
  [/"swage logs [^"\s]+" prints/g, '`logs` gives'],
  [/--force(?= to keep only a patch| removes the sandbox)/g, '"force"'],
  [/with --image, such as --image/g, 'with "image", such as'],
  [/Pass --remote or --no-remote/g, 'Set "remote" to true or false'],
  [/(?<=or choose with )--env/g, '"environment"'],
  [/(does not exist in the sandbox|the sandbox has no file at ".*")$/, '$1. Paths are from the top of the project'],
];

export function inToolWords(message: string): string {
  return WORDS.reduce((text, [theirs, ours]) => text.replace(theirs, ours), message);
}
