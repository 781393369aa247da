import { isSuccess } from '../../../schema/reports';
import { publishedPorts } from '../../analysis/ports';
import type { Service, Work } from '../../analysis/resolved';
import { imageOf } from '../../cache/key';
import { abortable, ignore } from '../../system/async';
import { visibleItems } from '../places/copy-back';
import { specFor } from '../places/spec';
import { enforcePolicy } from '../plan/policy';
import { targetOf } from '../plan/service-target';
import { imageTaskFor, withPinnedImage } from '../results/images';
import type { Scheduler } from '../run/scheduler';
import { isRelease, type Release } from '../runtime/deployer';
import {
  type ContainerRuntime,
  type LoggedProgress,
  type ReachedService,
  type ServiceHandle,
  type ServiceSpec,
  TaskEnd,
} from '../runtime/runtime';
import { deployerFor, releaseSpecFor } from './releases';
import type { Lease, ServiceStart } from './running-service';

/** Leases that outlast a task, by service name, so that a service is not restarted between two that need it. */
export type Holds = Map<string, Lease>;

/** How one round starts services and how long it keeps them. */
export class ServiceLeases {
  readonly #holds: Holds;
  readonly #held = new Set<Service>();
  readonly #started = new Set<Service>();
  readonly #users = new Map<Service, Set<Work>>();
  readonly #releases: Promise<void>[] = [];
  #isClosed = false;

  constructor(
    readonly round: Scheduler,
    readonly lastingHolds: Holds | undefined,
  ) {
    this.#holds = lastingHolds ?? new Map();
    for (const task of round.plan.tasks) {
      if (!task.definition.needs.length) continue;
      for (const service of round.inspector.servicesOf(task))
        this.#users.set(service, (this.#users.get(service) ?? new Set()).add(task));
    }
  }

  async lease(service: Service): Promise<Lease> {
    const { parts, plan, inspector, run, watch } = this.round;
    const errors = service.problems.filter(({ severity }) => severity === 'error');
    if (errors.length) throw new TaskEnd('failed', plan.describe(errors).join('\n'));
    enforcePolicy(service, plan, parts.settings());
    const runtime = await parts.runtimes.containers(targetOf(service, plan.target));
    const identity = await inspector.identityOf(service);
    // One that is held already would otherwise keep an old definition of what it needs.
    const ofNeeds = await Promise.all(inspector.servicesOf(service).map((need) => inspector.identityOf(need)));
    const lifetime = plan.request.up && !watch ? 'up' : 'run';
    const take = () =>
      parts.services.lease({
        id: idOf(runtime, service),
        name: service.name,
        identity: [identity, ...ofNeeds].join(),
        run: run.id,
        lifetime,
        watch: watch?.id,
        pull: plan.request.pull,
        forwardedPorts: service.form.type === 'forward' ? publishedPorts(service) : undefined,
        openLog: () => parts.runs.openLog(run.id),
        start: (start) => this.#start(runtime, service, { identity, lifetime }, start),
        onChange: (record) => run.updateService(record),
      });
    if (!this.#isClosed && !this.#held.has(service)) {
      this.#held.add(service);
      const earlier = this.#holds.get(service.name);
      this.#holds.set(service.name, take());
      if (earlier) this.#releases.push(earlier.release());
    }
    return take();
  }

