// What the views say of runs. Nothing here needs VS Code.

import { printable } from '../../daemon/client/text/style';
import { isLater } from '../../daemon/client/tracker';
import type { Events } from '../../schema/protocol';
import { describePhase, hasEnded, isFailure, type Phase, type RemoteInfo, type RunRecord } from '../../schema/reports';
import type { TaskStatus, Tone } from '../../schema/status';
import { formatDuration } from '../../schema/units';

const MOST_RECENT = 3;
/** A success is left out: nothing says whether it still holds for the files here. */
const REMOTE_TONES: Partial<Record<Phase, Tone>> = {
  pending: 'waiting',
  starting: 'running',
  running: 'running',
  unknown: 'unknown',
};

export interface Look {
  /** Undefined if nobody knows. */
  phase: Phase | undefined;
  text: string;
}

/** With `trouble`, only an end is still known to hold. */
export function lookOf(work: Parameters<typeof describePhase>[0], trouble: string | undefined): Look {
  const { phase } = work;
  return trouble && !hasEnded(phase)
    ? { phase: undefined, text: `unknown, last seen ${phase}` }
    : { phase, text: describePhase(work) };
}

export function runLookOf(run: RunRecord, trouble: string | undefined): Look & { context: string } {
  const { phase, durationMs, watch, remote, tasks, services } = run;
  // A run whose worker was lost has no known length.
  const took = durationMs || !remote ? ` in ${formatDuration(durationMs)}` : '';
  const look = hasEnded(phase) ? { phase, text: `${phase}${took}` } : lookOf({ phase, durationMs }, trouble);
  const isAtWork = look.phase === 'running' && [...tasks, ...services].some(hasPod);
  const context = [
    // Stopping a round would end its watch, which has a row of its own for that.
    `run ${hasEnded(phase) || watch ? 'idle' : 'active'}`,
    remote && isAtWork && 'attachable',
    hasEnded(phase) && remote?.outputs?.length && 'fetchable',
  ];
  return { ...look, context: context.filter(Boolean).join(' ') };
}

export function hasPod({ phase }: { phase: string }): boolean {
  return phase === 'running' || phase === 'ready';
}

/** `ada · 1a2b3c4d+` */
export function originOf(remote: RemoteInfo): string {
  const { commit, isDirty } = remote;
  return commit ? `${userOf(remote)} · ${oneLine(commit.slice(0, 8))}${isDirty ? '+' : ''}` : userOf(remote);
}

export function userOf({ user }: RemoteInfo): string {
  return oneLine(user.replace(/^system:serviceaccount:[^:]*:/, ''));
}

export function describeOrigin({ user, project, commit, isDirty }: RemoteInfo): string {
  const revision = commit ? ` at ${commit.slice(0, 12)}${isDirty ? ' with changes' : ''}` : '';
  return oneLine(`Started by ${user}, in ${project}${revision}`);
}

/** For text that anybody in the namespace may have written. */
export function oneLine(text: string): string {
  return printable(text.replaceAll('\n', ' '));
}

/** The description of the team's branch. Undefined hides it, since most clusters see no remote run. */
export function teamTextOf(team: Events['remote.changed'] | undefined): string | undefined {
  if (team?.trouble) return team.runs.length ? 'out of date' : 'not available';
  if (!team?.runs.length) return undefined;
  const active = team.runs.filter(({ phase }) => !hasEnded(phase)).length;
  return active ? `${active} in progress` : '';
}

/** A busy team must not push this checkout's own history out of sight. */
export function splitTeamRuns(runs: RunRecord[]): { recent: RunRecord[]; earlier: RunRecord[] } {
  const recent = runs.filter(({ phase }, index) => index < MOST_RECENT || !hasEnded(phase));
  return { recent, earlier: runs.filter((run) => !recent.includes(run)) };
}

/** The newest of `runs` that has the task, unless it has ended and the task has run here since. */
export function remoteRunOf(task: string, status: TaskStatus | undefined, runs: RunRecord[]): RunRecord | undefined {
  const run = runs.find(({ tasks }) => tasks.some(({ name }) => name === task));
  return run && (!hasEnded(run.phase) || isLater(run.id, (status?.current ?? status?.last)?.run)) ? run : undefined;
}

/** The daemon's status speaks of this checkout alone, so a remote run that was started here is told beside it. */
export function taskLookOf(
  task: string,
  status: TaskStatus | undefined,
  runs: RunRecord[],
): { text?: string; tone: Tone } {
  const { text, tone = 'idle', state, isActive } = status ?? {};
  const run = remoteRunOf(task, status, runs);
  const record = run?.tasks.find(({ name }) => name === task);
  if (!run || !record) return { text, tone };
  const { phase = 'unknown' } = lookOf(record, run.remote?.trouble);
  const there = `${record.blockedBy ? 'blocked' : phase} on ${run.environment ?? 'the cluster'}`;
  return {
    text: text && state !== 'not-run' ? `${there} · here: ${text}` : there,
    tone: isActive ? tone : (REMOTE_TONES[phase] ?? (isFailure(phase) ? 'bad' : tone)),
  };
}
