import path from 'node:path';
import * as vscode from 'vscode';
import { coloured } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { type LogTerminals, STOP_DELAY_MS } from './log-terminals';
import { foldersFor, withLeadingPath } from './printed-paths';
import { ProblemFeed, SWAGE_WORDS, TSC_WORDS } from './problem-feed';
import { RunTerminal } from './run-terminal';
import { Unfinished } from './unfinished';

/** VS Code drops the problems whose files it has not looked up 100 ms after a task's exit. */
const MATCHING_MS = 1500;

interface Definition extends vscode.TaskDefinition {
  task: string;
  /** Relative to the workspace folder. Default: the folder's first project. */
  file?: string;
  environment?: string;
  args?: string[];
  force?: boolean;
  watch?: boolean;
}

/** The `swage` type of tasks.json. */
export class TaskProvider implements vscode.TaskProvider, vscode.Disposable {
  readonly #unfinished: Unfinished<string>;
  /** Runs from before a reload, by the identity of the task that is to show them. */
  readonly #toAdopt = new Map<string, RunRecord>();

  constructor(
    readonly projects: Projects,
    readonly terminals: LogTerminals,
  ) {
    this.#unfinished = new Unfinished(projects, 'tasks of unfinished runs', (...found) => {
      this.#reopen(...found).catch((error) => projects.host.log.error(error));
    });
  }

  async provideTasks(): Promise<vscode.Task[]> {
    await this.projects.ready;
    await Promise.allSettled(this.projects.all.filter(({ listing }) => !listing).map((project) => project.refresh()));
    return this.projects.all.flatMap((project) => {
      const folder = vscode.workspace.getWorkspaceFolder(project.uri);
      if (!folder) return [];
      const isFirst = this.#projectsIn(folder)[0] === project;
      const file = isFirst ? undefined : path.relative(folder.uri.fsPath, project.uriOf(project.file).fsPath);
      return (project.listing?.tasks ?? []).map(({ name, description, continuous }) => {
        const task = this.#taskOf(
          { type: 'swage', task: name, ...(file && { file }) },
          folder,
          file ? `${name} - ${path.dirname(file)}` : name,
        );
        task.detail = description;
        task.isBackground = continuous;
        task.group = { build: vscode.TaskGroup.Build, test: vscode.TaskGroup.Test }[name.replace(/.*:/, '')];
        return task;
      });
    });
  }

  resolveTask({ definition, scope, name }: vscode.Task): vscode.Task | undefined {
    const folder = typeof scope === 'object' ? scope : vscode.workspace.workspaceFolders?.[0];
    return folder && this.#taskOf(definition as Definition, folder, name);
  }

  dispose(): void {
    this.#unfinished.dispose();
  }

  #taskOf(definition: Definition, folder: vscode.WorkspaceFolder, name: string): vscode.Task {
    const identity = identityOf(definition, folder);
    const execution = new vscode.CustomExecution((resolved) =>
      this.#terminalFor(resolved as Definition, { folder, identity }),
    );
    const task = new vscode.Task(definition, folder, name, 'swage', execution, ['$swage']);
    task.isBackground = definition.watch ?? false;
    return task;
  }

  /** As a task again, so that its problem matchers go on reading it. */
  async #reopen(project: Project, run: RunRecord, identity: string): Promise<void> {
    const isLive = run.watch || !hasEnded(run.phase);
    const tasks = isLive && vscode.workspace.isTrusted ? await vscode.tasks.fetchTasks({ type: 'swage' }) : [];
    const task = tasks.find(
      ({ definition, scope }) => typeof scope === 'object' && identityOf(definition as Definition, scope) === identity,
    );
    if (!task) return this.terminals.showRun(project, run, { isOwn: true });
    this.#toAdopt.set(identity, run);
    await vscode.tasks.executeTask(task);
  }

  async #terminalFor(
    { task, file, environment, args, force, watch }: Definition,
    { folder, identity }: { folder: vscode.WorkspaceFolder; identity: string },
  ): Promise<vscode.Pseudoterminal> {
    await this.projects.wake();
    const project = file ? this.projects.at(vscode.Uri.joinPath(folder.uri, file)) : this.#projectsIn(folder)[0];
    if (!project) throw new Error(`${folder.name} has no build file.`);
    const start = async () =>
      project.start({ names: [task], environment, args, force, watch, terminal: await pty.size(), hasInput: true });
    const shownAs = (found: string) => path.relative(folder.uri.fsPath, project.uriOf(found).fsPath);
    const show = async () => {
      const run = this.#toAdopt.get(identity) ?? (await start());
      this.#toAdopt.delete(identity);
      this.#unfinished.add(project, run, identity);
      // Its continuous tasks stay here, where the problem matchers read them.
      this.terminals.own(project, run, ['service']);
      const matchers = matchersOf(identity, folder);
      if (watch && matchers.includes('$tsc'))
        pty.say(coloured('yellow', '$tsc keeps errors that were fixed. With "watch", use $tsc-watch or $swage.'));
      const words = matchers.includes('$tsc-watch') ? TSC_WORDS : SWAGE_WORDS;
      const feed = watch ? new ProblemFeed(words, (text) => pty.say(text)) : undefined;
      let hasProblems = false;
      await pty.showRun(run, {
        isOwn: true,
        // After a reload, the newest round alone would lack the problems that earlier ones found.
        earlier: project.tracker.runs.filter((each) => run.watch && each.watch === run.watch && each.id < run.id),
        bare(line, name, printedIn) {
          if (!/[:(]/.test(line)) return line;
          hasProblems ||= /error|warning/i.test(line);
          return withLeadingPath(line, foldersFor(project, name, printedIn), shownAs);
        },
        feed,
        onEnd(record) {
          const code = (record ? record.phase === 'succeeded' && !record.remote?.fetchError : !feed?.hasFailure)
            ? 0
            : 1;
          setTimeout(() => pty.exit(code), hasProblems ? MATCHING_MS : 0);
        },
      });
    };
    const fail = (error: unknown) => {
      pty.say(messageOf(error));
      pty.exit(1);
    };
    // VS Code does not tell Terminate Task from a closed terminal, which a remote run outlasts.
    const endsWithTerminal = () => this.projects.all.includes(project) && !isRemoteId(pty.runId ?? '');
    const pty: RunTerminal = new RunTerminal(project, {
      onOpen: () => void show().catch(fail),
      onClose: () => void setTimeout(() => endsWithTerminal() && pty.cancel(), STOP_DELAY_MS),
    });
    return pty;
  }

  #projectsIn(folder: vscode.WorkspaceFolder): Project[] {
    return this.projects.all.filter(({ uri }) => vscode.workspace.getWorkspaceFolder(uri) === folder);
  }
}

function identityOf(
  { task, file, environment, args, force, watch }: Definition,
  { uri }: vscode.WorkspaceFolder,
): string {
  return JSON.stringify([uri.path, task, file, environment, args, force, watch]);
}

/** VS Code does not tell a provider which matchers tasks.json gives a task. */
function matchersOf(identity: string, folder: vscode.WorkspaceFolder): unknown[] {
  const entries = vscode.workspace.getConfiguration('tasks', folder).get<Definition[]>('tasks', []);
  const entry = entries.find((each) => each.type === 'swage' && identityOf(each, folder) === identity);
  return [entry?.problemMatcher ?? []].flat().map((matcher) => matcher.base ?? matcher);
}
