import fs from 'node:fs';
import nodePath from 'node:path';
import {
  type Connection,
  type InitializeParams,
  type InitializeResult,
  TextDocumentSyncKind,
  TextDocuments,
} from 'vscode-languageserver';
import { TextDocument } from 'vscode-languageserver-textdocument';
import { BUILD_FILE_NAMES, standsForBuildFile } from '../../schema/discovery';
import type { Caller } from '../../schema/protocol';
import type { Model } from '../analysis/model';
import { isWithin } from '../analysis/paths';
import type { Outside } from '../analysis/variables/variables';
import { ignore } from '../system/async';
import { Diagnostics } from './diagnostics';
import { DiskWatch } from './disk-watch';
import type { AnalysedDocument, SourceDocument } from './document';
import { addFeatures, CAPABILITIES } from './features';
import type { Live } from './live';
import { Projects } from './projects';
import { SourceWatch } from './source-watch';
import { Uris } from './uris';

/** Long enough for the completion request that follows a keystroke to be answered first. */
const PUBLISH_DELAY_MS = 15;
const COMMANDS = ['swage.run', 'swage.watch', 'swage.stop'];

interface Surroundings {
  live: Live;
  outside: Outside;
  stateFolderOf(workspace: string): string;
  findProjects(folder: string): Promise<{ buildFiles: string[]; implied: string[] }>;
}

