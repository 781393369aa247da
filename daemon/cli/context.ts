import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import type { Command } from 'commander';
import { BUILD_FILE_NAMES } from '../../schema/discovery';
import { UserError } from '../../schema/errors';
import type { Caller } from '../../schema/protocol';
import { type Address, addressOf } from '../client/address';
import { connect } from '../client/connect';
import { Connection } from '../client/connection';
import { nearestRootFile, nearestSkippedFile, rootFileIn } from '../client/discover';
import { type Style, styleFor } from '../client/text/style';
import { loadBundle } from '../system/load-bundle';
import { defused, defuser, isOnActions } from './github-actions';

export interface CallerOptions {
  env?: string;
  set?: string[];
}

/** The state of one CLI invocation: its build file, its connection and its exit code. */
export class Context {
  exitCode = 0;
  /** For stderr, and for stdout. */
  readonly style: Style;
  readonly outStyle: Style;
  #file: string | undefined;
  #historyFolder: string | undefined;
  #connection: Promise<Connection> | undefined;
  #engine: ReturnType<typeof import('../server/main').serveInProcess> | undefined;

  constructor(
    readonly program: Command,
    /** What followed `--`. */
    readonly args: string[],
    readonly env: NodeJS.ProcessEnv,
    readonly cwd: string,
  ) {
    this.style = styleFor(process.stderr, env);
    this.outStyle = styleFor(process.stdout, env);
  }

  get isVerbose(): boolean {
    return this.program.opts().verbose === true || this.env.VERBOSE === 'true';
  }

  get isCi(): boolean {
    return !['', '0', 'false'].includes(this.env.CI ?? '');
  }

  get usesDaemon(): boolean {
    if (this.program.getOptionValueSource('daemon') === 'cli') return this.program.opts().daemon;
    return !this.isCi;
  }

  get file(): string {
    this.#file ??= this.findFile();
    if (!this.#file) {
      const advice = this.#skippedHint(nearestSkippedFile(this.cwd));
      throw new UserError(
        `no build file here or above (${BUILD_FILE_NAMES.join(', ')}), and no package.json or Compose file. "swage init" writes one.${advice}`,
      );
    }
    return this.#file;
  }

  get address(): Address {
    const address = addressOf(path.dirname(this.file), this.env);
    return { ...address, historyFolder: this.#historyFolder ?? address.historyFolder };
  }

  get daemonScript(): string {
    return path.join(__dirname, 'daemon.js');
  }

  findFile(): string | undefined {
    const given: string | undefined = this.program.opts().file;
    if (given === undefined) return nearestRootFile(this.cwd);
    const target = path.resolve(this.cwd, given);
    const stats = fs.statSync(target, { throwIfNoEntry: false });
    const file = stats?.isDirectory()
      ? rootFileIn(target)
      : stats && path.join(fs.realpathSync.native(path.dirname(target)), path.basename(target));
    if (file) return file;
    const skipped = stats && nearestSkippedFile(target);
    const advice = skipped && path.dirname(skipped) === target ? `:${this.#skippedHint(skipped)}` : '';
    throw new UserError(`no build file at ${given}${advice}`);
  }

  /** For commands that make sense outside a project too. Outside one, no daemon is started. */
  allowNoProject(): void {
    this.#file = this.findFile();
    if (this.#file) return;
    this.#file = path.join(fs.realpathSync.native(this.cwd), BUILD_FILE_NAMES[0]);
    this.program.setOptionValueWithSource('daemon', false, 'cli');
  }

  /** Works on a copy of the project, in this process. Its runs still belong to the project's history. */
  moveTo(file: string): void {
    this.#historyFolder = this.address.historyFolder;
    this.#file = file;
    this.program.setOptionValueWithSource('daemon', false, 'cli');
  }

  caller({ env: environment, set = [] }: CallerOptions = {}): Caller {
    const pairs = set.map((pair) => {
      const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
      if (!name) throw new UserError(`--set takes NAME=value, not "${pair}"`);
      return [name, value];
    });
    return { file: this.file, env: { ...this.env }, home: os.homedir(), set: Object.fromEntries(pairs), environment };
  }

  connect(): Promise<Connection> {
    if (!this.#connection) {
      this.#connection = this.connectApart();
      // `mcp` may outlive a daemon, and then connects again.
      void this.#connection
        .then(
          ({ closed }) => closed,
          () => {},
        )
        .then(() => {
          this.#connection = undefined;
        });
    }
    return this.#connection;
  }

  /** A further connection, for work that ends when that closes. */
  async connectApart(): Promise<Connection> {
    return this.usesDaemon ? connect(this.address, this.daemonScript) : this.#connectInProcess();
  }

  readonly call: Connection['call'] = async (method, params) => (await this.connect()).call(method, params);

  /** A result. */
  print(text: string): void {
    process.stdout.write(`${isOnActions(this.env) ? defused(text) : text}\n`);
  }

  printJson(document: unknown): void {
    const text = JSON.stringify(document, null, 2);
    // An escape keeps the value as it is.
    this.print(isOnActions(this.env) ? text.replaceAll('#', '\\u0023') : text);
  }

  /** Progress, warnings and errors. */
  readonly say = (text: string): void => {
    process.stderr.write(`${isOnActions(this.env) ? defused(text) : text}\n`);
  };

  /** For one stream of a task's output, which must not command the runner of a CI job. */
  outputFilter(): (data: Buffer) => Buffer {
    return isOnActions(this.env) ? defuser() : (data) => data;
  }

  async close(): Promise<void> {
    await this.#engine?.close();
  }

  #skippedHint(file: string | undefined): string {
    const shown = file && path.relative(this.cwd, file);
    return shown
      ? ` ${shown} was skipped, since its root keys look like another tool's. To use it, pass --file ${shown}`
      : '';
  }

  #connectInProcess(): Connection {
    this.#engine ??= loadBundle<typeof import('../server/main')>('engine', this.address.runtimeFolder).serveInProcess(
      this.address,
    );
    return new Connection(this.#engine.open());
  }
}
