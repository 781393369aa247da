import { UserError } from '../../../schema/errors';
import type { RunRequest } from '../../../schema/protocol';
import { formatDiagnostic } from '../../../schema/reports';
import { resolveEnvironment } from '../../analysis/environments';
import { closureOf, edgesOf, inOrder } from '../../analysis/graph';
import { withDebugCommand } from '../../analysis/keys/debug';
import { membersOf, withoutGroups } from '../../analysis/members';
import type { Definition, Model } from '../../analysis/model';
import type { Problem } from '../../analysis/problem';
import { resolve } from '../../analysis/resolve';
import type { Service, Task, Work } from '../../analysis/resolved';
import { diagnosticsOf } from '../../analysis/text/positions';
import { DEFAULT_HOST_SHELL, dialectOf, QUOTE } from '../../system/quote';
import type { Target } from '../runtime/target';
import { TaskEnd } from '../runtime/task-end';
import { inHostImage, isHosted, workingTreeFor } from './hosted';
import { PathIndex, projectIndexOf } from './path-index';

export interface Need {
  hostName: string;
  service: Service;
}

export interface HandedSecret {
  id: string;
  /** In base64. */
  value: string;
}

/** A worker on a cluster adds what no client can ask for. */
export interface PlanRequest extends RunRequest {
  handedSecrets?: HandedSecret[];
  worker?: {
    /** In place of the environment's. */
    cluster: { kubeconfig: string; namespace: string };
    /** The files and folders that a host task sees without naming them. */
    tree: ReadonlySet<string>;
  };
}

/** What is to become of a plan's targets. */
export type Goal = { kind: 'run' } | { kind: 'up' } | ({ kind: 'package' } & NonNullable<RunRequest['package']>);

export function goalOf(request: RunRequest): Goal {
  return request.package ? { kind: 'package', ...request.package } : { kind: request.up ? 'up' : 'run' };
}

/** What one request is about: its targets and all that they reach, resolved for its caller. */
export class Plan {
  /** Each after what it depends on. */
  readonly order: Work[];
  readonly tasks: Task[];
  readonly targets: Work[];
  readonly goal: Goal;
  readonly target: Target;
  readonly hasImageTasks: boolean;
  readonly hasLazyOutputs: boolean;
  readonly #works = new Map<Definition, Work>();
  readonly #selected: Definition[];
  #members: Set<Definition> | undefined;
  #paths: PathIndex | undefined;
  #projectPaths: PathIndex | undefined;

  constructor(
    readonly model: Model,
    readonly request: PlanRequest,
    selected: Definition[],
  ) {
    const { caller, args } = request;
    const only = request.only && new Set(request.only);
    const targets = only ? withoutGroups(selected).filter(({ name }) => only.has(name)) : selected;
    this.#selected = selected;
    this.goal = goalOf(request);
    const environment = resolveEnvironment(model, caller.environment, caller);
    if (environment.kind === 'kubernetes') Object.assign(environment.cluster, request.worker?.cluster);
    this.target = { caller, environment };
    if (request.debug && targets[0]?.kind === 'task') this.#works.set(targets[0], this.forDebugger(targets[0]));
    if (args.length) this.#passArguments(args);
    this.order = inOrder(targets).map((definition) => this.work(definition));
    this.tasks = this.order.filter((work) => work.kind === 'task');
    this.targets = targets.map((definition) => this.work(definition));
    this.hasImageTasks = this.tasks.some(({ build }) => build);
    this.hasLazyOutputs = this.tasks.some(({ outputs }) => outputs.some(({ isLazy }) => isLazy));
  }

  get workspace(): string {
    return this.model.root.directory;
  }

  work<D extends Definition>(definition: D): D extends { kind: 'task' } ? Task : Service {
    let work = this.#works.get(definition);
    if (!work) {
      const hosted = this.request.remote ? inHostImage(definition, this.target.environment) : definition;
      work = resolve(this.model, hosted, this.request.caller);
      if (hosted !== definition) work = { ...work, definition } as Work;
      this.#works.set(definition, work);
    }
    return work as D extends { kind: 'task' } ? Task : Service;
  }

  /** The work as it runs under a debugger, where a pause may last for any time. */
  forDebugger<D extends Definition>(definition: D): D extends { kind: 'task' } ? Task : Service {
    const work = resolve(this.model, withDebugCommand(definition), this.request.caller);
    return { ...work, definition, timeoutMs: 0 } as unknown as D extends { kind: 'task' } ? Task : Service;
  }

  /** Whether it was selected, by itself or as a member of a group. */
  isAskedFor({ definition }: Work): boolean {
    this.#members ??= new Set(membersOf(this.#selected));
    return this.#members.has(definition);
  }

