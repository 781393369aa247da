// The conditions that a task runs under, and the words for how it ended.
import os from 'node:os';
import type { Caller } from '../../../schema/protocol';
import { formatSize } from '../../../schema/units';
import { parseResources } from '../../analysis/fields';
import { publishedPorts } from '../../analysis/ports';
import type { Command, Task, Work } from '../../analysis/resolved';
import { placementOf } from '../runtime/placement';
import type { Exit, ReachedService } from '../runtime/runtime';
import type { Plan } from './plan';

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

export function variablesFor(work: Work, needs: ReachedService[], plan: Plan): Record<string, string> {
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

function addressVariables({ hostName, service }: ReachedService): [string, string][] {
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

export function platformObjection({ definition, image }: Task): string | undefined {
  const { os: wantedOs, arch } = definition.fields.platform ?? {};
  const hostOs = ({ win32: 'win', darwin: 'macos' } as Record<string, string>)[process.platform] ?? process.platform;
  if (image || ((wantedOs?.value ?? hostOs) === hostOs && (arch?.value ?? process.arch) === process.arch))
    return undefined;
  return `it runs only on the platform ${[wantedOs?.value, arch?.value].filter(Boolean).join(' ')}, and this is ${hostOs} ${process.arch}`;
}

export function describeExit(task: Task, plan: Plan, { script }: Command, { code, outOfMemory }: Exit): string {
  const [firstLine = '', ...more] = script.trim().split('\n');
  const shown = `\`${firstLine.slice(0, 60)}${more.length || firstLine.length > 60 ? '…' : ''}\``;
  if (outOfMemory) {
    const { memoryBytes } = parseResources(placementOf(task, plan.target.environment).resources).limits;
    return `${shown} ran out of memory and was killed${memoryBytes ? `; its limit is ${formatSize(memoryBytes)}` : ''}`;
  }
  if (code === 127)
    return `${shown} exited with code 127: a program${task.shell ? `, or the shell ${task.shell},` : ''} was not found`;
  const signal = Object.entries(os.constants.signals).find(([, number]) => number === code - 128)?.[0];
  return `${shown} exited with code ${code}${signal ? ` (${signal})` : ''}`;
}
