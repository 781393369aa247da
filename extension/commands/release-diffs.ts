import * as vscode from 'vscode';
import { describeChange } from '../../daemon/client/text/changes';
import { asText } from '../../schema/editor-text';
import { differs, type ReleaseDiff } from '../../schema/reports';
import type { Project } from '../project';

const SCHEME = 'swage-diff';

/** What `up` would change in a release, for the diff editor. */
export class ReleaseDiffs implements vscode.TextDocumentContentProvider, vscode.Disposable {
  /** By project file and service. */
  readonly #diffs = new Map<string, ReleaseDiff>();
  readonly #changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.#changed.event;
  readonly #registration = vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);

  async show(project: Project, service: string): Promise<void> {
    const [diff] = (await project.call('services.diff', { caller: project.caller(), names: [service] })).services;
    if (!diff) return;
    this.#diffs.set(idOf(project, service), diff);
    for (const uri of urisOf(project, service)) this.#changed.fire(uri);
    if (differs(diff))
      await vscode.commands.executeCommand('vscode.diff', ...urisOf(project, service), `${service}: cluster ↔ files`);
    else void vscode.window.showInformationMessage(asText(`${service} is in the cluster as its files describe it.`));
  }

  provideTextDocumentContent({ query, fragment }: vscode.Uri): string {
    const diff = this.#diffs.get(query);
    if (!diff) return '';
    const side = fragment === 'before' ? 'before' : 'after';
    return diff.changes.map((change) => `# ${change.object} ${describeChange(change)}\n${change[side]}`).join('---\n');
  }

  dispose(): void {
    this.#registration.dispose();
    this.#changed.dispose();
  }
}

function idOf({ file }: Project, service: string): string {
  return JSON.stringify([file, service]);
}

function urisOf(project: Project, service: string): vscode.Uri[] {
  const parts = { scheme: SCHEME, path: `/${service}.yaml`, query: idOf(project, service) };
  return ['before', 'after'].map((fragment) => vscode.Uri.from({ ...parts, fragment }));
}
