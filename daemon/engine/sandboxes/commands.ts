// Commands whose output is an answer, and so is bounded.

import path from 'node:path';
import { UserError } from '../../../schema/errors';
import type { Request, Result } from '../../../schema/protocol';
import type { SandboxOutput } from '../../../schema/sandboxes';
import { durationMs, formatSize, LONGEST_TIMER_MS } from '../../../schema/units';
import type { Model } from '../../analysis/model';
import { containerPathOf } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { findByName } from '../../analysis/select';
import { shownImageOf } from '../../analysis/shown';
import { refuseErrors } from '../../analysis/text/positions';
import { expansionOf } from '../../analysis/variables/extension';
import { MaskFilter } from '../../runs/masking';
import { abortable, ignore, orTimeout } from '../../system/async';
import { quoteForShell } from '../../system/quote';
import { Plan } from '../plan/plan';
import { defaultRequest } from '../plan/requests';
import { variablesFor } from '../plan/variables';
import { projectPathOf } from './paths';
import { inImage } from './private-work';
import type { Sandbox } from './sandbox';

const SHELL_NAME = /^[A-Za-z_]\w*$/;

type Bounds = Pick<Request<'sandbox.run'>, 'timeout' | 'maxBytes' | 'input'>;

export function runScript(
  sandbox: Sandbox,
  request: Request<'sandbox.run'>,
  signal: AbortSignal,
): Promise<SandboxOutput> {
  const { workspace } = sandbox.uses;
  const directory =
    request.directory && path.posix.join(containerPathOf(workspace), projectPathOf(workspace, request.directory));
  const script = `exec ${quoteForShell(sandbox.record.shell)} -c ${quoteForShell(request.script)}`;
  return runBounded(sandbox, directory ? `cd ${quoteForShell(directory)} && ${script}` : script, request, signal);
}

export async function runTask(
  sandbox: Sandbox,
  model: Model,
  request: Request<'sandbox.runTask'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.runTask'>> {
  const { record } = sandbox;
  refuseErrors(model, model.problems);
  const definition = findByName(model, 'task', request.task ?? record.task);
  const caller = { ...request.caller, environment: record.environment.name };
  const plan = new Plan(model, { ...defaultRequest(caller), args: request.args }, [definition]);
  const declared = plan.work(definition);
  refuseErrors(model, declared.problems);
  if (!declared.commands.length) {
    const deps = plan.depsOf(declared).map(({ name }) => name);
    throw new UserError(
      `"${declared.name}" has no commands to run${deps.length ? `. Its deps are ${deps.join(', ')}` : ''}`,
    );
  }
  const task = inImage(declared, record.image, plan);
  const output = await runBounded(sandbox, scriptOf(task, plan), request, signal);
  const image = shownImageOf(definition);
  const missing = plan.servicesOf(task).filter(({ name }) => !record.services.includes(name));
  const notes = [
    image && image !== record.image && `it ran in the sandbox's image ${record.image}, and not in ${image}`,
    missing.length && `the sandbox lacks services that it needs: ${missing.map(({ name }) => name).join(', ')}`,
    task.secrets.length && task.name !== record.task && `it had only the secrets of ${record.task}`,
  ];
  return { ...output, notes: notes.filter((note) => typeof note === 'string') };
}

function scriptOf(task: Task, plan: Plan): string {
  const { env, extensions } = variablesFor(task, [], plan);
  const isSettable = ([name]: [string, unknown]) =>
    SHELL_NAME.test(name) && !task.secrets.some((use) => use.env === name);
  const settings = [
    ...Object.entries(env)
      .filter(isSettable)
      .map(([name, value]) => `export ${name}=${quoteForShell(value)}`),
    ...Object.entries(extensions)
      .filter(isSettable)
      .map(([name, each]) => `${name}=${expansionOf(name, each, quoteForShell)}; export ${name}`),
  ];
  const folders = task.outputs
    .filter(({ isFolder }) => isFolder)
    .map((output) => `mkdir -p ${quoteForShell(containerPathOf(output.path))}`);
  const commands = task.commands.map(
    ({ script, directory }) =>
      `(cd ${quoteForShell(containerPathOf(directory))} && exec ${quoteForShell(task.shell ?? '/bin/sh')} -c ${quoteForShell(script)}) || exit`,
  );
  return [...settings, ...folders, ...commands].join('\n');
}

async function runBounded(
  sandbox: Sandbox,
  script: string,
  { timeout, maxBytes, input }: Bounds,
  signal: AbortSignal,
): Promise<SandboxOutput> {
  if (script.includes('\0')) throw new UserError('a command cannot hold a NUL');
  const [kept, filter] = [new Ends(maxBytes), new MaskFilter(sandbox.uses.masks)];
  // One stream keeps the order of the two.
  const streams = `exec 2>&1${input === undefined ? ' </dev/null' : ''}`;
  const attachment = await sandbox.start(`${streams}\n${script}`, {
    output: (data) => void kept.add(filter.push(data)),
  });
  try {
    if (input !== undefined) attachment.write(Buffer.from(input)).then(() => attachment.endInput(), ignore);
    const exitCode = await abortable(
      orTimeout(Math.min(durationMs(timeout), LONGEST_TIMER_MS), attachment.exitCode),
      signal,
    );
    kept.add(filter.flush());
    return { exitCode, timedOut: exitCode === undefined, ...kept.result };
  } finally {
    await attachment.close({ kill: true });
  }
}

/** The start and the end of a stream. */
class Ends {
  #head = Buffer.alloc(0);
  #tail = Buffer.alloc(0);
  #bytes = 0;

  constructor(readonly maxBytes: number) {}

  add(data: Uint8Array): void {
    const half = Math.floor(this.maxBytes / 2);
    const room = half - this.#head.length;
    this.#bytes += data.length;
    if (room) this.#head = Buffer.concat([this.#head, data.subarray(0, room)]);
    this.#tail = Buffer.concat([this.#tail, data.subarray(room)]).subarray(half - this.maxBytes);
  }

  get result(): Pick<SandboxOutput, 'output' | 'omittedBytes'> {
    const omittedBytes = this.#bytes - this.#head.length - this.#tail.length;
    const gap = Buffer.from(omittedBytes ? `\n[${formatSize(omittedBytes)} left out]\n` : '');
    return { output: Buffer.concat([this.#head, gap, this.#tail]).toString(), omittedBytes };
  }
}
