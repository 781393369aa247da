import { createHmac, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { codeOf, messageOf } from '../../../schema/errors';
import { durationMs, LONGEST_TIMER_MS } from '../../../schema/units';
import { variablesOf } from '../../analysis/instances';
import { isGithubApp } from '../../analysis/keys/github-app';
import { settingOf } from '../../analysis/names';
import type { Problem } from '../../analysis/problem';
import { scopeOf } from '../../analysis/resolve';
import type { SecretUse, Work } from '../../analysis/resolved';
import { withLiterals } from '../../analysis/variables/references';
import { Scope } from '../../analysis/variables/variables';
import { formsOf, type Masks } from '../../runs/masking';
import { abortable, SharedWork, withSignals } from '../../system/async';
import { inFolderOf } from '../../system/files';
import { fileHolds } from '../../system/search';
import type { HandedSecret, Plan } from '../plan/plan';
import { hostVariables } from '../plan/variables';
import type { Progress } from '../runtime/progress';
import type { Secrets } from '../runtime/spec';
import { TaskEnd } from '../runtime/task-end';
import { printedBy, readSecretFile } from './provider';

const DEFAULT_TIMEOUT = '30s';

/** Fetches secrets for one run, each once. No value leaves here before the masks know it. */
export class SecretFetcher {
  readonly #values = new Map<string, SharedWork<Buffer>>();
  readonly #forms: string[] = [];

  constructor(readonly uses: { plan: Plan; masks: Masks; home: string }) {
    // A task that has no secret may still print or copy a source that holds one.
    for (const { value } of uses.plan.request.handedSecrets ?? []) this.#learn(Buffer.from(value, 'base64'));
  }

  async of(work: Work, signal: AbortSignal): Promise<Secrets> {
    const secrets: Secrets = { env: {}, files: [] };
    for (const use of work.secrets) {
      const content = await this.#valueOf(work, use, signal);
      if (use.env && content.includes(0))
        throw new TaskEnd('failed', `the secret ${nameOf(work, use)} holds a NUL, so it cannot be a variable`);
      if (use.env) secrets.env[use.env] = await this.textOf(work, use, signal);
      if (use.path) secrets.files.push({ path: use.path, content });
    }
    if (work.secrets.length) secrets.pepper = createHmac('sha256', this.#key()).update('pepper').digest('hex');
    return secrets;
  }

  /** The values of a work's secrets, for a worker on a cluster, which can fetch none itself. */
  async handOver(work: Work, signal: AbortSignal): Promise<HandedSecret[]> {
    const contents = await Promise.all(work.secrets.map((use) => this.#valueOf(work, use, signal)));
    return contents.map((content, index) => ({ id: handedId(work, index), value: content.toString('base64') }));
  }

  async textOf(work: Work, use: SecretUse, signal: AbortSignal): Promise<string> {
    return (await this.#valueOf(work, use, signal)).toString().replace(/\r?\n$/, '');
  }

  /** For the cache key. The hash is keyed, so that a guess at a value cannot be checked against it. */
  async digestsOf(work: Work, progress: Pick<Progress, 'signal'>): Promise<Record<string, string> | undefined> {
    const uses = work.secrets.filter(({ cache }) => cache);
    if (!uses.length) return undefined;
    const digests: Record<string, string> = {};
    for (const use of uses)
      digests[use.env ?? use.path ?? ''] = createHmac('sha256', this.#key())
        .update(await this.#valueOf(work, use, progress.signal))
        .digest('hex');
    return digests;
  }

  /** Whether a file holds a secret of this run, and so must stay out of the cache. */
  async isIn(file: string): Promise<boolean> {
    if (!this.#forms.length) return false;
    const overlap = Math.max(...this.#forms.map(({ length }) => length));
    return fileHolds(file, (text) => this.#forms.some((form) => text.includes(form)), overlap);
  }

  #valueOf(work: Work, use: SecretUse, signal: AbortSignal): Promise<Buffer> {
    const id = JSON.stringify([
      work.directory,
      work.definition.instance.file.path,
      use.provider,
      use.reference,
      use.account,
    ]);
    let value = this.#values.get(id);
    if (!value || value.isAborted) {
      value = new SharedWork((shared) => this.#fetchAndMask(work, use, shared));
      this.#values.set(id, value);
    }
    return value.wait(signal);
  }

  async #fetchAndMask(work: Work, use: SecretUse, signal: AbortSignal): Promise<Buffer> {
    const content = await this.#fetch(work, use, signal).catch((error) => {
      throw new TaskEnd('failed', `cannot get the secret ${nameOf(work, use)}: ${messageOf(error)}`);
    });
    this.#learn(content);
    return content;
  }

  #learn(content: Buffer): void {
    this.uses.masks.add(content);
    // Whole values only: a line of a multi-line secret, such as a PEM header, is found in innocent files too.
    const { length } = content.toString().trim();
    this.#forms.push(...formsOf(content).filter((form) => form.length >= length));
  }

  async #fetch(work: Work, use: SecretUse, signal: AbortSignal): Promise<Buffer> {
    const { model, request } = this.uses.plan;
    const { caller } = request;
    const { reference } = use;
    if (request.handedSecrets) {
      const handed = request.handedSecrets.find(({ id }) => id === handedId(work, work.secrets.indexOf(use)));
      if (!handed) throw new Error("the run's starter did not send it");
      return Buffer.from(handed.value, 'base64');
    }
    if (use.provider === 'env') {
      const value =
        caller.set[reference] ??
        caller.env[reference] ??
        scopeOf(model, work.definition, caller).dotenvValue(reference);
      if (typeof value === 'object') throw new Error(this.uses.plan.describe([value]).join('\n'));
      if (typeof value !== 'string')
        throw new Error(`the variable ${nameOf(work, use).replace(/^env:/, '')} is not set`);
      return Buffer.from(value);
    }
    if (use.provider !== 'file') return this.#ask(work, use, signal);
    return readSecretFile(reference, work.directory, caller.home);
  }

  /** Without a shell, so a reference stays one argument whatever it holds. */
  async #ask({ definition }: Work, use: SecretUse, signal: AbortSignal): Promise<Buffer> {
    const { model, request } = this.uses.plan;
    const provider = settingOf(model, definition.instance, 'secretProviders', use.provider);
    const command = provider?.fields.command.map(({ value }) => value.replaceAll('{{ref}}', () => use.reference));
    if (!provider || !command?.[0]) throw new Error(`the provider "${use.provider}" has no command`);
    const { instance, fields } = provider;
    const account = settingOf(model, definition.instance, 'secretAccounts', use.account);
    const ofAccount = account?.fields.providers?.find(({ key }) => key.value === use.provider)?.value.env;
    const declared = [
      ...variablesOf(fields.env ?? [], instance),
      ...variablesOf(ofAccount ?? [], account?.instance ?? instance),
    ];
    const problems: Problem[] = [];
    const scope = new Scope(
      new Map(declared.map((variable) => [variable.key.value, variable])),
      { instance, root: model.root },
      request.caller,
      problems,
    );
    if (problems.length) throw new Error(this.uses.plan.describe(problems).join('\n'));
    // What a provider logs in with is a secret too.
    for (const { origin, text } of scope.values.values())
      if (origin !== 'build file' && text.length >= 8) this.uses.masks.add(Buffer.from(text));

    const timeout = durationMs(fields.timeout?.value ?? DEFAULT_TIMEOUT);
    const env = hostVariables(scope, request.caller);
    const { masks } = this.uses;
    const options = { cwd: instance.directory, env, timeout, masks };
    // As written: a reference cannot make another program the built-in one.
    if (!isGithubApp(fields.command.map(({ value }) => value))) return printedBy(command, { ...options, signal });
    const { githubAppToken } = await import('./github-app');
    return withSignals([signal, Math.min(timeout, LONGEST_TIMER_MS)], (limited) =>
      abortable(
        githubAppToken(command.slice(2), {
          env,
          signal: limited,
          readFile: (file) => readSecretFile(file, instance.directory, request.caller.home),
          run: (other, more) => printedBy(other, { ...options, env: { ...more, ...env }, signal: limited }),
          mask: (secret) => masks.add(secret),
        }),
        limited,
      ),
    );
  }

  #key(): Buffer {
    const file = path.join(this.uses.home, 'secret-key');
    try {
      inFolderOf(file, () => fs.writeFileSync(file, randomBytes(32), { flag: 'wx', mode: 0o600 }));
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
    }
    return fs.readFileSync(file);
  }
}

function handedId({ kind, name }: Work, index: number): string {
  return JSON.stringify([kind, name, index]);
}

/** As written, since its reference may hold a value from outside the build file. */
function nameOf(work: Work, use: SecretUse): string {
  const { definition, secrets } = work;
  const login = work.kind === 'task' ? (work.build?.logins.findIndex(({ password }) => password === use) ?? -1) : -1;
  const written =
    definition.fields.secrets?.[secrets.indexOf(use)] ??
    (definition.kind === 'task' ? definition.fields.build?.login?.[login]?.password : undefined);
  return written ? withLiterals(written.from.value, definition.variables) : use.provider;
}
