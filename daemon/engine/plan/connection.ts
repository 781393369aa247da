// Whether a task or service gets a terminal, and an input.

import type { Connected } from '../../../schema/reports';
import { TERM, TERMINAL_VARIABLES } from '../../../schema/terminal';
import type { Work } from '../../analysis/resolved';
import type { Plan } from './plan';

export function isInteractive(work: Work, plan: Plan): boolean {
  return work.kind === 'task' && (work.isInteractive || (!!plan.request.interactive && plan.isAskedFor(work)));
}

/** Watchers such as esbuild's leave when their input ends, so what is meant to stay has one that never does. */
export function connectionOf(work: Work, plan: Plan): Connected {
  const { terminal, hasInput, isInputPiped, interactive } = plan.request;
  if (work.kind === 'task' && work.build) return {};
  if (work.kind === 'service' || work.continuous) return { terminal, input: 'open' };
  if (!(hasInput || interactive) || !isInteractive(work, plan)) return { terminal };
  return { terminal: isInputPiped ? undefined : terminal, input: 'keyboard' };
}

export function terminalVariables(work: Work, plan: Plan): Record<string, string> {
  const { terminal, input } = connectionOf(work, plan);
  if (!terminal || (work.kind === 'service' && work.definition.fields.image)) return {};
  return input === 'keyboard' ? { TERM } : { ...TERMINAL_VARIABLES };
}
