import * as vscode from 'vscode';
import type { Phase } from '../schema/reports';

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

/** Where VS Code would turn `$(name)` into an icon, or `[text](command:…)` into a link, users' text stays text. */
export function asText(text: string): string {
  return text.replaceAll('$(', '$\u200b(').replaceAll('](', ']\u200b(');
}
