import { messageOf } from '../../../schema/errors';
import type { Caller } from '../../../schema/protocol';
import type { ReleaseDiff } from '../../../schema/reports';
import type { ServiceStatus, ServicesReport } from '../../../schema/service-status';
import type { Status } from '../../../schema/status';
import type { Model } from '../../analysis/model';
import type { Service } from '../../analysis/resolved';
import type { Runs } from '../../runs/runs';
import { orTimeout } from '../../system/async';
import type { PlaceRegistry } from '../places/registry';
import { emptyPlan } from '../plan/requests';
import { hasCluster, targetOf } from '../plan/service-target';
import { isRelease, type Release } from '../runtime/deployer';
import type { Sighting } from '../runtime/observer';
import type { ContainerRuntime, Runtimes } from '../runtime/runtime';
import type { Target } from '../runtime/target';
import { type ServicePool, withForwardedPorts } from '../services/service-pool';
import { Drift } from './service-drift';
import { ServiceNews } from './service-news';
import { NO_ANSWER_YET, Site } from './service-site';
import { podStatusOf, serviceStatusOf } from './service-status';

const ONE_LOOK_MS = 15_000;
const NOT_CONNECTED = 'The cluster has not been contacted.';
const NOTHING: Sighting = { services: [], workloads: [] };

interface Uses {
  runtimes: Runtimes;
  pool: ServicePool;
  registry: PlaceRegistry;
  runs: Runs;
  model(): Model;
  compare(release: string, signal: AbortSignal): Promise<ReleaseDiff | undefined>;
}

/** Where a service is observed. A string is the reason why it is not, and undefined that no engine can have it. */
type Where = Site | string | undefined;

/** The status of a project's services and pods, in one caller's environment. */
export class ServiceBoard {
  #declared = new Map<string, { service: Service; where: Where }>();
  #home: Where;
  #needsEngine = false;
  readonly #host: Site;
  #sites = new Map<string, Site>();
  /** Those that were last seen although the build file does not name them. */
  #strays: string[] = [];
  readonly #drifts = new Map<string, Drift>();
  readonly #news = new ServiceNews();
  readonly #undo: (() => void)[] = [];
  #arranging: Promise<void> = Promise.resolve();
  #isClosed = false;

  constructor(
    readonly uses: Uses,
    readonly caller: Caller,
    /** With it, the engines are observed until `close`. */
    readonly onReport?: (report: ServicesReport) => void,
  ) {
    const onChange = onReport && this.#publish;
    this.#host = new Site(uses.runtimes.host, uses.pool, { releases: [], onlyReleases: false, onChange });
    if (onReport) this.#undo.push(uses.pool.onChange(this.#publish), uses.registry.onChange(this.#publish));
  }

