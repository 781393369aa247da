import path from 'node:path';
import * as vscode from 'vscode';
import { isLater } from '../../daemon/client/tracker';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import { groupBy } from '../../schema/groups';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { ShownRun } from './shown-run';
import { TestTree } from './test-tree';

/** VS Code's Testing view. It shows every run of a task that has `reports`, but of remote runs only this window's. */
export class Testing implements vscode.Disposable {
  readonly #listeners: vscode.Disposable[];
  /** Made when a project first has reports, since the view appears with it. */
  #tree: TestTree | undefined;
  /** By run id, until the run has ended. */
  readonly #shown = new Map<string, ShownRun>();
  /** Of each task's row: the newest run that it has shown, and whether that is marked as outdated. */
  readonly #latest = new WeakMap<vscode.TestItem, { run: string; isOutdated?: boolean }>();
  /** Updates wait for a start from this view, whose run would otherwise be taken for another client's. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(readonly projects: Projects) {
    const onProjects = projects.onEvent((event) => {
      if (event.what === 'projects' || event.what === 'listing') this.#showTasks();
      const { project } = event;
      if (!project || !this.#tree) return;
      const run = event.what === 'runs' ? event.run : undefined;
      if (run?.remote && !project.remote.isOwn(run.id)) return;
      this.#inTurn<unknown>(() => (run ? this.#show(project, run) : this.#followStatus(project)));
    });
    this.#listeners = [onProjects, vscode.workspace.onDidSaveTextDocument(({ uri }) => this.#outdateRemote(uri))];
  }

  dispose(): void {
    for (const listener of this.#listeners) listener.dispose();
    this.#tree?.controller.dispose();
  }

  #inTurn<T>(step: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(step);
    this.#queue = done.catch((error) => this.projects.host.log.error(error));
    return done;
  }

  #showTasks(): void {
    const { all } = this.projects;
    if (!this.#tree && all.some(({ listing }) => listing?.tasks.some(({ hasReports }) => hasReports))) {
      const controller = vscode.tests.createTestController('swage', 'Swage');
      const { Run } = vscode.TestRunProfileKind;
      controller.createRunProfile('Run Task', Run, (request, token) => this.#run(request, token, false), true);
      controller.createRunProfile('Run Without Cache', Run, (request, token) => this.#run(request, token, true));
      this.#tree = new TestTree(controller);
    }
    this.#tree?.showTasks(all);
  }

  /** A report is all or nothing, so any test stands for its task. */
  async #run(request: vscode.TestRunRequest, token: vscode.CancellationToken, force: boolean): Promise<void> {
    const items = (request.include ?? this.#tree?.roots ?? []).filter((item) => !request.exclude?.includes(item));
    const owners = items.flatMap((item) => this.#tree?.ownerOf(item) ?? []);
    const runs = [...groupBy(owners, ({ project }) => [project])].map(async ([project, tasks]) => {
      const names = [...new Set(tasks.map(({ task }) => task))];
      const shown = await this.#inTurn(async () => {
        const run = await project.start({ names, force, keepGoing: true });
        token.onCancellationRequested(() => this.#cancel(project, run.id));
        return this.#show(project, project.tracker.run(run.id) ?? run, request);
      });
      await shown?.ended;
    });
    await Promise.all(runs).catch((error) => void vscode.window.showErrorMessage(asText(messageOf(error))));
  }

  /** With `only`, the run's other tasks are left out. */
  async #show(project: Project, run: RunRecord, request?: vscode.TestRunRequest, only?: string[]) {
    const tree = this.#tree;
    let shown = this.#shown.get(run.id);
    if (tree && !shown) {
      const roots = new Map<string, vscode.TestItem>();
      for (const { name } of run.tasks) {
        const root = (only?.includes(name) ?? true) && tree.rootOf(project, name);
        if (!root || !isLater(run.id, this.#latest.get(root)?.run)) continue;
        roots.set(name, root);
        this.#latest.set(root, { run: run.id });
      }
      if (!roots.size) return undefined;
      const connection = await project.connection();
      // The daemon keeps the results, so VS Code need not.
      const testRun = tree.controller.createTestRun(
        request ?? new vscode.TestRunRequest([...roots.values()]),
        asText(run.title),
        false,
      );
      testRun.token.onCancellationRequested(() => this.#cancel(project, run.id, [...roots.keys()]));
      shown = new ShownRun({ project, connection, tree }, testRun, roots);
      this.#shown.set(run.id, shown);
      void shown.ended.then(() => {
        this.#shown.delete(run.id);
        return this.#inTurn(() => this.#followStatus(project)).catch(() => {});
      });
    }
    shown?.update(run);
    return shown;
  }

  /** Shows what ran before this window opened, and greys the results of a task whose inputs have changed since. */
  async #followStatus(project: Project): Promise<void> {
    const unseen: { task: string; run: string }[] = [];
    for (const root of this.#tree?.roots ?? []) {
      const { task = '', project: owner } = this.#tree?.ownerOf(root) ?? {};
      const status = owner === project ? project.tracker.tasks.get(task) : undefined;
      const latest = this.#latest.get(root);
      if (!latest && status?.last) unseen.push({ task, run: status.last.run });
      if (!latest || latest.isOutdated || this.#shown.has(latest.run)) continue;
      latest.isOutdated = status?.state === 'stale' && status.last?.run === latest.run;
      if (latest.isOutdated) this.#tree?.controller.invalidateTestResults(root);
    }
    for (const [id, tasks] of groupBy(unseen, ({ run }) => [run])) {
      // The history may have dropped it.
      const run = await project.call('run.get', { id }).catch(() => undefined);
      const names = tasks.map(({ task }) => task);
      if (run) await this.#show(project, run, undefined, names);
      for (const root of names.flatMap((name) => this.#tree?.rootOf(project, name) ?? []))
        if (!this.#latest.has(root)) this.#latest.set(root, { run: id });
    }
  }

  /** No status says whether a remote result still holds here, so any save in its project casts doubt on it. */
  #outdateRemote({ fsPath }: vscode.Uri): void {
    for (const root of this.#tree?.roots ?? []) {
      const folder = this.#tree?.ownerOf(root)?.project.uri.fsPath;
      if (isRemoteId(this.#latest.get(root)?.run ?? '') && fsPath.startsWith(`${folder}${path.sep}`))
        this.#tree?.controller.invalidateTestResults(root);
    }
  }

  /** With `tasks`, those alone, since the run may be a watch or another client's. A remote run ends as a whole. */
  #cancel(project: Project, id: string, tasks?: string[]): void {
    if (hasEnded(project.tracker.run(id)?.phase ?? 'running')) return;
    const parts = isRemoteId(id) ? undefined : tasks;
    for (const request of parts?.map((task) => ({ id, task, alone: true })) ?? [{ id }])
      project.call('run.cancel', request).catch((error) => this.projects.host.log.error(error));
  }
}
