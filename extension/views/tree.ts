import * as vscode from 'vscode';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';

const REDRAW_DELAY_MS = 100;

/** What a command acts on. Lenses and key bindings pass the same fields. */
export interface CommandArgs {
  /** The root build file. */
  file?: string;
  task?: string;
  service?: string;
  run?: string;
  watch?: string;
  pod?: string;
  sandbox?: string;
  log?: string;
  port?: number;
  environment?: string;
  /** Where to reveal a file. */
  viewColumn?: vscode.ViewColumn;
  /** A row was clicked during its refresh, when VS Code passes `undefined` in its place. */
  isUnknownRow?: boolean;
}

export interface TreeNode extends CommandArgs {
  item: vscode.TreeItem;
  children?: () => TreeNode[];
}

/** A view that is derived from the projects' state. With several projects, each gets a branch. */
export abstract class Tree implements vscode.TreeDataProvider<TreeNode>, vscode.Disposable {
  readonly #changed = new vscode.EventEmitter<TreeNode[] | undefined>();
  readonly onDidChangeTreeData = this.#changed.event;
  protected readonly view: vscode.TreeView<TreeNode>;
  protected readonly disposables: vscode.Disposable[];
  readonly #redraw = new Refresher(REDRAW_DELAY_MS, () => this.#reconcile());
  /** The children that VS Code has asked for, by parent. */
  readonly #shown = new Map<TreeNode | undefined, TreeNode[]>();

  constructor(
    id: string,
    readonly projects: Projects,
  ) {
    this.view = vscode.window.createTreeView(id, { treeDataProvider: this });
    this.disposables = [
      this.view,
      this.#changed,
      projects.onEvent(() => this.redraw()),
      this.view.onDidChangeVisibility(({ visible }) => visible && projects.wake()),
    ];
    if (this.view.visible) void projects.wake();
  }

  protected abstract nodesOf(project: Project): TreeNode[];

  redraw(): void {
    this.#redraw.request();
  }

  getTreeItem({ item }: TreeNode): vscode.TreeItem {
    return item;
  }

  getChildren(node?: TreeNode): TreeNode[] {
    this.#forget(node);
    const children = this.#childrenOf(node);
    this.#shown.set(node, children);
    return children;
  }

  /** Refreshes only the rows that changed, because a click on a row that is being refreshed loses its argument. */
  #reconcile(): void {
    const changed = this.#changesBelow(undefined);
    // VS Code will fetch these in their newest state, so later changes need no second event.
    for (const node of changed ?? [undefined]) this.#forget(node);
    if (!changed || changed.length) this.#changed.fire(changed);
  }

  /** The changed rows below `parent`, or undefined if children were added, removed or reordered. */
  #changesBelow(parent: TreeNode | undefined): TreeNode[] | undefined {
    const shown = this.#shown.get(parent);
    if (!shown) return [];
    const fresh = this.#childrenOf(parent);
    const idsOf = (nodes: TreeNode[]) => nodes.map(({ item }) => item.id ?? item.label).join('\0');
    if (idsOf(shown) !== idsOf(fresh)) return undefined;
    return shown.flatMap((node, index) => {
      const before = JSON.stringify(node.item);
      Object.assign(node, fresh[index]);
      return (before === JSON.stringify(node.item) && this.#changesBelow(node)) || [node];
    });
  }

  #forget(node: TreeNode | undefined): void {
    for (const child of this.#shown.get(node) ?? []) this.#forget(child);
    this.#shown.delete(node);
  }

  #childrenOf(node: TreeNode | undefined): TreeNode[] {
    if (node) return node.children?.() ?? [];
    const [only, ...others] = this.projects.all;
    if (only && !others.length) return this.nodesOf(only);
    return this.projects.all.map((project) => ({
      file: project.file,
      item: {
        ...branch(project.file, project.label, 'root-folder', true),
        tooltip: project.file,
        contextValue: 'project',
      },
      children: () => this.nodesOf(project),
    }));
  }

  dispose(): void {
    this.#redraw.dispose();
    for (const disposable of this.disposables) disposable.dispose();
  }
}

export function branch(id: string, label: string, icon: string, isOpen: boolean): vscode.TreeItem {
  const { Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
  return { id, label, iconPath: new vscode.ThemeIcon(icon), collapsibleState: isOpen ? Expanded : Collapsed };
}

/** A row that says why something is missing. */
export function remark(label: string, icon: string, command?: vscode.Command): TreeNode {
  return { item: { label, tooltip: label, iconPath: new vscode.ThemeIcon(icon), command } };
}