  /** Looks once. */
  static async report(uses: Uses, caller: Caller): Promise<ServicesReport> {
    const board = new ServiceBoard(uses, caller);
    try {
      await board.arrange();
      await orTimeout(ONE_LOOK_MS, Promise.all([board.#host, ...board.#sites.values()].map(({ looked }) => looked)));
      // The first report finds the releases that there are to compare.
      board.#report();
      await orTimeout(ONE_LOOK_MS, Promise.all([...board.#drifts.values()].map((drift) => drift.compare())));
      return board.#report();
    } finally {
      board.close();
    }
  }

  /** Reads the build file, to learn which services there are and where to look for them. */
  arrange(): Promise<void> {
    this.#arranging = this.#arranging.then(async () => {
      await this.#arrange().catch((error) => {
        for (const site of this.#sites.values()) site.close();
        [this.#home, this.#needsEngine, this.#sites] = [messageOf(error), true, new Map()];
        for (const entry of this.#declared.values()) if (entry.where !== this.#host) entry.where = this.#home;
      });
      if (this.#isClosed) return this.close();
      this.compareSoon();
      this.#publish();
    });
    return this.#arranging;
  }

  /** The files of a release may have changed. */
  compareSoon(): void {
    for (const drift of this.#drifts.values()) drift.compareSoon();
  }

  close(): void {
    this.#isClosed = true;
    for (const step of this.#undo) step();
    for (const each of [this.#host, ...this.#sites.values(), ...this.#drifts.values()]) each.close();
  }

  async #arrange(): Promise<void> {
    const { caller, uses } = this;
    const plan = emptyPlan(uses.model(), caller);
    const { model, target } = plan;
    const services = [...model.services.values()].map((definition) => plan.work(definition));
    const runtimeOf = async (wanted: Target) =>
      caller.passive && wanted.environment.kind === 'kubernetes'
        ? NOT_CONNECTED
        : uses.runtimes.containers(wanted).catch(messageOf);
    this.#needsEngine =
      target.environment.name !== undefined ||
      [...model.tasks.values(), ...model.services.values()].some(({ fields }) => fields.image);
    // A project without containers is not watched on any engine, unless it may have had some a moment ago.
    const isBroken = model.problems.some(({ severity }) => severity === 'error');
    const isWanted = this.#needsEngine || !this.onReport || isBroken || this.#home instanceof Site;
    const home = isWanted ? await runtimeOf(target) : undefined;
    const homes = new Map<Service, ContainerRuntime | string | undefined>();
    for (const service of services) {
      if (service.form.type === 'container') homes.set(service, home);
      else if (isRelease(service) && hasCluster(service, target))
        homes.set(service, await runtimeOf(targetOf(service, target)));
    }

    const before = this.#sites;
    this.#sites = new Map();
    const siteOf = (runtime: ContainerRuntime | string | undefined): Where => {
      if (typeof runtime !== 'object') return runtime;
      const releases = services.filter((each): each is Release => isRelease(each) && homes.get(each) === runtime);
      const onlyReleases = runtime !== home;
      const key = JSON.stringify([runtime.id, onlyReleases, releases.map(({ name, form }) => [name, form.release])]);
      const site =
        this.#sites.get(key) ??
        before.get(key) ??
        new Site(runtime, uses.pool, { releases, onlyReleases, onChange: this.onReport && this.#publish });
      this.#sites.set(key, site);
      return site;
    };
    this.#home = siteOf(home);
    const whereIs = (service: Service) => (service.form.type === 'host' ? this.#host : siteOf(homes.get(service)));
    this.#declared = new Map(services.map((service) => [service.name, { service, where: whereIs(service) }]));
    for (const [key, site] of before) if (!this.#sites.has(key)) site.close();
  }

  readonly #publish = (): void => {
    if (!this.#isClosed) this.onReport?.(this.#report());
  };

  #report(): ServicesReport {
    const { pool, registry, runtimes } = this.uses;
    const sites = [...this.#sites.values()];
    const atHome = this.#sightingAt(this.#home);
    if (typeof atHome !== 'string') this.#strays = atHome.services.map(({ name }) => name);
    const inProcess = [...pool.forwards, ...runtimes.host.workloads.running].map(({ name }) => name);
    const names = [...new Set([...this.#declared.keys(), ...this.#strays, ...inProcess])];
    for (const site of [this.#host, ...sites]) site.noteTransits(names);
    for (const name of this.#drifts.keys()) if (!this.#declared.has(name)) this.#dropDrift(name);
    this.#news.keepOnly(names);

    const pods = sites.flatMap((site) => {
      const sighting = this.#sightingAt(site);
      const isOnCluster = site.runtime.kind === 'kubernetes';
      return (typeof sighting === 'string' ? [] : sighting.workloads).map((workload) =>
        this.#masked(podStatusOf(workload, { isOnCluster, isKept: registry.keepsFailure(workload.name) })),
      );
    });
    const reasons = [this.#needsEngine ? this.#home : undefined, ...[...this.#declared.values()].map((e) => e.where)]
      .map((where) => (where instanceof Site ? where.sighting : where))
      .filter((reason) => typeof reason === 'string');
    return {
      environment: this.caller.environment,
      services: names.map((name) => this.#statusOf(name)),
      // A release's pod may be in the environment's namespace although its inventory is not.
      pods: [...new Map(pods.map((pod) => [pod.name, pod])).values()],
      troubles: [...new Set(reasons)].filter((reason) => reason !== NOT_CONNECTED && reason !== NO_ANSWER_YET),
      awaitsConnect: reasons.includes(NOT_CONNECTED),
    };
  }

  #sightingAt(where: Where): Sighting | string {
    if (!(where instanceof Site)) return where ?? NOTHING;
    const { sighting, runtime, pool } = where;
    if (typeof sighting === 'string') return sighting;
    return { ...sighting, workloads: sighting.workloads.map((each) => withForwardedPorts(each, runtime, pool)) };
  }

  #statusOf(name: string): ServiceStatus {
    const { service: declared, where: expected } = this.#declared.get(name) ?? { where: this.#home };
    const where = this.uses.runtimes.host.workloads.running.some((each) => each.name === name) ? this.#host : expected;
    const site = where instanceof Site ? where : undefined;
    const sighting = this.#sightingAt(where);
    const { services, workloads } = typeof sighting === 'string' ? NOTHING : sighting;
    const handling = this.uses.pool.forwardHandlingOf(name) ?? site?.handlingOf(name);
    const revision = services.find((seen) => seen.name === name)?.revision;
    if (revision === undefined || !declared || handling?.phase === 'starting') this.#dropDrift(name);
    else this.#driftOf(name).noteRevision(revision);

    const wasUp = site !== undefined && this.#news.wasUp(name);
    const status = serviceStatusOf({ name, declared, sighting, handling, wasUp, diff: this.#drifts.get(name)?.diff });
    return this.#news.take(this.#masked(status), workloads, site?.observedAt);
  }

  /** A healthcheck or a crash may have printed a secret. */
  #masked<S extends Status>(status: S): S {
    const { masks } = this.uses.runs;
    return { ...status, text: masks.hide(status.text), details: status.details.map((line) => masks.hide(line)) };
  }

  #driftOf(name: string): Drift {
    const drift =
      this.#drifts.get(name) ??
      new Drift({ compare: (signal) => this.uses.compare(name, signal), onChange: this.#publish });
    this.#drifts.set(name, drift);
    return drift;
  }

  #dropDrift(name: string): void {
    this.#drifts.get(name)?.close();
    this.#drifts.delete(name);
  }
}
