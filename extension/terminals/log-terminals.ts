import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import type { Params } from '../../schema/protocol';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import type { TerminalSize } from '../../schema/terminal';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { oneLine, userOf } from '../views/run-looks';
import { endOfHostService, endOfLog, endOfStream } from './endings';
import { type LongRunning, longRunningIn } from './long-running';
import { RunTerminal } from './run-terminal';
import { ShellTerminal } from './shell-terminal';
import { Unfinished } from './unfinished';

/** A reload closes every terminal too, but exits before a timer of this length. */
export const STOP_DELAY_MS = 1000;

interface Shown {
  project: Project;
  /** Terminals of one topic may take each other's place. */
  topic: string;
  terminal: vscode.Terminal;
  pty: RunTerminal;
  /** Closes the daemon's log stream behind this terminal. */
  release?(): void;
}

/** The terminals of runs, logs and shells. Those of unfinished runs are reopened after a reload. */
export class LogTerminals implements vscode.Disposable {
  readonly #shown = new Set<Shown>();
  readonly #unfinished: Unfinished<boolean>;
  /** By the id of a run or a watch of this window's: which of its long-running things get terminals. */
  readonly #owned = new Map<string, LongRunning['kind'][]>();
  /** Their logs. A terminal that the user has closed stays closed until there is a new one. */
  readonly #joined = new Set<string>();
  readonly #listener: vscode.Disposable;

