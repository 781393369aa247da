// The variables that a task or service gets.

import type { Caller } from '../../../schema/protocol';
import { parseResources } from '../../analysis/fields';
import { publishedPorts } from '../../analysis/ports';
import type { Work } from '../../analysis/resolved';
import { placementOf } from '../runtime/placement';
import type { Need, Plan } from './plan';

/** What programs need in order to work at all. They are left out of the cache key. */
const INHERITED = new RegExp(
  `^(${[
    'PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_\\w+|TERM|COLORTERM|NO_COLOR|FORCE_COLOR',
    'PATHEXT|SystemRoot|SystemDrive|windir|ComSpec|TEMP|TMP|USERNAME|USERPROFILE|HOMEDRIVE|HOMEPATH',
    'APPDATA|LOCALAPPDATA|ProgramData|ProgramFiles|PSModulePath',
  ].join('|')})$`,
  process.platform === 'win32' ? 'i' : '',
);

export function inheritedVariables(env: Caller['env']): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) =>
      INHERITED.test(name) && value !== undefined ? [[name, value]] : [],
    ),
  );
}

export function variablesFor(work: Work, needs: Need[], plan: Plan): Record<string, string> {
  if (work.kind === 'task' && !work.image) {
    return {
      ...inheritedVariables(plan.request.caller.env),
      ...Object.fromEntries(needs.flatMap(addressVariables)),
      ...work.env,
    };
  }
  const { nodeHeap, resources } = placementOf(work, plan.target.environment);
  const { memoryBytes } = parseResources(resources).limits;
  if (!nodeHeap || !memoryBytes) return work.env;
  // Of two equal options Node takes the last, so the user's own still wins.
  const heap = `--max-old-space-size=${Math.floor((memoryBytes * 0.9) / 2 ** 20)}`;
  return { ...work.env, NODE_OPTIONS: [heap, work.env.NODE_OPTIONS ?? []].flat().join(' ') };
}

function addressVariables({ hostName, service }: Need): [string, string][] {
  const prefix = `HAMMERKIT_${hostName
    .toUpperCase()
    .replace(/[^A-Z0-9]+/g, '_')
    .replace(/^_|_$/g, '')}`;
  const published = publishedPorts(service);
  return [
    [`${prefix}_HOST`, '127.0.0.1'],
    ...published.slice(0, 1).map(({ host }): [string, string] => [`${prefix}_PORT`, String(host)]),
    ...published.map(({ host, container }): [string, string] => [`${prefix}_PORT_${container}`, String(host)]),
  ];
}
