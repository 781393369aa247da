import os from 'node:os';
import path from 'node:path';
import * as vscode from 'vscode';
import { addressOf } from '../daemon/client/address';
import { connect } from '../daemon/client/connect';
import type { Connection } from '../daemon/client/connection';
import { Tracker } from '../daemon/client/tracker';
import { messageOf } from '../schema/errors';
import type { Caller, Params } from '../schema/protocol';
import { isRemoteId, type Listing, type RunRecord } from '../schema/reports';
import type { ServiceStatus } from '../schema/service-status';
import { RemoteRuns } from './remote/remote-runs';
import { reachesRunner } from './remote/runners';

const RECONNECT_MS = { first: 200, longest: 30_000 };

export interface ProjectHost {
  daemonScript: string;
  state: vscode.Memento;
  log: vscode.LogOutputChannel;
}

export type ProjectEvent =
  | { what: 'connected' | 'listing' | 'environment' }
  | { what: 'runs'; run?: RunRecord; before?: RunRecord; services?: ServiceStatus[] };

export type Start = Omit<Params<'run.start'>, 'caller'> & { environment?: string };

export class Untrusted extends Error {
  constructor() {
    super('Swage runs nothing in a workspace that you have not trusted.');
  }
}

/** One root build file, and what its daemon says of it. It reconnects by itself. */
export class Project implements vscode.Disposable {
  readonly directory: string;
  readonly tracker = new Tracker((change) => this.#events.fire({ what: 'runs', ...change }));
  readonly remote = new RemoteRuns({
    tracker: this.tracker,
    call: (method, params) => this.call(method, params),
    callerIn: (environment) => this.caller(environment),
    memory: {
      read: () => this.host.state.get(`remote runs ${this.directory}`, []),
      write: (runs) => void this.host.state.update(`remote runs ${this.directory}`, runs),
    },
    onChange: (run) => this.#events.fire({ what: 'runs', run }),
  });
  listing: Listing | undefined;
  /** Why there is no listing. */
  trouble: string | undefined;
  /** Whether the user has given a command. Until then no cluster is contacted, as that may run a kubeconfig plug-in. */
  wasAsked = false;
  readonly #events = new vscode.EventEmitter<ProjectEvent>();
  readonly onEvent = this.#events.event;
  #connection: Promise<Connection> | undefined;
  #retry = { ms: RECONNECT_MS.first, timer: undefined as NodeJS.Timeout | undefined };
  #followed: { connection: Connection; environment?: string } | undefined;
  #isDisposed = false;

  constructor(
    /** Under its real path. Only `moveTo` changes it. */
    public file: string,
    /** The same folder as the editor knows it, which may be through a link. */
    readonly uri: vscode.Uri,
    readonly host: ProjectHost,
  ) {
    this.directory = path.dirname(file);
    this.#reconnect();
  }

  get label(): string {
    return path.basename(this.uri.fsPath);
  }

  /** Undefined is the build file's own default. */
  get environment(): string | undefined {
    const chosen = this.host.state.get<string>(`environment ${this.file}`);
    // A typo in the build file must not move the window to another environment.
    const isKnown =
      this.listing && (!this.listing.loads || this.listing.environments.some(({ name }) => name === chosen));
    return isKnown ? chosen : undefined;
  }

  async setEnvironment(name: string | undefined): Promise<void> {
    this.wasAsked = true;
    await this.host.state.update(`environment ${this.file}`, name);
    this.#events.fire({ what: 'environment' });
    await this.refresh();
  }

  get environmentKind(): 'docker' | 'kubernetes' {
    return this.listing?.environments.find(({ name }) => name === (this.environment ?? 'default'))?.kind ?? 'docker';
  }

  /** The selected environment's name, if that is a cluster. */
  get cluster(): string | undefined {
    return this.environmentKind === 'kubernetes' ? (this.environment ?? 'default') : undefined;
  }

  /** For the user's commands. Every request that runs or changes something needs a caller, so trust is checked here. */
  caller(environment = this.environment): Caller {
    if (!vscode.workspace.isTrusted) throw new Untrusted();
    if (!this.wasAsked) queueMicrotask(() => this.#events.fire({ what: 'environment' }));
    this.wasAsked = true;
    return { ...this.passiveCaller, passive: false, environment };
  }

  /** For the extension's background requests. */
  get passiveCaller(): Caller {
    return {
      file: this.file,
      env: { ...process.env },
      home: os.homedir(),
      set: {},
      environment: this.environment,
      passive: true,
    };
  }

  /** For a view's watch, which reaches clusters only once the user has given a command. */
  get watchingCaller(): Caller {
    return this.wasAsked ? this.caller() : this.passiveCaller;
  }

  /** For a path of the daemon's, absolute or relative to the workspace. */
  uriOf(file: string): vscode.Uri {
    return vscode.Uri.joinPath(this.uri, path.relative(this.directory, path.resolve(this.directory, file)));
  }

  connection(): Promise<Connection> {
    this.#connection ??= this.#connect();
    return this.#connection;
  }

  /** The caller closes it. */
  newConnection(): Promise<Connection> {
    return connect(addressOf(this.directory, process.env), this.host.daemonScript);
  }

  readonly call: Connection['call'] = async (method, params) => (await this.connection()).call(method, params);

  /** A `runner` goes before the selected environment, but not for a run that needs this window. */
  async start({ environment, ...request }: Start): Promise<RunRecord> {
    const { names = [], watch, interactive, up, debug, foreground } = request;
    const remote = watch || interactive || up || debug || foreground ? false : request.remote;
    const caller = this.caller(environment);
    if (remote !== false && reachesRunner(this.listing, names)) caller.environment = environment;
    const ifRemote = { foreground: true, keepFailed: false };
    const { id } = await this.call('run.start', { ...request, caller, remote, ifRemote });
    const run = await this.call('run.get', { id });
    if (run.remote) this.remote.noteStart(run);
    return run;
  }

  /** Its record, which the tracker keeps current from now on. */
  follow(id: string): Promise<RunRecord> {
    return isRemoteId(id) ? this.remote.follow(id) : this.call('run.get', { id });
  }

  async refresh(): Promise<void> {
    this.listing = await this.call('project.list', { caller: this.passiveCaller });
    this.trouble = undefined;
    // The listing tells whether the chosen environment is still there.
    await this.#followTasks();
    this.#events.fire({ what: 'listing' });
  }

  /** Another root file of the same folder has the same daemon, so the terminals and panels stay as they are. */
  async moveTo(file: string): Promise<void> {
    const { environment } = this;
    this.file = file;
    await this.host.state.update(`environment ${file}`, environment);
    await this.call('subscribe', { caller: this.passiveCaller });
    this.tracker.tasks.clear();
    this.#followed = undefined;
    await this.refresh();
    this.#events.fire({ what: 'connected' });
  }

  dispose(): void {
    this.#isDisposed = true;
    clearTimeout(this.#retry.timer);
    void this.#connection?.then(
      (connection) => connection.close(),
      () => {},
    );
    this.#events.dispose();
  }

  async #followTasks(): Promise<void> {
    const [caller, connection] = [this.passiveCaller, await this.connection()];
    if (this.#followed?.connection === connection && this.#followed.environment === caller.environment) return;
    this.#followed = { connection, environment: caller.environment };
    await connection.call('tasks.watch', { caller });
  }

  async #connect(): Promise<Connection> {
    const { log } = this.host;
    let connection: Connection | undefined;
    try {
      connection = await this.newConnection();
      this.remote.attach(connection);
      connection.on('project.changed', () => this.refresh().catch((error) => log.error(error)));
      await this.tracker.follow(connection, { caller: this.passiveCaller });
    } catch (error) {
      connection?.close();
      this.#onLost(messageOf(error));
      throw error;
    }
    void connection.closed.then(() => this.#onLost('The daemon has gone; reconnecting.'));
    this.#retry.ms = RECONNECT_MS.first;
    this.refresh().then(
      () => this.#events.fire({ what: 'connected' }),
      (error) => log.error(error),
    );
    return connection;
  }

  #onLost(why: string): void {
    if (this.#isDisposed) return;
    this.host.log.warn(`${this.directory}: ${why}`);
    this.#connection = undefined;
    this.trouble = why;
    this.tracker.tasks.clear();
    this.#events.fire({ what: 'listing' });
    this.#retry.timer = setTimeout(() => this.#reconnect(), this.#retry.ms);
    this.#retry.ms = Math.min(this.#retry.ms * 2, RECONNECT_MS.longest);
  }

  #reconnect(): void {
    // `#onLost` has logged the failure and scheduled a retry.
    this.connection().catch(() => {});
  }
}
