// An ssh:// engine is reached through the user's own ssh, so their config, known hosts and agent apply.
import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import http from 'node:http';
import type net from 'node:net';
import { Duplex } from 'node:stream';
import { codeOf } from '../../../../schema/errors';
import type { Caller } from '../../../../schema/protocol';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore, orTimeout, tryOrUndefined } from '../../../system/async';
import { endProgram, startProgram } from '../../../system/programs';
import { quoteForShell } from '../../../system/quote';
import { Semaphore } from '../../../system/semaphore';

/** By default, sshd begins to drop connections when ten are logging in. */
const MOST_LOGINS = 6;
const LOGIN_TIMEOUT_MS = 30_000;
const IDLE_MS = 5_000;
const LAST_WORDS_MS = 1_000;
const PING = 'HEAD /_ping HTTP/1.1\r\nHost: docker\r\n\r\n';
const NEVER = new AbortController().signal;

/** A `ProxyCommand` hands the host and the user to a shell, so both are held to what names are made of. */
export function sshArguments(url: URL): string[] | undefined {
  const [user, socket] = [url.username, url.pathname].map((part) => tryOrUndefined(() => decodeURIComponent(part)));
  const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
  if (user === undefined || socket === undefined) return undefined;
  if (!/^(?!-)[\w.:+-]+$/.test(host) || !/^(?!-)[\p{L}\p{N}_.@+\\-]*$/u.test(user)) return undefined;
  const command = ['docker', ...(socket.length > 1 ? ['--host', `unix://${socket}`] : []), 'system', 'dial-stdio'];
  return [
    // Nobody is there to answer a question.
    ...['-T', '-o', 'BatchMode=yes'],
    ...(user ? ['-l', user] : []),
    ...(url.port ? ['-p', url.port] : []),
    ...['--', host, command.map(quoteForShell).join(' ')],
  ];
}

/** Each connection is an ssh of its own. One that is free serves the next request, since a login is slow. */
export class SshAgent extends http.Agent {
  readonly #logins = new Semaphore(MOST_LOGINS);

  constructor(readonly uses: { url: string; args: string[]; env(): Caller['env'] }) {
    super({ keepAlive: true });
  }

  override createConnection(_: unknown, done?: (error: Error | null, connection: Duplex) => void): undefined {
    this.#connect().then(
      (connection) => done?.(null, connection),
      (error) => done?.(error, undefined as never),
    );
  }

  override keepSocketAlive(connection: Duplex): boolean {
    (connection as Connection).rest();
    return true;
  }

  override reuseSocket(connection: Duplex, request: http.ClientRequest): void {
    (connection as Connection).wake();
    super.reuseSocket(connection, request);
  }

  async #connect(): Promise<Duplex> {
    const { url, args, env } = this.uses;
    const giveBack = await this.#logins.take(NEVER);
    try {
      // Away from the terminal, whose Ctrl-C would cut the connections that cleaning up needs.
      const child = startProgram('ssh', args, { env: env(), detached: process.platform !== 'win32' });
      const complaint = await greet(child);
      if (complaint === undefined) return new Connection(child);
      endProgram(child);
      throw new TaskEnd('scheduling-failed', `cannot reach Docker at ${url}: ${complaint}`);
    } finally {
      giveBack();
    }
  }
}

/** Waits until the engine has answered once. Returns why not, if it has not. */
async function greet(child: ChildProcessWithoutNullStreams): Promise<string | undefined> {
  let [answer, said] = ['', ''];
  child.stdin.on('error', ignore).write(PING);
  child.stderr.on('data', (data) => {
    said = (said + data).slice(-4000);
  });
  const saidOr = (otherwise: string) => said.replaceAll('\r', '').trim() || otherwise;
  const outcome = new Promise<{ complaint?: string }>((resolve) => {
    const fail = (complaint: string) => resolve({ complaint });
    child.on('error', (error) =>
      fail(`ssh ${codeOf(error) === 'ENOENT' ? 'was not found. Install it, or add it to PATH' : error.message}`),
    );
    child.once('exit', async (code, killer) => {
      // What ssh has started, such as a shared connection, may keep its output open.
      if (child.stderr.readable) await orTimeout(LAST_WORDS_MS, new Promise((end) => child.stderr.once('close', end)));
      const advice = /Host key verification failed/.test(said) && !/HAS CHANGED/.test(said);
      fail(saidOr(`ssh ended (${code ?? killer})`) + (advice ? ' Connect once with ssh, and check the key' : ''));
    });
    child.stdout.on('data', function read(data: Buffer) {
      answer += data.toString('latin1');
      if (!'HTTP/'.startsWith(answer.slice(0, 5)))
        fail(`its login printed ${JSON.stringify(answer.split('\n')[0]?.slice(0, 200))}, where it must be silent`);
      if (!answer.includes('\r\n\r\n')) return;
      child.stdout.off('data', read).pause();
      resolve({});
    });
  });
  const late = () => ({ complaint: saidOr(`ssh got no answer within ${LOGIN_TIMEOUT_MS / 1000}s`) });
  return ((await orTimeout(LOGIN_TIMEOUT_MS, outcome)) ?? late()).complaint;
}

/** The standard input and output of an ssh, with as much of a socket as HTTP asks for. */
class Connection extends Duplex {
  #idle: NodeJS.Timeout | undefined;

  constructor(readonly child: ChildProcessWithoutNullStreams) {
    super({ allowHalfOpen: false });
    child.stdout
      .on('data', (data) => this.push(data) || child.stdout.pause())
      .on('end', () => this.push(null))
      .on('error', (error) => this.destroy(error));
  }

  rest(): void {
    this.#idle = setTimeout(() => this.destroy(), IDLE_MS).unref();
    for (const handle of this.#handles()) handle.unref();
  }

  wake(): void {
    clearTimeout(this.#idle);
  }

  ref(): void {
    for (const handle of this.#handles()) handle.ref();
  }

  setTimeout(): this {
    return this;
  }

  #handles(): { ref(): void; unref(): void }[] {
    const { child } = this;
    return [child, ...([child.stdin, child.stdout, child.stderr] as net.Socket[])];
  }

  override _read(): void {
    this.child.stdout.resume();
  }

  // A write fails only once ssh has ended, which the reader learns after all that it is still owed.
  override _write(data: Buffer, _: string, done: () => void): void {
    this.child.stdin.write(data, () => done());
  }

  override _final(done: () => void): void {
    this.child.stdin.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.#idle);
    endProgram(this.child);
    this.child.stdout.destroy();
    this.child.stderr.destroy();
    done(error);
  }
}
