import path from 'node:path';
import { ignore } from './async';
import { runProgram } from './programs';

/** Inside a git hook these are set, and would turn every command on the user's own repository. */
const REPOSITORY_VARIABLES = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|NAMESPACE)$/;

export function gitVariables(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const kept = Object.entries(env).filter(([name]) => !REPOSITORY_VARIABLES.test(name));
  return { ...Object.fromEntries(kept), GIT_TERMINAL_PROMPT: '0' };
}

/** The user's git, with their configuration and credentials. It never waits for a password. */
export class Git {
  readonly #env: NodeJS.ProcessEnv;

  constructor(
    env: NodeJS.ProcessEnv,
    readonly signal?: AbortSignal,
  ) {
    this.#env = gitVariables(env);
  }

  async run(cwd: string, ...args: string[]): Promise<string> {
    return (await runProgram('git', args, { cwd, env: this.#env, signal: this.signal })).replace(/\n$/, '');
  }

  /** Spelt as `folder` is, which git's own answer need not be. */
  async topOf(folder: string): Promise<string> {
    return path.resolve(folder, await this.run(folder, 'rev-parse', '--show-cdup'));
  }

  blob(repository: string, object: string): Promise<string> {
    return runProgram('git', ['cat-file', 'blob', object], { cwd: repository, env: this.#env, signal: this.signal });
  }

  commitOf(repository: string, ref: string): Promise<string | undefined> {
    return this.run(repository, 'rev-parse', '--verify', '--end-of-options', `${ref}^{commit}`).catch(ignore);
  }

  async clone(url: string, folder: string): Promise<void> {
    await this.run(path.dirname(folder), 'clone', '--quiet', '--no-checkout', '--origin=origin', '--', url, folder);
  }

  async checkOut(folder: string, commit: string): Promise<void> {
    await this.run(folder, 'checkout', '--quiet', '--detach', commit);
  }
}
