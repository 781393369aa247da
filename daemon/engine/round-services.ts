import { isSuccess } from '../../schema/reports';
import { publishedPorts } from '../analysis/ports';
import type { Service, Work } from '../analysis/resolved';
import { imageOf } from '../cache/key';
import { abortable } from '../system/async';
import { enforcePolicy } from './policy';
import type { Round } from './round';
import { type ContainerRuntime, type ReachedService, type ServiceHandle, type Target, TaskEnd } from './runtime';
import type { Lease, ServiceStart } from './service-pool';
import { specFor } from './spec';
import { visibleItems } from './transfer';

/** Leases that outlast a task, by service name, so that a service is not restarted between two that need it. */
export type Holds = Map<string, Lease>;

/** How one round starts services and how long it keeps them. */
export class RoundServices {
  readonly #holds: Holds;
  readonly #held = new Set<Service>();
  readonly #users = new Map<Service, Set<Work>>();
  readonly #releases: Promise<void>[] = [];
  #isClosed = false;

  constructor(
    readonly round: Round,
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
    const lifetime = plan.request.up && !watch ? 'up' : 'run';
    const take = () =>
      parts.services.lease({
        id: `${runtime.target}\0${service.name}`,
        name: service.name,
        identity,
        lifetime,
        watch: watch?.id,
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
    const { plan, inspector } = round;
    round.parts.runs.saveBeforeWork(round.run);
    const leases = [];
    for (const need of plan.needsOf(service)) {
      const lease = await this.lease(need.service);
      start.dependOn(lease);
      leases.push({ need, lease });
    }
    const needs: ReachedService[] = [];
    for (const { need, lease } of leases) needs.push({ ...need, handle: await abortable(lease.ready, start.signal) });

    const image = imageOf(service);
    if (image) await round.identifyImage(runtime, image, start);
    const spec = await specFor(round, service, needs, start);
    const items = () => visibleItems(inspector, service);
    const handle = await runtime.startService({ ...spec, service, identity, lifetime, items }, start);
    start.started(handle);
    // A cluster tells a service's digest without its architecture, which a task's record of the image has.
    if (image && handle.image && !inspector.imageDigest(image)?.startsWith(handle.image))
      inspector.noteImage(image, handle.image);

    const init = service.definition.init && plan.work(service.definition.init.target);
    if (init && handle.isNew) {
      start.activity(`running ${init.name}`);
      const hostName = service.definition.key.value.replaceAll(':', '-');
      const outcome = await round.runInit(init, { hostName, service, handle }, start.signal);
      if (!isSuccess(outcome.phase)) throw new TaskEnd('failed', `its init task ${init.name} failed: ${outcome.error}`);
    }
    // A run that has replaced what `up` left owes it its ports again.
    if (plan.request.up || (handle.isNew && handle.lifetime === 'up')) await handle.publish?.();
    return handle;
  }
}

/** A port forward goes to a cluster whatever the environment is; its own keys win over the environment's. */
export function targetOf({ form, name }: Service, target: Target): Target {
  if (form.type !== 'forward') return target;
  const inherited = target.environment.kind === 'kubernetes' ? target.environment.cluster : undefined;
  const context = form.context ?? inherited?.context;
  if (!context)
    throw new TaskEnd('scheduling-failed', `service ${name} needs a "context", or a Kubernetes environment`);
  const cluster = {
    context,
    namespace: form.namespace ?? inherited?.namespace,
    kubeconfig: form.kubeconfig ?? inherited?.kubeconfig,
  };
  return { ...target, environment: { kind: 'kubernetes', cluster, routes: [] } };
}
