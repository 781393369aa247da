import * as vscode from 'vscode';
import { describeChange } from '../../daemon/client/text/changes';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import { differs, type ReleaseDiff } from '../../schema/reports';
import type { Project } from '../project';

const SCHEME = 'swage-diff';

/** What `up` would change in each release, for the tree's mark and for the diff editor. */
export class ReleaseDiffs implements vscode.TextDocumentContentProvider, vscode.Disposable {
  /** By project file and service. A string is the reason why there is no diff. */
  readonly #diffs = new Map<string, ReleaseDiff | string>();
  readonly #changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.#changed.event;
  readonly #registration = vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);

  get(project: Project, service: string): ReleaseDiff | string | undefined {
    return this.#diffs.get(idOf(project, service));
  }

  /** May run `helm` and a kubeconfig plug-in, so call it only once `project.wasAsked`. */
  async update(project: Project, service: string): Promise<ReleaseDiff | string> {
    const result = await project
      .call('services.diff', { caller: project.caller(), names: [service] })
      .then(({ services }) => services[0] ?? 'it is no release', messageOf);
    this.#diffs.set(idOf(project, service), result);
    for (const uri of urisOf(project, service)) this.#changed.fire(uri);
    return result;
  }

  async show(project: Project, service: string): Promise<void> {
    const result = await this.update(project, service);
    if (typeof result === 'string') throw new Error(result);
    if (differs(result))
      await vscode.commands.executeCommand('vscode.diff', ...urisOf(project, service), `${service}: cluster ↔ files`);
    else void vscode.window.showInformationMessage(asText(`${service} is in the cluster as its files describe it.`));
  }

  provideTextDocumentContent({ query, fragment }: vscode.Uri): string {
    const diff = this.#diffs.get(query);
    if (typeof diff !== 'object') return '';
    const side = fragment === 'before' ? 'before' : 'after';
    return diff.changes.map((change) => `# ${change.object} ${describeChange(change)}\n${change[side]}`).join('---\n');
  }

  dispose(): void {
    this.#registration.dispose();
    this.#changed.dispose();
  }
}

/** A word for the tree, if a deployed release differs from its files. */
export function markOf(diff: ReleaseDiff | string | undefined): string | undefined {
  if (typeof diff !== 'object' || !diff.deployed || !differs(diff)) return undefined;
  return diff.changes.some(({ drifted }) => drifted) ? 'drifted' : 'out of date';
}

function idOf({ file }: Project, service: string): string {
  return JSON.stringify([file, service]);
}

function urisOf(project: Project, service: string): vscode.Uri[] {
  const parts = { scheme: SCHEME, path: `/${service}.yaml`, query: idOf(project, service) };
  return ['before', 'after'].map((fragment) => vscode.Uri.from({ ...parts, fragment }));
}
