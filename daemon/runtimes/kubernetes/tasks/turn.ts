import { TERMINAL_VARIABLES } from '../../../../schema/terminal';
import { placementOf } from '../../../engine/runtime/placement';
import type { PlaceSpec } from '../../../engine/runtime/places';
import type { RuntimeContext } from '../../../engine/runtime/runtime';
import { quoteForShell } from '../../../system/quote';
import { ownShellOf } from '../../container/scripts';
import { exportsOf } from '../pods/pod-scripts';
import { hostsLinesOf } from '../pods/pod-spec';

const SHELL_NAME = /^[A-Za-z_]\w*$/;
/** A shell refuses to set these, or takes them for its own. */
const OF_THE_SHELL =
  /^(_|BASH\w*|ENV|E?UID|E?GID|GROUPS|IFS|LINENO|OPTIND|(OLD)?PWD|PPID|PS\d|RANDOM|SECONDS|SHELLOPTS|SHLVL)$/;

/** One run of one task in a pod. What it gives to the commands and not to the pod may differ from the last turn's. */
export interface Turn {
  /** With only the variables and needs that the pod is to have. */
  spec: PlaceSpec;
  /** The script that sets the others, for its commands and for a shell beside them. */
  exports: string;
  /** For its commands alone. */
  terminalExports: string;
  /** The lines for its needs, if its pod is to be open to tasks with others. A pod's host aliases cannot change. */
  hosts?: string;
  /** Whether it may have a pod that has served before, and leave it for another turn. */
  mayBeWarm: boolean;
  /** Whether those turns may be of other tasks. */
  mayShare: boolean;
}

export function turnOf(spec: PlaceSpec, context: RuntimeContext): Turn {
  const { task, environment, isSandbox, unexportedPaths, secrets } = spec;
  const { claims, podSpec } = placementOf(task, environment);
  // An idle pod would tie a claim to its node.
  const holdsClaims = unexportedPaths.length > 0 || !!claims?.length;
  const isGuarded = task.secrets.length > 0 || task.allowedHosts !== undefined;
  const mayBeWarm = context.isDaemon && context.settings().warmPods && !isSandbox && !holdsClaims && !isGuarded;
  // Containers that the user describes may hold state of their own, and replace or refer to variables.
  const mayShare = mayBeWarm && !podSpec?.containers && !podSpec?.initContainers;

  const turn: Turn = { spec: { ...spec, env: {} }, exports: '', terminalExports: '', mayBeWarm, mayShare };
  for (const [name, value] of Object.entries(spec.env)) {
    const line = `export ${name}=${quoteForShell(value)}\n`;
    const findsShell = name === 'PATH' && !ownShellOf(task).startsWith('/');
    // A sandbox runs no command, and a secret of that name wins.
    if (TERMINAL_VARIABLES[name] === value && !isSandbox && !(name in secrets.env)) turn.terminalExports += line;
    else if (mayShare && SHELL_NAME.test(name) && !OF_THE_SHELL.test(name) && !findsShell) turn.exports += line;
    else turn.spec.env[name] = value;
  }
  turn.exports += exportsOf(spec.extensions);
  if (mayShare && spec.trees.length) {
    turn.hosts = hostsLinesOf(spec.needs);
    turn.spec.needs = [];
  }
  return turn;
}