  /** For `up`: a release that this process holds already may have been edited by hand since. */
  async renew(service: Service, signal: AbortSignal): Promise<void> {
    const { plan, run, watch } = this.round;
    if (!isRelease(service) || !plan.request.up || watch || this.#started.has(service)) return;
    const { name } = service;
    const activity = (text: string) => run.updateService({ name, phase: 'starting', activity: text });
    const handle = await this.#deploy(service, 'up', { signal, activity, output: ignore });
    handle.detach();
    run.updateService({ name, phase: 'ready', notes: handle.notes });
  }

  /** Lets go of the services that no unfinished task needs. */
  onTaskEnd(task: Work): void {
    if (this.lastingHolds || this.round.plan.request.up) return;
    for (const [service, users] of this.#users) {
      const hold = users.delete(task) && !users.size && this.#holds.get(service.name);
      if (hold) this.#releases.push(hold.release());
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#releases, this.lastingHolds ? undefined : this.releaseHolds()]);
  }

  async releaseHolds(): Promise<void> {
    await Promise.all([...this.#holds.values()].map((hold) => hold.release()));
  }

  async #start(
    runtime: ContainerRuntime,
    service: Service,
    { identity, lifetime }: { identity: string; lifetime: 'run' | 'up' },
    start: ServiceStart,
  ): Promise<ServiceHandle> {
    const { round } = this;
    const { plan } = round;
    round.parts.runs.saveBeforeWork(round.run);
    const leases = [];
    for (const need of plan.needsOf(service)) {
      const lease = await this.lease(need.service);
      start.dependOn(lease);
      leases.push({ need, lease });
    }
    const needs: ReachedService[] = [];
    for (const { need, lease } of leases) needs.push({ ...need, handle: await abortable(lease.ready, start.signal) });

    this.#started.add(service);
    const handle = isRelease(service)
      ? await this.#deploy(service, lifetime, start)
      : await this.#launch(runtime, { service, needs, identity, lifetime }, start);
    start.started(handle);

    const init = service.definition.init && plan.work(service.definition.init.target);
    if (init && handle.isNew) {
      start.activity(`running ${init.name}`);
      const hostName = service.definition.key.value.replaceAll(':', '-');
      const outcome = await round.runInit(init, { hostName, service, handle }, start.signal);
      if (!isSuccess(outcome.phase)) throw new TaskEnd('failed', `its init task ${init.name} failed: ${outcome.error}`);
      await handle.noteInit?.();
    }
    // A run that has replaced what `up` left owes it its ports again.
    if (plan.request.up || start.owesPorts || (handle.isNew && handle.lifetime === 'up')) await handle.publish?.();
    return handle;
  }

  async #launch(
    runtime: ContainerRuntime,
    { service, needs, ...rest }: Pick<ServiceSpec, 'service' | 'needs' | 'identity' | 'lifetime'>,
    start: LoggedProgress,
  ): Promise<ServiceHandle> {
    const { round } = this;
    const { inspector } = round;
    const name = imageOf(service);
    const image = name && !imageTaskFor(inspector, service, name) ? name : undefined;
    if (image) await round.identifyImage(runtime, image, start);
    const spec = await specFor(round, service, needs, start);
    const items = () => visibleItems(inspector, service);
    const handle = await runtime.startService(
      { ...spec, ...rest, service: withPinnedImage(inspector, service), items },
      start,
    );
    // A cluster tells a service's digest without its architecture, which a task's record of the image has.
    if (image && handle.image && !inspector.imageDigest(image)?.startsWith(handle.image))
      inspector.noteImage(image, handle.image);
    return handle;
  }

  async #deploy(release: Release, lifetime: 'run' | 'up', start: LoggedProgress): Promise<ServiceHandle> {
    const { parts, plan, inspector, watch } = this.round;
    const spec = await releaseSpecFor(inspector, release);
    const deployer = await deployerFor(parts, plan, release);
    const end = () => deployer.endRun(release);
    // A watch updates it in place, and keeps it through a bad edit.
    if (watch) {
      const id = idOf(await parts.runtimes.containers(targetOf(release, plan.target)), release);
      watch.releases.set(release.name, () => parts.services.afterLastUse(id, end));
      return deployer.deploy(spec, lifetime, start);
    }
    try {
      const handle = await deployer.deploy(spec, lifetime, start);
      const { stop } = handle;
      return Object.assign(handle, { stop: () => stop().then(end) });
    } catch (error) {
      await end().catch(ignore);
      throw error;
    }
  }
}

function idOf({ target }: ContainerRuntime, { name }: Service): string {
  return `${target}\0${name}`;
}
