// What the Sandboxes view says. Nothing here needs VS Code.

import { hash } from 'node:crypto';
import type { Result } from '../../schema/protocol';
import type { SandboxChange, SandboxContent, SandboxInfo, SandboxState } from '../../schema/sandboxes';
import type { Tone } from '../../schema/status';
import { formatDuration, formatSize } from '../../schema/units';

const TONES: Record<SandboxState, Tone> = {
  starting: 'running',
  running: 'good',
  stopped: 'bad',
  expired: 'idle',
  unknown: 'unknown',
};

export function sandboxLookOf(sandbox: SandboxInfo): { text: string; tone: Tone; details: string[] } {
  const { task, image, environment, state, problem, services, idleMs } = sandbox;
  const lost = state === 'running' ? services.filter((service) => service.state !== 'running') : [];
  return {
    text: [state, ...lost.map(({ name, state }) => `${name} ${state}`), task, environment].filter(Boolean).join(' · '),
    tone: lost.length ? 'stale' : TONES[state],
    details: [
      `A copy of ${task}, in ${image}`,
      ...services.map(({ name, state }) => `Service ${name}: ${state}`),
      state === 'running' ? `It ends after ${formatDuration(idleMs)} without use` : [],
      problem ?? [],
    ].flat(),
  };
}

export function describeSandboxChange({ before, after, conflict }: SandboxChange): string {
  const what = !before ? 'added' : !after ? 'deleted' : before === after ? 'changed' : `${before} → ${after}`;
  return conflict ? `${what} · ${conflict}` : what;
}

/** For the diff editor, which would show neither a link nor a change of mode. */
export function sideTextOf(change: SandboxChange, side: 'before' | 'after', sides: Result<'sandbox.sides'>): string {
  const { before, after } = change;
  const tellsKind = change[side] === 'link' || (before && after && before !== after);
  return (tellsKind ? `[${change[side]}]\n` : '') + textOf(sides[side]);
}

function textOf(side: SandboxContent | undefined): string {
  if (side?.encoding !== 'base64') return side?.content ?? '';
  const bytes = Buffer.from(side.content, 'base64');
  // Two files of one size must not look alike.
  return `Not text: ${formatSize(bytes.length)}, SHA-256 ${hash('sha256', bytes)}\n`;
}

/** The task's name as a sandbox's, with a number if that is taken. */
export function freeNameFor(task: string, taken: string[]): string {
  const base =
    task
      .replace(/[^\w.-]+/g, '-')
      .replace(/^[_.-]+/, '')
      .slice(0, 36) || 'sandbox';
  let name = base;
  for (let count = 2; taken.includes(name); count++) name = `${base}-${count}`;
  return name;
}