  /** A group passes over the members that take none. */
  #passArguments(args: string[]): void {
    const takers = new Set<Definition>();
    for (const selected of this.#selected) {
      const members = membersOf([selected]).filter(
        (each) =>
          each === selected || (each.kind === 'task' && each.fields.cmds?.length && each.fields.args?.value !== false),
      );
      for (const taker of members.length ? members : [selected]) takers.add(taker);
    }
    for (const taker of takers) this.#works.set(taker, withArguments(this.work(taker), args));
  }

  isDebugged(work: Work): boolean {
    return !!this.request.debug && this.targets.includes(work);
  }

  depsOf(work: Work): Task[] {
    return work.definition.deps.map(({ target }) => this.work(target));
  }

  /** The deps that count in its key. */
  keyedDepsOf(work: Work): Task[] {
    return work.definition.deps.flatMap(({ target, isOrderOnly }) => (isOrderOnly ? [] : this.work(target)));
  }

  needsOf(work: Work): Need[] {
    return work.definition.needs.map(({ hostName, target }) => ({ hostName, service: this.work(target) }));
  }

  prerequisitesOf(work: Work): Work[] {
    return edgesOf(work.definition).map(({ target }) => this.work(target));
  }

  /** The work and the deps whose files it sees. An image task hands on its outputs alone: the rest is in the image. */
  visibleTo(work: Work): Work[] {
    const reached = new Set([work]);
    for (const each of reached)
      if (!(each.kind === 'task' && each.build)) for (const dep of this.depsOf(each)) reached.add(dep);
    const owners = [...reached].map((each) =>
      each.kind === 'task' && each.build ? { ...each, sources: { includes: [], excludes: [] } } : each,
    );
    const { worker } = this.request;
    return worker && work.kind === 'task' && isHosted(work) ? [...owners, workingTreeFor(work, worker.tree)] : owners;
  }

  /** All deps, however far. */
  inheritedBy(work: Work): Task[] {
    return [...closureOf(this.depsOf(work), (task) => this.depsOf(task))];
  }

  keyedInheritedBy(work: Work): Task[] {
    return [...closureOf(this.keyedDepsOf(work), (task) => this.keyedDepsOf(task))];
  }

  /** Services that a task or service needs, however indirectly, each after its own needs. */
  servicesOf(work: Work): Service[] {
    const reached = new Set<Work>([work]);
    for (const current of reached) {
      for (const next of this.prerequisitesOf(current)) if (next.kind === 'service') reached.add(next);
    }
    return [...reached].slice(1).reverse() as Service[];
  }

  /** Of the planned work. */
  get paths(): PathIndex {
    this.#paths ??= new PathIndex(this.order);
    return this.#paths;
  }

  /** Of the whole project. */
  get projectPaths(): PathIndex {
    this.#projectPaths ??= projectIndexOf(this.model, this.request.caller);
    return this.#projectPaths;
  }

  /** Of the files, and of what the plan reaches. */
  get problems(): Problem[] {
    const inits = this.order.flatMap(({ definition }) =>
      definition.kind === 'service' && definition.init ? [this.work(definition.init.target)] : [],
    );
    return [...this.model.problems, ...[...this.order, ...inits].flatMap(({ problems }) => problems)];
  }

  /** Ends work that has an error of its own, such as an unset variable. */
  refuseBroken({ problems }: Work): void {
    const errors = problems.filter(({ severity }) => severity === 'error');
    if (errors.length) throw new TaskEnd('failed', this.describe(errors).join('\n'));
  }

  describe(problems: Problem[]): string[] {
    return diagnosticsOf(this.model, problems).map(formatDiagnostic);
  }
}

function withArguments(work: Work, args: string[]): Work {
  const last = work.kind === 'task' ? (work.commands.find(({ isMain }) => isMain) ?? work.commands.at(-1)) : undefined;
  if (work.kind !== 'task' || !last) throw new UserError(`"${work.name}" has no command to pass arguments to`);
  if (work.definition.fields.args?.value === false)
    throw new UserError(`"${work.name}" takes no arguments: it has "args: false"`);
  const quote = QUOTE[dialectOf(work.shell ?? (work.image ? 'sh' : DEFAULT_HOST_SHELL))];
  const script = [last.script.trimEnd(), ...args.map(quote)].join(' ');
  return { ...work, commands: work.commands.map((each) => (each === last ? { ...last, script } : each)) };
}

/** Whether it is a task with a line in a run's record. */
export function isShown({ kind, definition }: Work): boolean {
  return kind === 'task' && !definition.imported?.transit;
}
