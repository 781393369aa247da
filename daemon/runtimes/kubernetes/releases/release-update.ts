import type { V1PodSpec } from '@kubernetes/client-node';
import type { SyncRule } from '../../../analysis/resolved';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import { sleep } from '../../../system/async';
import { ApiError } from '../client/api';
import { selectorText } from '../client/selector';
import { fieldManagerOf } from './declared-fields';
import { Discovery } from './discovery';
import type { Inventory, Listed } from './inventory';
import { jsonForYaml } from './json-text';
import {
  type AnyObject,
  describeRef,
  idOf,
  inStages,
  isWorkload,
  JOB,
  OWNER_ANNOTATION,
  podSpecOf,
  stageOf,
  typeOf,
} from './objects';
import { deleteAll, keptNote, leftoversAmong } from './pruning';
import { Readiness } from './readiness';
import { WorkloadPods } from './release-pods';
import { refuse, render } from './render';
import { isChange, Planner, type Step } from './steps';

const POLL_MS = 250;
/** How long a new definition may take to be served, and a changed one to take effect. */
const SERVED_TIMEOUT_MS = 30_000;
const CHANGED_DEFINITION_MS = 3000;
/** Nodes learn of a Service's new pods up to a second after these are ready, and nothing tells when they have. */
const ROUTING_LAG_MS = 1000;
const VERBS = { create: 'created', update: 'updated', replace: 'replaced' };

/** One `up` of one release: check, apply in stages, wait, prune. */
export class ReleaseUpdate {
  readonly notes: string[] = [];
  hasChanged = false;
  readonly #discovery: Discovery;
  readonly #planner: Planner;
  readonly #readiness: Readiness;
  readonly #pods = new Map<Step, WorkloadPods>();

  constructor(
    readonly spec: ReleaseSpec,
    readonly inventory: Inventory,
    readonly progress: LoggedProgress,
    /** Pods' logs are followed until this aborts. */
    readonly following: AbortSignal,
  ) {
    this.#discovery = new Discovery(inventory.cluster.api, progress.signal);
    this.#planner = new Planner(spec, inventory, this.#discovery);
    this.#readiness = new Readiness(this.#discovery, inventory.cluster.namespace);
  }