  constructor(readonly projects: Projects) {
    this.#unfinished = new Unfinished(projects, 'terminals of unfinished runs', (project, run, isOwn) =>
      this.showRun(project, run, { isOwn }),
    );
    this.#listener = projects.onEvent((event) => {
      if (event.what === 'runs' && event.run) this.#joinLongRunning(event.project, longRunningIn(event.run), event.run);
    });
  }

  /** The project and task that a terminal of ours shows. */
  ptyOf(terminal: vscode.Terminal): RunTerminal | undefined {
    return [...this.#shown].find((shown) => shown.terminal === terminal)?.pty;
  }

  /** Opens the terminal before the run starts, so that its first command finds the right size. */
  async start(
    project: Project,
    expected: { title: string; watch?: boolean },
    start: (size: TerminalSize) => Promise<RunRecord>,
  ): Promise<RunRecord> {
    const name = nameOf(expected);
    const alike = this.#about(project, `run ${name}`);
    const { pty, terminal } =
      alike.find(({ pty }) => expected.watch || !pty.isLive) ?? this.#open(project, `run ${name}`, name);
    terminal.show(true);
    try {
      const run = await start(await pty.size());
      this.showRun(project, run, { isOwn: true });
      return run;
    } finally {
      if (!pty.isUsed) terminal.dispose();
    }
  }

  /** It takes the terminal of an earlier run of the same tasks, unless that is still at work. */
  showRun(project: Project, run: RunRecord, { isOwn = false } = {}): void {
    const name = nameOf(run) + whose(project, run.id);
    const topic = `run ${name}`;
    const alike = this.#about(project, topic);
    const showing = alike.find(
      // One that has lost its daemon shows no more of a remote run.
      ({ pty }) =>
        (pty.runId === run.id && (pty.isLive || !run.remote)) || (pty.isLive && run.watch && pty.watch === run.watch),
    );
    const { pty, terminal } = showing ?? alike.find(({ pty }) => !pty.isLive) ?? this.#open(project, topic, name);
    terminal.show(true);
    this.#unfinished.add(project, run, isOwn || this.#owned.has(run.watch ?? run.id));
    if (!showing) pty.showRun(run, { isOwn }).catch((error) => pty.say(messageOf(error)));
    if (isOwn) this.own(project, run, ['task', 'service']);
  }

  /** From now on, the long-running things of this run, or of its watch, get terminals of their own. */
  own(project: Project, run: RunRecord, kinds: LongRunning['kind'][]): void {
    this.#owned.set(run.watch ?? run.id, kinds);
    const rounds = project.tracker.runs.filter(({ id, watch }) => id === run.id || (watch && watch === run.watch));
    const things = (rounds.length ? rounds.toReversed() : [run]).flatMap(longRunningIn);
    this.#joinLongRunning(project, [...new Map(things.map((each) => [topicOf(each), each])).values()], run);
    for (const { log, kind } of things) if (kinds.includes(kind)) this.#joined.add(log);
  }

  /** The log of a task or a service in a run. */
  showLog(project: Project, { name, log, runId }: { name: string; log: string; runId?: string }): void {
    const task = project.tracker.run(runId ?? '')?.tasks.find((each) => each.log === log);
    if (task?.input && !hasEnded(task.phase) && !isRemoteId(runId ?? '')) {
      this.#attach(project, { ...task, log, runId, kind: 'task' });
      return;
    }
    const label = name + whose(project, runId);
    const { pty } = this.#reveal(project, `log ${label}`, `${label} log`);
    void pty.showLog({ log, runId, name, terminal: task?.terminal, ending: () => endOfLog(project, log, runId) });
  }

  /** Follows the log that the engine keeps. `label` names the terminal, if `request.name` is no good for that. */
  async showContainerLog(project: Project, request: Params<'stream.log'>, label = request.name): Promise<void> {
    const connection = await project.connection();
    const { name } = request;
    const mayBeOnHost = project.listing?.services.some((each) => each.name === name && !each.image && !each.deploys);
    const onHost = mayBeOnHost && (await connection.call('terminal.find', { name }).catch(() => undefined));
    if (onHost) return this.#attach(project, { ...onHost, name, kind: 'service' });
    const { id, log } = await connection.call('stream.log', { ...request, follow: true });
    const topic = JSON.stringify([request.caller.environment, request.name, request.container]);
    const shown = this.#reveal(project, topic, `${withContainer(label, request)} log`);
    shown.release?.();
    shown.release = () => void connection.call('stream.close', { id }).catch(() => {});
    void shown.pty.showLog({ log, name: label, ending: () => endOfStream(connection, id) });
  }

  openShell(project: Project, request: Params<'stream.shell'>, label = request.name): void {
    const pty = new ShellTerminal(project, (connection, terminal) =>
      connection.call('stream.shell', { ...request, terminal }),
    );
    this.#create(project, `${withContainer(label, request)} shell`, pty, 'vm').show();
  }

  openSandbox(project: Project, name: string): void {
    const caller = project.caller();
    const pty = new ShellTerminal(project, (connection, terminal) =>
      connection.call('sandbox.shell', { caller, name, terminal }),
    );
    this.#create(project, `${name} sandbox`, pty, 'package').show();
  }

  dispose(): void {
    this.#unfinished.dispose();
    this.#listener.dispose();
  }

  /** A terminal that is open follows its task or service through restarts, whoever asks for them. */
  #joinLongRunning(project: Project, things: LongRunning[], { id, watch }: RunRecord): void {
    const kinds = this.#owned.get(watch ?? id) ?? [];
    for (const thing of things.filter(({ log }) => !this.#joined.has(log))) {
      const [open] = this.#about(project, topicOf(thing));
      const isOwn = kinds.includes(thing.kind);
      if (!isOwn && !open) continue;
      const terminal = this.#join(project, thing);
      // A restart in a later round must not take the panel from what the user is reading.
      if (isOwn && thing.isWanted && !(open && watch)) terminal.show(true);
    }
  }

  #attach(project: Project, thing: LongRunning): void {
    const showing = [...this.#shown].find(({ pty }) => pty.reader?.log === thing.log);
    (showing?.terminal ?? this.#join(project, thing)).show();
  }

  #join(project: Project, thing: LongRunning): vscode.Terminal {
    const { kind, name, log, runId } = thing;
    const { pty, terminal } = this.#about(project, topicOf(thing))[0] ?? this.#open(project, topicOf(thing), name);
    this.#joined.add(log);
    const command = kind === 'task' ? 'swage.stop' : 'swage.stopService';
    void pty.showLog({
      ...thing,
      stop: async () => vscode.commands.executeCommand(command, { file: project.file, [kind]: name }),
      ending: () => (kind === 'task' ? endOfLog(project, log, runId) : endOfHostService(project, name)),
    });
    return terminal;
  }

  #about(project: Project, topic: string): Shown[] {
    return [...this.#shown].filter((shown) => shown.project === project && shown.topic === topic);
  }

  #reveal(project: Project, topic: string, name: string): Shown {
    const shown = this.#about(project, topic)[0] ?? this.#open(project, topic, name);
    shown.terminal.show(true);
    return shown;
  }

  #open(project: Project, topic: string, name: string): Shown {
    const onClose = () => {
      shown.release?.();
      this.#shown.delete(shown);
      // Nobody could answer it any more.
      if (pty.reader?.input === 'keyboard' && topic.startsWith('run ')) setTimeout(() => pty.cancel(), STOP_DELAY_MS);
    };
    const pty: RunTerminal = new RunTerminal(project, { onClose, onKeyboard: () => shown.terminal.show() });
    const shown: Shown = { project, topic, pty, terminal: this.#create(project, name, pty, 'output') };
    this.#shown.add(shown);
    return shown;
  }

  /** Under a name that no other tab has. */
  #create(project: Project, wanted: string, pty: vscode.Pseudoterminal, icon: string): vscode.Terminal {
    const base = asText(oneLine(this.projects.all.length > 1 ? `${wanted} (${project.label})` : wanted));
    const taken = new Set(vscode.window.terminals.map(({ creationOptions }) => creationOptions.name));
    let name = base;
    for (let count = 2; taken.has(name); count++) name = `${base} ${count}`;
    return vscode.window.createTerminal({ name, pty, iconPath: new vscode.ThemeIcon(icon), isTransient: true });
  }
}

function nameOf({ title, watch }: { title: string; watch?: string | boolean }): string {
  return watch ? `${title} (watch)` : title;
}

/** Keeps the terminals of other people's runs apart from those of this window's. */
function whose({ tracker, remote }: Project, id = ''): string {
  const origin = tracker.run(id)?.remote;
  return origin && !remote.isOwn(id) ? ` (${userOf(origin)})` : '';
}

function topicOf({ kind, name }: LongRunning): string {
  return `${kind} ${name}`;
}

function withContainer(label: string, { container }: { container?: string }): string {
  return container ? `${label}/${container}` : label;
}
