import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import type { TestCase } from '../../schema/tests';
import type { Project } from '../project';

/** The rows of the Testing view: each task that has `reports`, with the suites and tests that it last reported. */
export class TestTree {
  readonly #owners = new WeakMap<vscode.TestItem, { project: Project; task: string }>();

  constructor(readonly controller: vscode.TestController) {}

  get roots(): vscode.TestItem[] {
    return [...this.controller.items].map(([, item]) => item);
  }

  rootOf(project: Project, task: string): vscode.TestItem | undefined {
    return this.controller.items.get(JSON.stringify([project.file, task]));
  }

  ownerOf(item: vscode.TestItem): { project: Project; task: string } | undefined {
    return item.parent ? this.ownerOf(item.parent) : this.#owners.get(item);
  }

  showTasks(projects: Project[]): void {
    const roots = projects.flatMap((project) =>
      (project.listing?.tasks ?? [])
        .filter(({ hasReports }) => hasReports)
        .map(({ name, location }) => {
          const root =
            this.rootOf(project, name) ??
            this.controller.createTestItem(
              JSON.stringify([project.file, name]),
              asText(name),
              project.uriOf(location.file),
            );
          root.description = projects.length > 1 ? project.label : undefined;
          this.#owners.set(root, { project, task: name });
          return root;
        }),
    );
    this.controller.items.replace(roots);
  }

  /** Makes a task's rows those of these tests, and gives each test's row. */
  showTests(project: Project, parent: vscode.TestItem, tests: TestCase[], depth = 0): [TestCase, vscode.TestItem][] {
    // VS Code knows a row by its id, and keeps it selected and unfolded. Tests may share a name.
    const members = new Map<string, TestCase[]>();
    const repeats = new Map<string, number>();
    for (const test of tests) {
      const suite = test.suites[depth];
      if (suite === undefined) repeats.set(test.name, (repeats.get(test.name) ?? 0) + 1);
      const id = JSON.stringify(suite ?? [test.name, repeats.get(test.name)]);
      if (!members.get(id)?.push(test)) members.set(id, [test]);
    }
    const rows = [...members].map(([id, inside], index) => {
      const [first] = inside as [TestCase];
      const suite = first.suites[depth];
      const file = fileOf(first);
      const uri = file && inside.every((test) => fileOf(test) === file) ? project.uriOf(file) : undefined;
      const known = parent.children.get(id);
      const item =
        known && known.uri?.path === uri?.path
          ? known
          : this.controller.createTestItem(id, asText(suite ?? first.name), uri);
      item.sortText = String(index).padStart(6, '0');
      if (suite === undefined && first.line) item.range = new vscode.Range(first.line - 1, 0, first.line - 1, 0);
      return { item, inside, first, isSuite: suite !== undefined };
    });
    parent.children.replace(rows.map(({ item }) => item));
    return rows.flatMap(({ item, inside, first, isSuite }) =>
      isSuite ? this.showTests(project, item, inside, depth + 1) : [[first, item]],
    );
  }
}

function fileOf({ file, failures }: TestCase): string | undefined {
  return file ?? failures?.[0]?.location?.file;
}
