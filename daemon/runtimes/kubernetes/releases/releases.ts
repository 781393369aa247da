import { isDeepStrictEqual } from 'node:util';
import { WITHOUT_PODS, type Workload } from '../../../../schema/reports';
import type { Deployer, Release, ReleaseSpec, Removal, RemovalOptions } from '../../../engine/runtime/deployer';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import type { ServiceDriver } from '../../../engine/runtime/services';
import { isTaskEnd, TaskEnd } from '../../../engine/runtime/task-end';
import { abortable } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { SELF } from '../../../system/owner';
import { isOrphan, LABEL } from '../../container/labels';
import { hasStatus } from '../client/api';
import type { Cluster } from '../client/cluster';
import { differencesOf } from './differences';
import { Discovery } from './discovery';
import { Inventory } from './inventory';
import { reachOf } from './reach';
import { ReleaseCopies } from './release-copies';
import { ReleaseUpdate } from './release-update';
import { lookAtRelease, podsOfRelease } from './sighting';
import { takeDown } from './take-down';

/** The releases whose inventories are in one namespace. */
export class Releases implements Deployer {
  readonly #sweeps = new Map<string, Promise<unknown>>();

  constructor(
    readonly cluster: Cluster,
    /** Resolves when what dead processes left has been cleared away, or is slow to go. */
    readonly contact: () => Promise<void>,
  ) {}

  async find(spec: ReleaseSpec, progress: LoggedProgress): Promise<ServiceDriver> {
    await abortable(this.contact(), progress.signal);
    const sweep = this.#sweeps.get(Inventory.nameOf(this.cluster, spec.release));
    if (sweep) {
      progress.activity('removing what an interrupted run left of it');
      await abortable(sweep, progress.signal);
    }
    const inventory = await Inventory.of(this.cluster, spec.release, progress.signal);
    const { cluster } = this;
    const following = new AbortController();
    const update = new ReleaseUpdate(spec, inventory, progress, following.signal);
    let reach: ReturnType<typeof reachOf> = {};
    let markInitialised = async () => {};
    const detach = () => {
      following.abort();
      reach.forwarder?.close();
    };
    // A named release counts as up, since others may be using it.
    const isUp = inventory.isNamed || (inventory.contents.isUp && inventory.labels[LABEL.lifetime] === 'up');
    return {
      // Only applying it tells whether it differs.
      found: { isUp, isEqual: false, owesInit: !!inventory.contents.owesInit },
      create: async (lifetime) => {
        try {
          reach = reachOf(this.cluster, spec.release, await inventory.locked(() => update.run(lifetime), progress));
        } catch (error) {
          if (progress.signal.aborted || !isTaskEnd(error) || !update.notes.length) throw error;
          throw new TaskEnd(error.phase, `${error.message}\nDone before that: ${update.notes.join(', ')}`);
        }
        const { contents } = inventory;
        // If somebody has changed the release since, the init that has passed was not for that change.
        const mark = async () => {
          if (isDeepStrictEqual(inventory.contents, contents))
            await inventory.save({ ...contents, owesInit: undefined }, lifetime);
        };
        if (contents.owesInit) markInitialised = () => inventory.locked(mark, progress);
      },
      async untilReady() {
        const { notes, hasChanged } = update;
        const copies = spec.release.form.sync.length
          ? new ReleaseCopies(cluster, update.workloads, following.signal)
          : undefined;
        return {
          ...reach,
          copies,
          isUnchanged: !hasChanged,
          notes: hasChanged ? notes : ['nothing changed', ...notes],
        };
      },
      markInitialised: () => markInitialised(),
      detach,
      remove: async () => {
        detach();
        const now = await Inventory.of(this.cluster, spec.release);
        if (now.labels[LABEL.owner] === SELF) await takeDown(now, {});
      },
    };
  }

  async diff(spec: ReleaseSpec, signal: AbortSignal) {
    const inventory = await Inventory.of(this.cluster, spec.release, signal);
    return { deployed: inventory.contents.isUp, changes: await differencesOf(spec, inventory, signal) };
  }

  async remove(release: Release | string[] | undefined, options: RemovalOptions): Promise<Removal> {
    const inventories =
      !release || Array.isArray(release)
        ? (await this.#ofWorkspace()).filter(({ service }) => release?.includes(service) ?? true)
        : [await Inventory.of(this.cluster, release)];
    const removal: Removal = { stopped: [], notes: [] };
    // One that a run has deployed for itself goes with that run.
    for (const inventory of inventories.filter(({ labels }) => !labels[LABEL.owner] || isOrphan(labels))) {
      if (!inventory.exists) continue;
      await inventory.locked(async () => {
        const { isUp, objects } = inventory.contents;
        const notes = await takeDown(inventory, options);
        if (isUp || notes.length < objects.length) removal.stopped.push(inventory.service);
        removal.notes.push(...notes);
      });
    }
    return removal;
  }

  /** What cannot be removed stays listed, for the next sweep or for `down`, which names the cause. */
  async sweep(): Promise<void> {
    for (const inventory of await this.#ofWorkspace()) {
      const { name, labels } = inventory;
      if (!isOrphan(labels) || this.#sweeps.has(name)) continue;
      this.#sweeps.set(
        name,
        takeDown(inventory, {})
          .catch(logFailure(`removing the release ${name}`))
          .finally(() => this.#sweeps.delete(name)),
      );
    }
    await Promise.all(this.#sweeps.values());
  }

  async workloads(release: Release): Promise<Workload[]> {
    const inventory = await Inventory.of(this.cluster, release);
    if (!inventory.contents.isUp) return [];
    const pods = await podsOfRelease(inventory);
    const { name } = release;
    const about = { kind: 'service', name, lifetime: inventory.lifetime } as const;
    if (pods.length) return pods;
    const { service } = await lookAtRelease(inventory, new Discovery(this.cluster.api));
    return [{ id: name, phase: WITHOUT_PODS, ready: !service.trouble, containers: [], ports: [], ...about }];
  }

  /** A Role may leave out ConfigMaps if its project has no release. */
  #ofWorkspace(): Promise<Inventory[]> {
    return Inventory.ofWorkspace(this.cluster).catch((error) => (hasStatus(error, 403) ? [] : Promise.reject(error)));
  }
}
