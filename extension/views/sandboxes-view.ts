import * as vscode from 'vscode';
import type { SandboxInfo } from '../../schema/sandboxes';
import { SandboxDiffs } from '../commands/sandbox-diffs';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Watches } from '../watches';
import { linesOf, toneIcon } from './icons';
import { sandboxLookOf } from './sandbox-looks';
import { remark, Tree, type TreeNode } from './tree';

/** The lasting sandboxes of all environments, as last observed. */
export class SandboxesView extends Tree {
  readonly diffs = new SandboxDiffs(this.projects);

  constructor(projects: Projects) {
    super('swage.sandboxes', projects);
    const watches = new Watches(projects, (project) => {
      if (!this.view.visible) return undefined;
      return { about: project.wasAsked, ask: () => project.call('sandbox.watch', { caller: project.watchingCaller }) };
    });
    this.disposables.push(
      this.diffs,
      watches,
      this.view.onDidChangeVisibility(() => watches.ensureAll()),
    );
  }

  protected nodesOf({ file, tracker: { sandboxes }, trouble, wasAsked }: Project): TreeNode[] {
    if (!vscode.workspace.isTrusted) return [remark('Trust this workspace to see its sandboxes', 'shield')];
    if (trouble) return [remark(trouble, 'warning')];
    if (!sandboxes) return [remark('Looking…', 'loading~spin')];
    const create = { command: 'swage.createSandbox', title: 'Create', arguments: [{ file }] };
    if (!sandboxes.length) return [remark('No sandboxes. Create one from a task', 'add', create)];
    const connect = { command: 'swage.refresh', title: 'Connect', arguments: [{ file }] };
    const awaitsConnect = !wasAsked && sandboxes.some(({ state }) => state === 'unknown');
    return [
      ...sandboxes.map((sandbox) => sandboxNode(file, sandbox)),
      ...(awaitsConnect ? [remark('Connect to the cluster', 'plug', connect)] : []),
    ];
  }
}

function sandboxNode(file: string, sandbox: SandboxInfo): TreeNode {
  const { name, state } = sandbox;
  const { text, tone, details } = sandboxLookOf(sandbox);
  const item = {
    id: `${file} sandbox ${name}`,
    label: name,
    description: text,
    tooltip: linesOf(`${name}: ${state}`, ...details),
    iconPath: toneIcon(tone),
    contextValue: `sandbox ${state}`,
  };
  return { file, sandbox: name, item };
}
