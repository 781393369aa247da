// What an `up` has to do. For a chart, that includes whether it is an install, an upgrade or neither.

import { isDeepStrictEqual } from 'node:util';
import type { Chart } from '../../../analysis/resolved';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import { isTaskEnd } from '../../../engine/runtime/task-end';
import { stampOf } from './charts/helm';
import { hashOfHook, hookRecordOf, NewHookRecord } from './charts/hook-record';
import { isHookOf } from './charts/hooks';
import type { ChartState, Contents, Listed } from './inventory';
import { idOf, JOB, type ObjectRef, podSpecOf, typeOf } from './objects';
import { leftoversAmong } from './pruning';
import type { Manifest } from './reading/manifests';
import { refuse, render } from './render';
import { isChange, type Planner, type Step } from './steps';

export interface Deployment {
  steps: Step[];
  /** What has left the files. */
  removed: Listed[];
  /** What hooks have made or will make, which no update prunes. */
  hookObjects: Listed[];
  /** Those that are to run. */
  hooks: Step[];
  /** Those of them that would have to run even if nothing else differed. */
  owedHooks: Step[];
  chart?: {
    last: ChartState['last'];
    isDue: boolean;
    record: NewHookRecord;
    /** After the update, which changes what `lookup` finds. Hooks that differ only by that are not owed. */
    settle(): Promise<void>;
  };
}

export async function deploymentOf(spec: ReleaseSpec, planner: Planner): Promise<Deployment> {
  const { cluster, owner, contents } = planner.inventory;
  const rendered = (operation: ChartState['last']) => render(cluster, spec, owner, operation, planner.lookups);
  const { chart } = spec.release.form;
  if (chart) return chartDeploymentOf(chart, spec, planner, rendered);
  const steps = await planner.plan(await rendered('install'));
  return { steps, removed: without(contents.objects, steps), hookObjects: [], hooks: [], owedHooks: [] };
}

async function chartDeploymentOf(
  chart: Chart,
  spec: ReleaseSpec,
  planner: Planner,
  rendered: (operation: ChartState['last']) => Promise<Manifest[]>,
): Promise<Deployment> {
  const { inventory, discovery, lookups } = planner;
  const stamp = await stampOf(chart);
  const { contents } = inventory;
  const known = contents.isUp ? contents.chart : undefined;
  // As last time, since only then does a difference mean that something has changed.
  const current = await rendered(known?.last ?? 'install');
  const { last, isDone } = known ?? stateWithoutRecord(contents, current, planner);
  const rendering = last === 'upgrade' ? Promise.resolve(current) : rendered('upgrade');
  // A chart may refuse an upgrade, which does not matter until one is due.
  const upgradeHooks = (await rendering.catch(ifTaskEnd(current))).filter((each) => isHookOf(each, 'upgrade'));
  const recorded = known && (await hookRecordOf(inventory, discovery.signal));
  const isOwed = (hook: Manifest) => !isDone || (!!known && !recorded?.upgrade.includes(hashOfHook(hook)));

  const deployment = (operation: ChartState['last'], manifests: Manifest[], planned: Step[], isDue: boolean) => {
    // `down` may come when neither the chart nor these settings are at hand.
    refuse(manifests.flatMap((each) => (isHookOf(each, 'delete') && objectionTo(each, spec)) || []));
    const [steps, hooks] = [planned.filter(({ hook }) => !hook), planned.filter(({ hook }) => hook)];
    const record = new NewHookRecord(inventory, upgradeHooks, manifests, spec.release.form.timeoutMs, lookups.secrets);
    const settle = async () => {
      const next = await rendered('upgrade').catch(ifTaskEnd(undefined));
      // A hook that was edited meanwhile is still owed.
      if (next && (await stampOf(chart)) === stamp) record.renew(next.filter((each) => isHookOf(each, 'upgrade')));
    };
    const others = without(contents.objects, steps);
    const isHook = ({ hook, ref }: Listed) =>
      hook || [...current, ...manifests].some((each) => each.hook && planner.isOf(ref, each));
    const refs = [...others.filter(isHook), ...without(hooks, steps)].map(({ ref }) => ref).concat(record.secret ?? []);
    return {
      steps,
      removed: others.filter((listed) => !isHook(listed)),
      hookObjects: [...new Map(refs.map((ref) => [idOf(ref), { ref, hook: true as const }])).values()],
      hooks,
      owedHooks: hooks.filter(({ source }) => isOwed(source)),
      chart: { last: operation, isDue, record, settle },
    };
  };
  const due = async (operation: ChartState['last'], manifests: Manifest[]) => {
    const planned = await planner.plan(manifests.filter((each) => !each.hook || isHookOf(each, operation)));
    return deployment(operation, manifests, planned, true);
  };

  if (last === 'install' && !isDone) return due('install', current);
  if (!isDone || upgradeHooks.some(isOwed)) return due('upgrade', await rendering);

  // Without a record, the hooks were applied as plain objects, and can be compared as such.
  const compared = current.filter((each) => !each.hook || (!known && isHookOf(each, 'upgrade')));
  // What is wrong with it is told by the upgrade's check, whose hooks may yet mend it.
  const planned = await planner
    .plan(compared.map((each) => ({ ...each, hook: undefined })))
    .catch(ifTaskEnd(undefined));
  if (planned && !planned.some(isChange)) {
    const same = deployment(
      last,
      current,
      planned.filter((_, index) => !compared[index]?.hook),
      false,
    );
    if ((await leftoversAmong(same.removed, inventory, discovery, spec)).every(({ isKept }) => isKept)) return same;
  }
  const upgrade = await rendering;
  const objectsOf = (manifests: Manifest[]) => manifests.map(({ object }) => object);
  // Most charts render alike for both, and need no second check.
  if (planned && !upgradeHooks.length && isDeepStrictEqual(objectsOf(upgrade), objectsOf(current)))
    return deployment('upgrade', upgrade, planned, true);
  return due('upgrade', upgrade);
}

/**
 * An inventory without a chart's state lists hooks as plain objects, and a Job with a hash once it has completed. It is
 * of an install that failed if that has not happened to any, though one was meant for the install alone.
 */
function stateWithoutRecord({ isUp, objects }: Contents, manifests: Manifest[], planner: Planner): ChartState {
  const jobs = objects.filter(({ ref }) => typeOf(ref) === JOB);
  const once = manifests.filter((each) => isHookOf(each, 'install') && !isHookOf(each, 'upgrade'));
  const hasFailed =
    jobs.every(({ hash }) => !hash) && jobs.some(({ ref }) => once.some((each) => planner.isOf(ref, each)));
  return { last: 'install', isDone: isUp && !hasFailed };
}

function objectionTo({ object, placeOf }: Manifest, spec: ReleaseSpec): string | undefined {
  const objection = spec.objectionTo(podSpecOf(object));
  return objection && `${placeOf()}: ${object.kind}/${object.metadata?.name}: ${objection}`;
}

export function without<T extends { ref: ObjectRef }>(items: T[], others: { ref: ObjectRef }[]): T[] {
  const ids = new Set(others.map(({ ref }) => idOf(ref)));
  return items.filter(({ ref }) => !ids.has(idOf(ref)));
}

function ifTaskEnd<T>(instead: T): (error: unknown) => T {
  return (error) => {
    if (isTaskEnd(error) && error.phase === 'failed') return instead;
    throw error;
  };
}
