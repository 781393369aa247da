import * as vscode from 'vscode';
import { messageOf } from '../../schema/errors';
import type { SandboxChange } from '../../schema/sandboxes';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { sideTextOf } from '../views/sandbox-looks';

const SCHEME = 'swage-sandbox';
const SIDES = ['before', 'after'] as const;

type Source = [file: string, sandbox: string, change: SandboxChange, shownAt: number];

/** A sandbox's changes, for the diff editor. */
export class SandboxDiffs implements vscode.TextDocumentContentProvider, vscode.Disposable {
  readonly #registration = vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);

  constructor(readonly projects: Projects) {}

  async show(project: Project, name: string, changes: SandboxChange[]): Promise<void> {
    const files = changes.map((change) => {
      // VS Code keeps a document's text, so each look has addresses of its own.
      const query = JSON.stringify([project.file, name, change, Date.now()] satisfies Source);
      const sides = SIDES.map(
        (fragment) => change[fragment] && vscode.Uri.from({ scheme: SCHEME, path: `/${change.path}`, query, fragment }),
      );
      return [project.uriOf(change.path), ...sides];
    });
    await vscode.commands.executeCommand('vscode.changes', `Sandbox ${name}`, files);
  }

  /** Never rejects: VS Code would leave the file out, and in the end say that nothing has changed. */
  provideTextDocumentContent({ query, fragment }: vscode.Uri): Promise<string> {
    const side = fragment === 'before' ? 'before' : 'after';
    return this.#read(query, side).catch((error) => `[${side}: not read] ${messageOf(error)}\n`);
  }

  dispose(): void {
    this.#registration.dispose();
  }

  async #read(query: string, side: 'before' | 'after'): Promise<string> {
    const [file, name, change] = JSON.parse(query) as Source;
    const project = this.projects.all.find((each) => each.file === file);
    // A tab that a reload has brought back must not contact a cluster.
    if (!project?.wasAsked) throw new Error(`Show the changes of ${name} again.`);
    return sideTextOf(
      change,
      side,
      await project.call('sandbox.sides', { caller: project.caller(), name, path: change.path }),
    );
  }
}
