import * as vscode from 'vscode';
import type { Phase } from '../../schema/reports';
import type { Tone } from '../../schema/status';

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

const TONE_ICONS: Record<Tone, [icon: string, colour?: string]> = {
  idle: ['circle-large-outline', 'testing.iconUnset'],
  waiting: ICONS.pending,
  running: ICONS.running,
  good: ICONS.succeeded,
  stale: ['circle-large-filled', 'testing.iconQueued'],
  bad: ICONS.failed,
  unknown: ['question', 'testing.iconUnset'],
};

/** For a line of a run's record. */
export function iconOf(phase: Phase | undefined): vscode.ThemeIcon {
  return themed(phase ? ICONS[phase] : TONE_ICONS.idle);
}

export function toneIcon(tone: Tone): vscode.ThemeIcon {
  return themed(TONE_ICONS[tone]);
}

function themed([icon, colour]: [string, string?]): vscode.ThemeIcon {
  return new vscode.ThemeIcon(icon, colour ? new vscode.ThemeColor(colour) : undefined);
}

export function linesOf(...lines: (string | false | undefined)[]): string {
  return lines.filter(Boolean).join('\n');
}
