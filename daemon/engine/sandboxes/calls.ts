import type { Caller, Request } from '../../../schema/protocol';
import type { SandboxInfo } from '../../../schema/sandboxes';
import type { Model } from '../../analysis/model';
import type { Progress } from '../runtime/progress';
import { apply, changes, diff, sides } from './change-calls';
import { runScript, runTask } from './commands';
import { list, patch, read, search, write } from './file-calls';
import type { Sandbox } from './sandbox';
import type { Named, Sandboxes } from './sandboxes';
import type { Readers } from './spare-shell';
import { watchSandboxes } from './watch';

type Call<On, Asked, Answer> = (on: On, request: Asked, signal: AbortSignal) => Promise<Answer>;

export type SandboxCalls = ReturnType<typeof sandboxCalls>;

/** All that a client can ask of sandboxes. */
export function sandboxCalls(sandboxes: Sandboxes, modelOf: (caller: Caller) => Model) {
  const inOne =
    <Asked extends Named, Answer>(call: Call<Sandbox, Asked, Answer>) =>
    async (request: Asked, signal: AbortSignal) =>
      call(await sandboxes.get(request), request, signal);
  const onChanges =
    <Asked, Answer>(call: Call<Sandboxes, Asked, Answer>) =>
    (request: Asked, signal: AbortSignal) =>
      call(sandboxes, request, signal);
  return {
    tend: (caller: Caller) => sandboxes.tend(caller),
    create: (request: Request<'sandbox.create'>, progress: Progress) =>
      sandboxes.create(modelOf(request.caller), request, progress),
    list: (caller: Caller) => sandboxes.list(caller),
    watch: (caller: Caller, tell: (list: SandboxInfo[]) => void) => watchSandboxes(sandboxes, caller, tell),
    remove: (request: Request<'sandbox.remove'>, signal: AbortSignal) => sandboxes.remove(request, signal),
    attach: async (request: Request<'sandbox.shell'>, readers: Readers) =>
      (await sandboxes.get(request)).attach({ command: request.command, terminal: request.terminal, ...readers }),
    run: inOne(runScript),
    runTask: inOne((sandbox, request: Request<'sandbox.runTask'>, signal) =>
      runTask(sandbox, modelOf(request.caller), request, signal),
    ),
    read: inOne(read),
    write: inOne(write),
    files: inOne(list),
    search: inOne(search),
    patch: inOne(patch),
    changes: onChanges(changes),
    diff: onChanges(diff),
    sides: onChanges(sides),
    apply: onChanges(apply),
  };
}