  get workloads(): WorkloadPods[] {
    return [...this.#pods.values()];
  }

  /** Returns the release's objects as they stand. */
  async run(lifetime: 'run' | 'up'): Promise<AnyObject[]> {
    const { spec, inventory, progress } = this;
    progress.activity('checking its manifests');
    const steps = await this.#planner.plan(await render(inventory.cluster, spec, inventory.owner, progress.signal));
    this.#refuseForeign(steps);
    refuse(spec.release.form.sync.flatMap((rule) => objectionToRule(rule, steps, spec) ?? []));

    const before = inventory.contents.objects;
    const [known, wanted] = [before, steps].map((list) => new Set(list.map(({ ref }) => idOf(ref))));
    const removed = before.filter(({ ref }) => !wanted?.has(idOf(ref)));
    const added = steps.filter(({ ref }) => !known?.has(idOf(ref))).map(({ ref }) => ({ ref }));
    this.hasChanged = !inventory.contents.isUp;
    const save = (objects: Listed[], isChanging = this.hasChanged) => {
      const owesInit = spec.release.definition.init && (isChanging || inventory.contents.owesInit);
      return inventory.save({ isUp: true, objects, owesInit: owesInit || undefined }, lifetime);
    };
    // Listed before they exist, so that no crash can leave an object that no inventory knows.
    await save([...before, ...added], this.hasChanged || steps.some(isChange));

    await this.#applyAll(steps.filter(({ ref }) => stageOf(ref) === 0));
    await this.#checkCustomResources(steps.filter(({ awaitsDefinition }) => awaitsDefinition));
    await this.#applyAll(steps.filter(({ ref }) => stageOf(ref) > 0));
    const applied = steps.map((step) => listedBeforeRollout(step, before));
    await save([...applied, ...removed]);

    // Pruned last: until they are replaced, the old pods may still need what has left the files.
    await this.#readiness.until(this.#pods, spec.release.form, progress);
    const hasNewPods = [...this.#pods.keys()].some(isChange);
    if (hasNewPods && steps.some(({ ref }) => typeOf(ref) === 'Service')) await sleep(ROUTING_LAG_MS, progress.signal);
    const kept = await this.#prune(removed);
    await save([...steps.map(listedOf), ...kept]);
    return steps.flatMap(({ live }) => live ?? []);
  }

  #refuseForeign(steps: Step[]): void {
    const problems = steps
      .filter(({ action }) => action === 'refuse')
      .map((step) => {
        const owner = step.live?.metadata?.annotations?.[OWNER_ANNOTATION];
        const cause = owner ? `it belongs to another release, ${owner}` : 'it exists and is not part of this release';
        return this.#planner.problemOf(step, `${cause}. "swage up --take-over" takes it`);
      });
    refuse(problems);
  }

  async #checkCustomResources(steps: Step[]): Promise<void> {
    const { activity, signal } = this.progress;
    const startedAt = Date.now();
    for (const step of steps) {
      step.awaitsDefinition = false;
      while (!(await this.#discovery.resourceOf(step.ref))) {
        activity(`waiting for the cluster to serve ${step.ref.kind}`);
        if (Date.now() - startedAt > SERVED_TIMEOUT_MS)
          refuse([this.#planner.problemOf(step, 'its kind is still not served')]);
        await sleep(POLL_MS, signal);
        this.#discovery.forget();
      }
    }
    let problems = await this.#planner.check(steps);
    for (const until = Date.now() + CHANGED_DEFINITION_MS; problems.length && Date.now() < until; ) {
      await sleep(POLL_MS, signal);
      problems = await this.#planner.check(steps);
    }
    refuse(problems);
    this.#refuseForeign(steps);
  }

  async #applyAll(steps: Step[]): Promise<void> {
    for (const step of inStages(steps).flat()) {
      await this.#apply(step).catch((error) => {
        if (error instanceof ApiError) refuse([this.#planner.problemOf(step, error)]);
        throw error;
      });
    }
  }

  async #apply(step: Step): Promise<void> {
    const { api, signal } = this.#discovery;
    const { action, ref, live } = step;
    await this.#readiness.beforeApply(step, this.following);
    if (action === 'update') (await this.#followPods(step))?.markOutdated();
    if (action !== 'none' && action !== 'refuse') {
      this.progress.activity('applying its manifests');
      const path = await this.#discovery.pathOf(ref);
      if (action === 'replace' && path && live) await deleteAll(this.#discovery, [{ ref, path, live }], 'Background');
      // Not forced where there was nothing at the check: somebody may have made it since.
      const query = { fieldManager: fieldManagerOf(step.object), force: live !== undefined };
      step.live = await api.apply((await this.#discovery.collectionOf(ref)) ?? '', step.object, { body: jsonForYaml(step.object), query, signal });
      if (action !== 'claim') this.#tell(`${VERBS[action]} ${this.#nameOf(step)}`);
    }
    await this.#followPods(step);
  }

  async #followPods(step: Step): Promise<WorkloadPods | undefined> {
    if (!step.live || !isWorkload(step.ref) || this.#pods.has(step)) return undefined;
    const pods = new WorkloadPods(this.inventory.cluster, listedOf(step));
    this.#pods.set(step, pods);
    await pods.follow(this.progress.output, this.following);
    return pods;
  }

  /** Returns those that stay. */
  async #prune(removed: Listed[]): Promise<Listed[]> {
    const leftovers = await leftoversAmong(removed, this.inventory, this.#discovery, this.spec);
    const [kept, doomed] = [leftovers.filter(({ isKept }) => isKept), leftovers.filter(({ isKept }) => !isKept)];
    await deleteAll(this.#discovery, doomed, 'Background');
    for (const each of doomed) this.#tell(`pruned ${this.#nameOf(each)}`);
    this.notes.push(...kept.map((each) => keptNote(each, this.inventory.cluster.namespace)));
    return kept.map(({ ref }) => ({ ref }));
  }

  #nameOf({ ref }: Listed): string {
    return describeRef(ref, this.inventory.cluster.namespace);
  }

  #tell(change: string): void {
    this.hasChanged = true;
    this.notes.push(change);
  }
}

function objectionToRule({ container, workload, at }: SyncRule, steps: Step[], spec: ReleaseSpec): string | undefined {
  const workloads = steps.filter(({ ref }) => isWorkload(ref));
  const chosen = workloads.filter(({ ref }) => (workload ?? ref.name) === ref.name);
  const namesIn = ({ object }: Step) =>
    ((podSpecOf(object) as V1PodSpec | undefined)?.containers ?? []).map(({ name }) => name);
  if (chosen.some((step) => namesIn(step).includes(container))) return undefined;
  const known = workloads.flatMap((step) => namesIn(step).map((name) => `"${name}" in ${step.ref.name}`));
  const wanted = `"${container}"${workload ? ` in ${workload}` : ''}`;
  return `${spec.placeOf(at)}: "sync" names the container ${wanted}, but the release has ${known.join(', ') || 'none'}`;
}

/** A Job's hash says that it has completed, which nothing else tells once the Job has deleted itself. */
function listedBeforeRollout(step: Step, before: Listed[]): Listed {
  if (typeOf(step.ref) !== JOB) return listedOf(step);
  const last = before.find(({ ref }) => idOf(ref) === idOf(step.ref));
  return { ...listedOf(step), hash: step.action === 'none' ? last?.hash : undefined };
}

function listedOf({ ref, hash, live }: Step): Listed {
  return { ref, hash, pods: live && isWorkload(ref) ? selectorText(live.spec?.selector) : undefined };
}
