import type { V1PodSpec } from '@kubernetes/client-node';
import type { SyncRule } from '../../../analysis/resolved';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import { sleep } from '../../../system/async';
import { applyStep } from './apply';
import { HookRunner } from './charts/hook-runner';
import { hooksAt } from './charts/hooks';
import { type Deployment, deploymentOf, without } from './deployment';
import { Discovery } from './discovery';
import { type Inventory, type Listed, listedOf } from './inventory';
import {
  type AnyObject,
  describeRef,
  idOf,
  inStages,
  isWorkload,
  JOB,
  NAMESPACE,
  podSpecOf,
  stageOf,
  typeOf,
} from './objects';
import { deleteAll, keptNote, leftoversAmong } from './pruning';
import { Readiness } from './readiness';
import { WorkloadPods } from './release-pods';
import { refuse } from './render';
import { defines, isChange, Planner, type Step } from './steps';

/** Helm does not wait by default, so there are charts whose pods cannot get ready before their `post-` hooks have run. */
const POST_HOOK_PATIENCE_MS = 30_000;
/** Nodes learn of a Service's new pods up to a second after these are ready, and nothing tells when they have. */
const ROUTING_LAG_MS = 1000;
const VERBS = { create: 'created', update: 'updated', replace: 'replaced' };

/** One `up` of one release: check, apply in stages, wait, prune, with a chart's hooks before and after. */
export class ReleaseUpdate {
  readonly notes: string[] = [];
  hasChanged = false;
  readonly #discovery: Discovery;
  readonly #planner: Planner;
  readonly #readiness: Readiness;
  readonly #hooks: HookRunner;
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
    this.#hooks = new HookRunner(this.#planner, spec.release.form, progress, (done) => this.#tell(done));
  }

  get workloads(): WorkloadPods[] {
    return [...this.#pods.values()];
  }

  /** Returns the release's objects as they stand. */
  async run(lifetime: 'run' | 'up'): Promise<AnyObject[]> {
    const { spec, inventory, progress } = this;
    progress.activity('checking its manifests');
    const deployment = await deploymentOf(spec, this.#planner);
    const { steps, removed, hooks, hookObjects, chart } = deployment;
    this.#planner.refuseForeign([...hooks, ...steps]);
    refuse(spec.release.form.sync.flatMap((rule) => objectionToRule(rule, steps, spec) ?? []));

    const before = without(inventory.contents.objects, hookObjects);
    const added = without(steps, before).map(({ ref }) => ({ ref }));
    this.hasChanged = !inventory.contents.isUp;
    let record = inventory.contents.isUp ? inventory.contents.chart?.hooks : undefined;
    const save = (objects: Listed[], { isChanging = this.hasChanged, isDone = !chart?.isDue } = {}) => {
      const owesInit = (spec.release.definition.init && (isChanging || inventory.contents.owesInit)) || undefined;
      const state = chart && { last: chart.last, isDone, hooks: record };
      return inventory.save({ isUp: true, objects, owesInit, chart: state }, lifetime);
    };
    // With nothing due, there must be no moment at which the hooks look new.
    if (chart && !chart.isDue) record = await chart.record.store();
    // Listed before they exist, so that no crash can leave an object that no inventory knows.
    const listed = [...before, ...added, ...hookObjects];
    await save(listed, { isChanging: this.hasChanged || steps.some(isChange) || hooks.length > 0 });

    const { rest, hasRunHooks } = await this.#prepare(deployment);
    // Only now, since the delete hooks have to fit the objects that are there.
    if (chart?.isDue) {
      record = await chart.record.store();
      await save(listed);
    }
    const [definitions, others] = [
      rest.filter(({ ref }) => stageOf(ref) === 0),
      rest.filter(({ ref }) => stageOf(ref) > 0),
    ];
    if (hasRunHooks) await this.#planner.checkAgain(definitions, progress);
    await this.#applyAll(definitions);
    await this.#planner.checkAgain(
      others.filter(({ awaitsDefinition }) => awaitsDefinition || hasRunHooks),
      progress,
    );
    await this.#applyAll(others);
    await save([...steps.map((step) => listedBeforeRollout(step, before)), ...removed, ...hookObjects]);

    const kept = await this.#finish(deployment);
    if (chart?.isDue && this.#planner.lookups.hasAsked) {
      await chart.settle();
      record = await chart.record.store();
    }
    const left = hooks.length ? await leftoversAmong(hookObjects, inventory, this.#discovery, {}) : hookObjects;
    await save([...steps.map(listedOf), ...kept, ...left.map(({ ref, hook }) => ({ ref, hook }))], { isDone: true });
    return steps.flatMap(({ live }) => live ?? []);
  }

  /** Runs the `pre-` hooks, after the namespaces and definitions that they may need. Returns the other steps. */
  async #prepare({ steps, hooks, chart }: Deployment): Promise<{ rest: Step[]; hasRunHooks: boolean }> {
    const first = chart ? hooksAt(`pre-${chart.last}`, hooks) : [];
    if (!chart || !first.length) return { rest: steps, hasRunHooks: false };
    const isNeeded = ({ ref, object, isEarly }: Step) =>
      stageOf(ref) === 0 &&
      (isEarly || typeOf(ref) === NAMESPACE || first.some((hook) => defines(object, hook.object)));
    await this.#applyAll(steps.filter(isNeeded));
    await this.#hooks.run(`pre-${chart.last}`, hooks);
    return { rest: steps.filter((step) => !isNeeded(step)), hasRunHooks: true };
  }

  /** Waits, prunes and runs the `post-` hooks. Returns what has left the files and stays. */
  async #finish({ steps, removed, hooks, chart }: Deployment): Promise<Listed[]> {
    const { spec, progress } = this;
    let running: Promise<void> | undefined;
    const runHooks = async () => {
      running ??= chart && this.#hooks.run(`post-${chart.last}`, hooks);
      await running;
    };
    await this.#readiness.until(this.#pods, spec.release.form, progress, async (waitedMs) => {
      if (waitedMs > POST_HOOK_PATIENCE_MS) await runHooks();
    });
    const hasNewPods = [...this.#pods.keys()].some(isChange);
    if (hasNewPods && steps.some(({ ref }) => typeOf(ref) === 'Service')) await sleep(ROUTING_LAG_MS, progress.signal);
    // Until they are replaced, the old pods may still need what has left the files.
    const kept = await this.#prune(removed);
    await runHooks();
    return kept;
  }

  async #applyAll(steps: Step[]): Promise<void> {
    for (const step of inStages(steps).flat()) {
      const { action } = step;
      await this.#readiness.beforeApply(step, this.following);
      if (action === 'update') (await this.#followPods(step))?.markOutdated();
      if (action !== 'none' && action !== 'refuse') {
        this.progress.activity('applying its manifests');
        await applyStep(step, this.#planner);
        if (action !== 'claim') this.#tell(`${VERBS[action]} ${this.#nameOf(step)}`);
      }
      await this.#followPods(step);
    }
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
    await deleteAll(this.inventory, this.#discovery, doomed, 'Background');
    for (const each of doomed) this.#tell(`pruned ${this.#nameOf(each)}`);
    this.notes.push(...kept.map((each) => keptNote(each, this.inventory.cluster.namespace)));
    return kept.map(({ ref }) => ({ ref }));
  }

  #nameOf({ ref }: Pick<Listed, 'ref'>): string {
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
