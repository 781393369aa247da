import * as vscode from 'vscode';
import type { DebugTarget } from '../../schema/debug';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import { hasEnded } from '../../schema/reports';
import type { Project } from '../project';
import { configurationFor } from './configuration';

interface Request {
  seq: number;
  command: string;
}

export interface StartedRun {
  project: Project;
  id: string;
}

/**
 * The debug session that stands for a run. It debugs nothing itself: each target gets a session below it. Their Stop
 * and Restart buttons lead here, so a paused program is ended, where detaching would let it run on.
 */
export class RunAdapter implements vscode.DebugAdapter {
  readonly #sent = new vscode.EventEmitter<vscode.DebugProtocolMessage>();
  readonly onDidSendMessage = this.#sent.event;
  readonly #attached = new Set<string>();
  #started: Promise<StartedRun> | undefined;
  #listener: vscode.Disposable | undefined;
  #count = 0;

  constructor(
    readonly session: vscode.DebugSession,
    readonly start: () => Promise<StartedRun>,
  ) {}

  handleMessage(message: vscode.DebugProtocolMessage): void {
    const { seq, command } = message as Request;
    const respond = (fields: object) => this.#send({ type: 'response', request_seq: seq, command, ...fields });
    this.#answer(command).then(
      (body) => respond({ success: true, body }),
      (error) => respond({ success: false, message: messageOf(error) }),
    );
  }

  dispose(): void {
    this.#listener?.dispose();
    void this.#stop();
  }

  async #answer(command: string): Promise<object | undefined> {
    if (command === 'initialize') return {};
    if (command === 'threads') return { threads: [] };
    if (command === 'launch') await this.#launch();
    else if (command === 'disconnect') await this.#stop();
    else throw new Error('Choose one of its processes in the Call Stack view.');
    return undefined;
  }

  async #launch(): Promise<void> {
    this.#started = this.start();
    const { project, id } = await this.#started;
    const end = () => {
      this.#listener?.dispose();
      this.#send({ type: 'event', event: 'terminated' });
    };
    const review = () => {
      const run = project.tracker.run(id);
      if (run && hasEnded(run.phase)) end();
      else for (const target of run?.debug ?? []) void this.#attach({ project, id }, target);
    };
    this.#listener = project.onEvent(review);
    void (await project.connection()).closed.then(end);
    review();
  }

  async #attach({ project, id }: StartedRun, target: DebugTarget): Promise<void> {
    if (this.#attached.has(target.id)) return;
    this.#attached.add(target.id);
    const { session } = this;
    const configuration = configurationFor(target, (path) => project.uriOf(path).fsPath);
    const options = { parentSession: session, lifecycleManagedByParent: true, suppressSaveBeforeStart: true };
    const hasAttached = await Promise.resolve(
      vscode.debug.startDebugging(session.workspaceFolder, configuration, options),
    ).catch((error) => void vscode.window.showErrorMessage(asText(messageOf(error))));
    // VS Code has said why. The program would wait for its debugger for ever.
    if (!hasAttached && project.tracker.run(id)?.debug?.some((each) => each.id === target.id)) await this.#stop();
  }

  /** Never rejects: a run that did not start, or whose daemon has gone, needs no stopping. */
  async #stop(): Promise<void> {
    await this.#started?.then(({ project, id }) => project.call('run.cancel', { id })).catch(() => {});
  }

  #send(message: object): void {
    this.#sent.fire({ seq: ++this.#count, ...message });
  }
}
