import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import type { Connection } from '../../daemon/client/connection';
import { MOST_REPLAYED_BYTES, RunPrinter } from '../../daemon/client/text/run-printer';
import { coloured } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../schema/reports';
import { describeCounts, type TestCase } from '../../schema/tests';
import type { Project } from '../project';
import { BYTES_PER_MS, MOST_BEHIND } from '../terminals/run-terminal';
import type { TestTree } from './test-tree';

/** One of the daemon's runs as a run of the Testing view. It ends when the tasks with reports have. */
export class ShownRun {
  readonly ended: Promise<void>;
  readonly #printer: RunPrinter;
  readonly #reported = new Map<string, Promise<void>>();

  constructor(
    readonly uses: { project: Project; connection: Connection; tree: TestTree },
    readonly testRun: vscode.TestRun,
    /** The rows of its tasks with reports, by name. */
    readonly roots: Map<string, vscode.TestItem>,
  ) {
    let onPrinted!: () => void;
    const printed = new Promise<void>((resolve) => {
      onPrinted = resolve;
    });
    const write = (text: string) => testRun.appendOutput(text.replace(/\r?\n/g, '\r\n'));
    this.#printer = new RunPrinter(uses.connection, {
      output: (lines) => sleep(lines.length / BYTES_PER_MS, write(lines.toString())),
      say: (text) => write(`${text}\n`),
      onEnd: onPrinted,
      style: coloured,
      prefixStyle: coloured,
      tellsActivity: true,
      mostReplayedBytes: MOST_REPLAYED_BYTES.all,
      mostBehind: MOST_BEHIND,
    });
    for (const root of roots.values()) testRun.enqueued(root);
    this.ended = Promise.race([printed, uses.connection.closed])
      .then(() => Promise.all(this.#reported.values()))
      .then(() => testRun.end());
  }

  update(run: RunRecord): void {
    if (this.#reported.size === this.roots.size) return;
    for (const task of run.tasks) {
      const root = this.roots.get(task.name);
      if (!root || this.#reported.has(task.name)) continue;
      if (task.phase === 'running') this.testRun.started(root);
      if (!hasEnded(task.phase)) continue;
      const failToReport = (error: unknown) => this.testRun.errored(root, new vscode.TestMessage(messageOf(error)));
      this.#reported.set(task.name, this.#report(run, task, root).catch(failToReport));
    }
    // The rest of the run may be a server that never ends.
    const tasks = run.tasks.filter(({ name, phase }) => this.roots.has(name) || isFailure(phase));
    const isOver = this.#reported.size === this.roots.size;
    const phase = !isOver ? 'running' : tasks.some((task) => isFailure(task.phase)) ? 'failed' : 'succeeded';
    this.#printer.update({ ...run, tasks, phase, durationMs: run.durationMs || Date.now() - run.startedAt });
  }

  async #report(run: RunRecord, task: TaskRecord, root: vscode.TestItem): Promise<void> {
    const { project, connection, tree } = this.uses;
    const results = task.tests && (await connection.call('tests.get', { id: task.tests.id }));
    if (results) {
      root.error = results.warnings.join('\n') || undefined;
      for (const [test, item] of tree.showTests(project, root, results.tests)) this.#mark(test, item);
    } else {
      // Without news of them, the rows of an earlier run must not pass for this one's.
      tree.controller.invalidateTestResults(root);
    }
    // VS Code counts a row with a state of its own as a test, so the task's has one only for what no test explains.
    if (task.tests?.failed || !(isFailure(task.phase) || task.blockedBy)) return;
    const cause = [task, ...run.tasks].find(({ phase }) => isFailure(phase)) ?? task;
    const counts = task.tests ? `\nTests: ${describeCounts(task.tests)}` : '';
    this.testRun.errored(root, new vscode.TestMessage(`${cause.name}: ${cause.error ?? cause.phase}${counts}`));
  }

  #mark({ outcome, durationMs, failures = [] }: TestCase, item: vscode.TestItem): void {
    const messages = failures.map(({ message: text, location }) => {
      const message = new vscode.TestMessage(text);
      if (location) {
        const position = new vscode.Position(location.line - 1, location.column - 1);
        message.location = new vscode.Location(this.uses.project.uriOf(location.file), position);
      }
      return message;
    });
    if (outcome === 'passed') this.testRun.passed(item, durationMs);
    else if (outcome === 'skipped') this.testRun.skipped(item);
    else this.testRun[outcome](item, messages, durationMs);
  }
}
