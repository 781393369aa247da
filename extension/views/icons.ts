import * as vscode from 'vscode';
import { hasEnded, type Phase, type TaskRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';

const ICONS: Record<Phase, [icon: string, colour?: string]> = {
  pending: ['history', 'testing.iconQueued'],
  starting: ['loading~spin'],
  running: ['loading~spin'],
  succeeded: ['pass', 'testing.iconPassed'],
  cached: ['pass', 'testing.iconPassed'],
  failed: ['error', 'testing.iconFailed'],
  'timed-out': ['watch', 'testing.iconFailed'],
  'scheduling-failed': ['error', 'testing.iconErrored'],
  unknown: ['question', 'testing.iconErrored'],
  canceled: ['circle-slash', 'testing.iconSkipped'],
  aborted: ['circle-slash', 'testing.iconSkipped'],
};

export function iconOf(phase: Phase | undefined): vscode.ThemeIcon {
  const [icon, colour] = phase ? ICONS[phase] : ['circle-large-outline', 'testing.iconUnset'];
  return new vscode.ThemeIcon(icon, colour ? new vscode.ThemeColor(colour) : undefined);
}

/** `running`, `pulling node:20`, `failed in 1.2s` */
export function describePhase({ phase, activity, startedAt, durationMs }: TaskRecord): string {
  if (!hasEnded(phase)) return activity ?? phase;
  return startedAt ? `${phase} in ${formatDuration(durationMs)}` : phase;
}

export function linesOf(...lines: (string | false | undefined)[]): string {
  return lines.filter(Boolean).join('\n');
}
