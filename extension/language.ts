import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as vscode from 'vscode';
import { CloseAction, ErrorAction, LanguageClient, State } from 'vscode-languageclient/node';
import { addressOf } from '../daemon/client/address';
import { connect } from '../daemon/client/connect';
import { isBuildFileName, looksLikeBuildFile } from '../schema/discovery';
import type { Project } from './project';
import type { Projects } from './projects';

const RESTART_PAUSE_MS = 500;

/** One language client for the window. Its server is a thread of one daemon, and serves all folders. */
export class Language implements vscode.Disposable {
  #client: LanguageClient | undefined;
  readonly #disposables: vscode.Disposable[];

  constructor(readonly projects: Projects) {
    const start = () => this.#startIfNeeded();
    this.#disposables = [
      projects.onEvent(({ what, project }) => {
        if (what === 'projects') start();
        else if (what === 'environment' || what === 'connected') this.#tellCaller(project);
      }),
      projects.onSearched(() => this.#askToSearch()),
      vscode.workspace.onDidOpenTextDocument(start),
    ];
  }

  dispose(): void {
    for (const disposable of this.#disposables) disposable.dispose();
    void this.#client?.dispose().catch(() => {});
  }

  #startIfNeeded(): void {
    if (this.#client || !this.#workspace()) return;
    const { daemonScript, log } = this.projects.host;
    let starts = 0;
    const open = async () => {
      if (starts++) await sleep(RESTART_PAUSE_MS);
      const address = addressOf(this.#workspace() ?? path.dirname(daemonScript), process.env);
      const connection = await connect(address, daemonScript);
      const stream = net.connect((await connection.call('lsp.open', {})).socket).on('close', () => connection.close());
      return { reader: stream, writer: stream };
    };
    this.#client = new LanguageClient('swage', 'Swage', open, {
      // An included file may have any name, so the server decides which are ours.
      documentSelector: [
        { scheme: 'file', language: 'yaml' },
        { scheme: 'file', language: 'dockercompose' },
        { scheme: 'file', pattern: '**/{package.json,turbo.json,turbo.jsonc}' },
        // A rename edits these too, so the server needs their unsaved text.
        { scheme: 'file', pattern: '**/.vscode/{tasks,launch}.json' },
      ],
      initializationOptions: { hasCommands: true },
      outputChannel: log,
      middleware: {
        provideCodeLenses: (document, token, next) => (vscode.workspace.isTrusted ? next(document, token) : []),
      },
      // Restarting starts a new daemon, so the user needs no notification.
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.Restart, handled: true }),
      },
    });
    this.#client.onDidChangeState(({ newState }) => {
      if (newState === State.Running) for (const project of this.projects.all) this.#tellCaller(project);
    });
    this.#client.start().catch((error) => log.error(error));
  }

  /**
   * A status depends on the caller's variables and environment, and the lenses must show the one that the views do.
   * The server also stays out of a project without a build file until it hears this.
   */
  #tellCaller({ passiveCaller }: Project): void {
    if (this.#client?.isRunning()) this.#client.sendNotification('swage/caller', passiveCaller).catch(() => {});
  }

  #askToSearch(): void {
    if (this.#client?.isRunning())
      this.#client.sendNotification('workspace/didChangeWatchedFiles', { changes: [] }).catch(() => {});
  }

  /** A project's folder; failing that, the folder of a build file that is open by itself. */
  #workspace(): string | undefined {
    const isOurs = (document: vscode.TextDocument) => {
      const name = path.basename(document.uri.fsPath);
      return document.uri.scheme === 'file' && isBuildFileName(name) && looksLikeBuildFile(name, document.getText());
    };
    const loose = vscode.workspace.textDocuments.find(isOurs);
    return this.projects.all[0]?.directory ?? (loose && fs.realpathSync.native(path.dirname(loose.uri.fsPath)));
  }
}
