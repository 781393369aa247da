import { messageOf } from '../../../schema/errors';
import type { ServiceRecord } from '../../../schema/reports';
import { publishedPorts } from '../../analysis/keys/ports';
import type { Service, Task, Work } from '../../analysis/resolved';
import type { Run } from '../../runs/run';
import type { Runs } from '../../runs/runs';
import { abortable, ignore } from '../../system/async';
import type { CleanupStack } from '../../system/cleanup';
import type { DebuggingOf } from '../places/debug/debugging';
import type { PlaceOpener, ReadyNeed } from '../places/opener';
import type { Terminals } from '../places/terminals';
import { connectionOf } from '../plan/connection';
import type { Need, Plan } from '../plan/plan';
import { runtimeOf } from '../plan/service-target';
import type { Fingerprinter } from '../results/fingerprinter';
import { isRelease } from '../runtime/deployer';
import type { Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import type { ServiceSpec } from '../runtime/services';
import { isTaskEnd, TaskEnd } from '../runtime/task-end';
import type { LiveSync } from '../sync/live-sync';
import { untilHealthy } from './health';
import type { ServiceLauncher } from './launcher';
import { type Lease, type LeaseRequest, type ServiceRecipe, withNeeds } from './lease';
import { type ServicePool, serviceId } from './service-pool';

/** Leases that outlast a task, by service name, so that a service is not restarted between two tasks that need it. */
export type Holds = Map<string, Lease>;

/** What a watch keeps from one round to the next. */
export interface WatchedServices {
  id: string;
  /** How to remove each release that it has deployed, by service name. */
  releases: Map<string, () => Promise<void>>;
  /** The services that the user has stopped. Only a task that needs one starts it again. */
  stopped: Set<string>;
  onCrash(message: string): void;
}

interface Uses {
  plan: Plan;
  run: Run;
  runs: Runs;
  pool: ServicePool;
  launcher: ServiceLauncher;
  fingerprinter: Fingerprinter;
  places: PlaceOpener;
  runtimes: Runtimes;
  terminals: Terminals;
  debuggingOf: DebuggingOf;
  /** With it, services stay until the owner of this map lets them go. */
  holds?: Holds;
  watch?: WatchedServices;
  /** The name of a service that this run starts anew. */
  restart?: string;
  sync?: LiveSync;
}

/** The task or sandbox that services are started for. */
export interface Dependent extends Progress {
  /** Gets the steps that release the leases. */
  held: CleanupStack;
  onChange?(record: ServiceRecord): void;
  /** One of the services did not start, or has crashed. */
  onLoss?(reason: TaskEnd): void;
}

/** Which services one run holds, and for how long. */
export class ServiceLeases {
  readonly #holds: Holds;
  readonly #held = new Set<Service>();
  readonly #started = new Set<Service>();
  readonly #users = new Map<Service, Set<Work>>();
  readonly #releasing: Promise<void>[] = [];
  #isClosed = false;

  constructor(readonly uses: Uses) {
    this.#holds = uses.holds ?? new Map();
    for (const task of uses.plan.tasks) {
      if (!task.definition.needs.length) continue;
      for (const service of uses.plan.servicesOf(task))
        this.#users.set(service, (this.#users.get(service) ?? new Set()).add(task));
    }
  }

  /** Resolves when all that the task needs is ready. `initOf` is the service that is starting, for its init task. */
  async reach(task: Task, dependent: Dependent, initOf?: ReadyNeed): Promise<ReadyNeed[]> {
    const reached = this.uses.plan.needsOf(task).map(async (need): Promise<ReadyNeed> => {
      if (initOf?.service === need.service) return { ...initOf, ...need };
      const lease = await this.#lease(need.service, dependent);
      dependent.held.add(() => lease.release());
      lease.onCrash((message) => dependent.onLoss?.(new TaskEnd('failed', message)));
      if (!task.image) lease.followRestarts();
      dependent.activity(`waiting for ${need.service.name}`);
      const ready = await abortable(lease.ready, dependent.signal);
      await lease.catchUp(dependent.signal);
      return { ...ready, ...need };
    });
    for (const each of reached)
      each.catch((error) => dependent.onLoss?.(isTaskEnd(error) ? error : new TaskEnd('failed', messageOf(error))));
    // A lease that was taken after a failure had been thrown would never be released.
    await Promise.allSettled(reached);
    const needs = await Promise.all(reached);
    if (initOf && !needs.some(({ service }) => service === initOf.service)) needs.push(initOf);
    if (!task.image) for (const { forwarder } of needs) await forwarder?.listen();
    return needs;
  }

  /** Whether the run starts it, and does not leave that to a task that needs it and has to run. */
  isWanted(service: Service): boolean {
    const { plan, watch, restart } = this.uses;
    if (watch?.stopped.has(service.name)) return false;
    if (plan.targets.includes(service) || restart === service.name) return true;
    // What needs it in a watch may go on running, and then never asks for it again.
    const users = [...(this.#users.get(service) ?? [])];
    return (
      !!watch && this.#holds.has(service.name) && (plan.goal.kind === 'up' || users.some((user) => user.continuous))
    );
  }

  async start(service: Service, signal: AbortSignal): Promise<void> {
    const { plan, run, launcher, watch } = this.uses;
    const lease = await this.#lease(service, { signal });
    if (plan.isDebugged(service)) return holdUntilCrash(lease, signal);
    const { forwarder } = await abortable(lease.ready, signal).finally(() => lease.release());
    // It may have joined what a run has started, which opens no ports.
    if (watch && plan.goal.kind === 'up' && !lease.hasEnded) await forwarder?.listen();
    if (!isRelease(service) || plan.goal.kind !== 'up' || watch || this.#started.has(service)) return;

    // This process was holding the release already, and it may have been edited by hand since.
    const { name } = service;
    const activity = (text: string) => run.updateService({ name, phase: 'starting', activity: text });
    const progress = { signal, activity, output: ignore };
    const driver = await launcher.findRelease(service, progress);
    try {
      await driver.create('up');
      run.updateService({ name, phase: 'ready', notes: (await untilHealthy(driver, service, progress)).notes });
    } finally {
      driver.detach();
    }
  }

  /** Lets go of the services that no unfinished task needs. */
  onTaskEnd(task: Work): void {
    if (this.uses.holds || this.uses.plan.goal.kind === 'up') return;
    for (const [service, users] of this.#users) {
      const hold = users.delete(task) && !users.size && this.#holds.get(service.name);
      if (hold) this.#releasing.push(hold.release());
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#releasing, this.uses.holds ? undefined : releaseAll(this.#holds)]);
    for (const target of this.uses.plan.targets) await this.uses.debuggingOf(target)?.close();
  }

  /** A service on the host outlives a need that is replaced, so each of its users sees to those needs as well. */
  async #lease(service: Service, dependent: Pick<Dependent, 'signal' | 'onChange'>): Promise<Lease> {
    const own = await this.#leaseAlone(service, dependent);
    if (service.form.type !== 'host') return own;
    const needs: Lease[] = [];
    try {
      for (const { service: needed } of this.uses.plan.needsOf(service))
        if (!this.uses.watch?.stopped.has(needed.name)) needs.push(await this.#lease(needed, dependent));
    } catch (error) {
      await withNeeds(own, needs).release();
      throw error;
    }
    return withNeeds(own, needs);
  }

  async #leaseAlone(service: Service, dependent: Pick<Dependent, 'signal' | 'onChange'>): Promise<Lease> {
    const { plan, run, pool, fingerprinter, places, runtimes, watch } = this.uses;
    plan.refuseBroken(service);
    places.enforcePolicy(service);
    const id = serviceId(await runtimeOf(service, plan.target, runtimes), service.name);
    const isOnHost = service.form.type === 'host';
    // With those of its needs, or an instance that is held already would keep their old definitions.
    const identities = await Promise.all(
      [service, ...(isOnHost ? [] : plan.servicesOf(service))].map((each) => fingerprinter.identityOf(each, dependent)),
    );
    if (isOnHost) {
      const ports = JSON.stringify(plan.needsOf(service).map((need) => [need.hostName, publishedPorts(need.service)]));
      identities.push({ whole: ports, shape: ports });
    }
    const lifetime = plan.goal.kind === 'up' && !watch && !plan.request.debug ? 'up' : 'run';
    const ownIdentity = identities[0]?.whole ?? '';
    const request: LeaseRequest = {
      id,
      service,
      identity: identities.map(({ whole }) => whole).join(),
      ownIdentity,
      shape: identities.map(({ shape }) => shape).join(),
      run: run.id,
      user: run.record.title,
      lifetime,
      watch: watch?.id,
      pull: plan.request.pull,
      // A release is brought up to date in place.
      restart: this.uses.restart === service.name && !isRelease(service),
      isDebugged: plan.isDebugged(service),
      recipe: this.#recipeOf(service, id, {
        identity: ownIdentity,
        hasDependents: lifetime === 'run',
        isWatched: !!watch,
      }),
      onChange: (record) => run.updateService(record),
    };
    if (!this.#isClosed && !this.#held.has(service)) {
      this.#held.add(service);
      const earlier = this.#holds.get(service.name);
      const hold = pool.lease(request);
      hold.followRestarts();
      hold.onCrash((message, isAsked) => {
        if (isAsked) watch?.stopped.add(service.name);
        watch?.onCrash(
          isAsked ? `service ${service.name} was stopped. "swage restart ${service.name}" starts it again.` : message,
        );
      });
      watch?.stopped.delete(service.name);
      this.#holds.set(service.name, hold);
      hold.ready.then((ready) => this.uses.sync?.followService(service, ready, hold.noteSyncTrouble), ignore);
      // Until the new hold has joined, the earlier one keeps an instance that can be renewed from stopping.
      if (earlier) this.#releasing.push(hold.joined.then(() => earlier.release()));
    }
    return pool.lease({ ...request, onChange: dependent.onChange ?? request.onChange });
  }

  #recipeOf(
    service: Service,
    id: string,
    given: Pick<ServiceSpec, 'identity' | 'hasDependents' | 'isWatched'>,
  ): ServiceRecipe {
    const { plan, run, runs, pool, launcher, terminals, watch } = this.uses;
    // A watch updates a release in place and keeps it through a bad edit, so the watch removes it.
    const keeper = isRelease(service) ? watch : undefined;
    return {
      publishes: plan.goal.kind === 'up',
      isKept: keeper !== undefined,
      openLog() {
        const connected = service.form.type === 'host' ? connectionOf(service, plan) : undefined;
        const log = runs.openLog(run.id, { isTerminal: !!connected?.terminal });
        return { log, terminal: connected && terminals.open(service.name, log.id, connected) };
      },
      initialise: (...args) => launcher.initialise(service, ...args),
      renewNeeds: async (signal) => {
        for (const need of plan.needsOf(service)) {
          const lease = await this.#lease(need.service, { signal });
          await abortable(lease.ready, signal).finally(() => lease.release());
        }
      },
      catchUp: async (ready, signal) => this.uses.sync?.catchUp(service, ready, signal),
      restartInPlace: async (copies, signal) => {
        const restarting = this.uses.sync?.restart(copies, signal) ?? Promise.resolve(false);
        return restarting.catch((error) => {
          if (!signal.aborted)
            run.warn(`service ${service.name} is replaced, not restarted in place: ${messageOf(error)}`);
          return false;
        });
      },
      find: async (progress, dependOn, terminal) => {
        runs.saveBeforeWork(run);
        const leases = new Map<Need, Lease>();
        for (const need of plan.needsOf(service)) {
          const lease = await this.#lease(need.service, progress);
          dependOn(lease);
          leases.set(need, lease);
        }
        const needs: ReadyNeed[] = [];
        for (const [need, lease] of leases) needs.push({ ...(await abortable(lease.ready, progress.signal)), ...need });
        this.#started.add(service);
        const driver = await launcher.find(
          service,
          { ...given, needs, connect: terminal?.connect.bind(terminal) },
          progress,
        );
        keeper?.releases.set(service.name, () => pool.afterLastUse(id, () => driver.remove()));
        return driver;
      },
    };
  }
}

async function holdUntilCrash(lease: Lease, signal: AbortSignal): Promise<never> {
  const crashed = new Promise<string>((resolve) => lease.onCrash(resolve));
  const ended = lease.ready.then(() => crashed);
  throw new TaskEnd('failed', await abortable(ended, signal).finally(() => lease.release()));
}

export async function releaseAll(holds: Holds): Promise<void> {
  await Promise.all([...holds.values()].map((hold) => hold.release()));
}
