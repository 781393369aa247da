// Whether a task or service gets a terminal, and an input.

import type { Connected } from '../../../schema/reports';
import type { Work } from '../../analysis/resolved';
import type { Plan } from './plan';

const PAGERS = ['PAGER', 'GIT_PAGER', 'MANPAGER', 'AWS_PAGER', 'GH_PAGER', 'PSQL_PAGER', 'SYSTEMD_PAGER', 'BAT_PAGER'];

export function isInteractive(work: Work, { request, targets }: Plan): boolean {
  return work.kind === 'task' && (work.isInteractive || (!!request.interactive && targets.includes(work)));
}

/** Watchers such as esbuild's leave when their input ends, so what is meant to stay has one that never does. */
export function connectionOf(work: Work, plan: Plan): Connected {
  const { terminal, hasInput, isInputPiped, interactive } = plan.request;
  if (work.kind === 'task' && work.build) return {};
  if (work.kind === 'service' || work.continuous) return { terminal, input: 'open' };
  if (!(hasInput || interactive) || !isInteractive(work, plan)) return { terminal };
  return { terminal: isInputPiped ? undefined : terminal, input: 'keyboard' };
}

/** On a terminal, many tools would start a pager and wait for a key that never comes. */
export function terminalVariables(work: Work, plan: Plan): Record<string, string> {
  const { terminal, input } = connectionOf(work, plan);
  if (!terminal || (work.kind === 'service' && work.definition.fields.image)) return {};
  const pagers = input === 'keyboard' ? [] : PAGERS.map((name) => [name, 'cat']);
  // What is printed is drawn by an emulator of this kind, or by the editor's, more often than by the caller's terminal.
  return { TERM: 'xterm-256color', ...Object.fromEntries(pagers) };
}