/** Keeps the projects in step with the editor, and hands each request to its feature. */
export class LanguageServer {
  readonly uris = new Uris();
  readonly documents = new TextDocuments(TextDocument);
  readonly projects = new Projects((workspace) => this.surroundings.stateFolderOf(workspace));
  readonly #buildFiles = new DiskWatch(() => this.#onDiskChange());
  readonly #sources = new SourceWatch(() => this.#publishSoon());
  readonly diagnostics: Diagnostics;
  readonly folders = new Set<string>();
  client!: InitializeParams;
  /** Resolves once the workspace has been searched, so that a file is seen as part of its project from the start. */
  ready: Promise<void> = Promise.resolve();
  /** The root files that our extension shows. */
  readonly #shown = new Set<string>();
  #hasSearched = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly connection: Connection,
    readonly surroundings: Surroundings,
  ) {
    this.diagnostics = new Diagnostics(connection, this.uris, surroundings.outside);
  }

  /** Our extension has commands and terminals of its own; other editors get a few commands from the server. */
  get isOurExtension(): boolean {
    return this.client.initializationOptions?.hasCommands === true;
  }

  /** With `beforeEdit`, the file as last analysed, which may be a few keystrokes old. */
  async analysed(uri: string, { beforeEdit = false } = {}): Promise<AnalysedDocument | undefined> {
    await this.ready;
    const path = this.uris.pathOf(uri) ?? '';
    const models = beforeEdit ? this.projects.modelsBeforeEditOf(path) : this.projects.modelsOf(path);
    return this.#documentOf(path, models);
  }

  /** A `package.json`, `turbo.json` or Compose file that a project imports. */
  async imported(uri: string): Promise<SourceDocument | undefined> {
    await this.ready;
    const path = this.uris.pathOf(uri) ?? '';
    const models = this.projects.modelsImporting(path);
    const [model] = models;
    const file = model?.importedFiles.get(path);
    return model && file && { model, models, file, folder: this.#folderOf(path, model) };
  }

  draftOf(uri: string, line: number): AnalysedDocument | undefined {
    const path = this.uris.pathOf(uri) ?? '';
    const model = this.projects.draftOf(path, line);
    return model && this.#documentOf(path, [model]);
  }

  #documentOf(path: string, models: Model[]): AnalysedDocument | undefined {
    const [model] = models;
    const file = model?.files.get(path);
    if (!model || !file) return undefined;
    return {
      model,
      models,
      file,
      instances: model.instances.filter((instance) => instance.file === file),
      outside: this.surroundings.outside,
      folder: this.#folderOf(path, model),
    };
  }

  #folderOf(path: string, { root }: Model): string {
    return [...this.folders].find((folder) => isWithin(folder, path)) ?? root.directory;
  }

  listen(): void {
    const { connection, documents } = this;
    const { live } = this.surroundings;
    connection.onInitialize((client) => this.#initialize(client));
    connection.onInitialized(() => this.#onInitialized());
    connection.onDidChangeWatchedFiles(() => this.#discover());
    documents.onDidChangeContent(({ document }) => this.#setBuffer(document.uri, document.getText()));
    documents.onDidClose(({ document }) => this.#setBuffer(document.uri, undefined));
    documents.onDidSave(() => this.#onDiskChange());
    addFeatures(this, live);
    connection.onNotification('swage/caller', (caller: Caller) => {
      live.setCaller(caller);
      if (this.#shown.has(caller.file)) return;
      this.#shown.add(caller.file);
      if (!this.projects.found.includes(caller.file)) this.#discover();
    });
    connection.onExecuteCommand(async ({ command, arguments: [{ file, task } = {}] = [] }) => {
      await (command === 'swage.stop'
        ? live.stop(file, task)
        : live.start(file, task, { watch: command === 'swage.watch' }));
    });
    documents.listen(connection);
    connection.listen();
  }

  #initialize(client: InitializeParams): InitializeResult {
    this.client = client;
    const uris = client.workspaceFolders?.map(({ uri }) => uri) ?? [client.rootUri ?? ''];
    for (const folder of uris.flatMap((uri) => this.uris.folderOf(uri) ?? [])) this.folders.add(folder);
    this.#discover();
    return {
      serverInfo: { name: 'swage' },
      capabilities: {
        textDocumentSync: { openClose: true, change: TextDocumentSyncKind.Incremental, save: true },
        ...CAPABILITIES,
        executeCommandProvider: this.isOurExtension ? undefined : { commands: COMMANDS },
        workspace: { workspaceFolders: { supported: true, changeNotifications: true } },
      },
    };
  }

  #onInitialized(): void {
    const { workspace } = this.client.capabilities;
    this.surroundings.live.onChange(() => this.#refreshLenses());
    if (!workspace?.workspaceFolders) return;
    this.connection.workspace.onDidChangeWorkspaceFolders(({ added, removed }) => {
      for (const { uri } of removed) this.folders.delete(this.uris.folderOf(uri) ?? '');
      for (const folder of added.flatMap(({ uri }) => this.uris.folderOf(uri) ?? [])) this.folders.add(folder);
      this.#discover();
    });
  }

  #refreshLenses(): void {
    if (this.client.capabilities.workspace?.codeLens?.refreshSupport)
      this.connection.sendRequest('workspace/codeLens/refresh').catch(ignore);
  }

  #discover(): void {
    this.ready = this.ready.then(async () => {
      const found = await Promise.all(
        [...this.folders].map((folder) => this.surroundings.findProjects(folder).catch(() => [])),
      );
      const isWanted = (file: string) => !this.isOurExtension || this.#shown.has(file);
      const roots = found.flat().flatMap(({ buildFiles, implied }) => [...buildFiles, ...implied.filter(isWanted)]);
      const isNew = this.#hasSearched && roots.join('\0') !== this.projects.found.join('\0');
      this.#hasSearched = true;
      this.projects.setFound(roots);
      this.projects.refresh();
      if (isNew) this.#refreshLenses();
      this.#publishSoon();
    });
  }

  #setBuffer(uri: string, text: string | undefined): void {
    const file = this.uris.pathOf(uri);
    if (!file) return;
    this.diagnostics.touch(file);
    if (this.projects.setBuffer(file, text)) this.#publishSoon();
  }

  #onDiskChange(): void {
    // A build file that has gone may be elsewhere now, and a new one takes the place of a file that stood for it.
    const isReplaced = (file: string) =>
      standsForBuildFile(nodePath.basename(file)) &&
      BUILD_FILE_NAMES.some((name) => fs.existsSync(nodePath.join(nodePath.dirname(file), name)));
    if (this.projects.found.some((file) => !fs.existsSync(file) || isReplaced(file))) this.#discover();
    this.projects.refresh();
    this.#publishSoon();
  }

  #publishSoon(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      await this.ready;
      const seen = this.diagnostics.publish(
        this.projects.models,
        (file) => this.documents.get(this.uris.uriOf(file))?.version,
      );
      const folders = this.projects.found
        .map((file) => nodePath.dirname(file))
        .filter((each) => !this.folders.has(each));
      this.#buildFiles.follow([...this.projects.files, ...folders]);
      this.#sources.follow(
        seen,
        this.projects.models.map(({ root }) => root.directory),
      );
    }, PUBLISH_DELAY_MS);
  }
}
