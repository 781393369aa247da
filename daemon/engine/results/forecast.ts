import { messageOf } from '../../../schema/errors';
import type { Explanation } from '../../../schema/reports';
import type { Task, Work } from '../../analysis/resolved';
import { sourceChanges, summarise } from '../../cache/reasons';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Changes } from '../../workspace/write/rewrite';
import type { Plan } from '../plan/plan';
import type { CacheLookup } from './cache-lookup';
import type { UnsettledStates } from './cache-writer';
import { deferredResultOf, isLazyIn, NOT_NEEDED } from './deferral';
import type { Fingerprinter } from './fingerprinter';
import type { PlanFiles } from './plan-files';
import { NO_FILES } from './plan-files';
import type { Fingerprint, TaskResult, TaskResults } from './task-result';
import { damageTo, resultOf } from './task-result';

export interface Forecast extends Pick<Explanation, 'action' | 'reason'> {
  /** Why a run would fail before the work starts. */
  obstacle?: string;
  /** The cache cannot vouch for it: it always runs, its key holds a secret, or that is so of a dep. */
  isUnvouched?: boolean;
  /** For such a task, how its files differ from what its last success left. */
  change?: string;
  /** Whether it has ever succeeded in this checkout, as far as the cache knows. */
  hasRun?: boolean;
  sources?: Snapshot;
  /** What it would hand to its dependents. */
  result?: TaskResult;
  /** A run would leave this undone if nothing needs its lazy outputs, and its dependents go by what is recorded. */
  mayWait?: boolean;
  /** What restoring it would do to the disk. */
  changes?: Changes;
}

export interface ForecastUses {
  plan: Plan;
  files: PlanFiles;
  fingerprinter: Fingerprinter;
  results: TaskResults;
  cache: CacheLookup;
  shared: SharedCaches;
  states: StateFiles<TaskState>;
  store: Store;
  unsettled: UnsettledStates;
  /** Each task is judged as if no other were asked for. */
  isEachAlone?: boolean;
  /** Ask no shared cache. */
  isOffline?: boolean;
}

/** What a run would do with each task, in order. */
export async function explain(uses: ForecastUses): Promise<Explanation[]> {
  const { plan } = uses;
  const forecasts = await forecast(uses);
  const needed = new Set<Work>();
  for (const [work, made] of [...forecasts].reverse()) {
    const isDeferred = made.mayWait && !needed.has(work);
    if (isDeferred) forecasts.set(work, { ...made, action: 'skip', reason: NOT_NEEDED });
    const runs = !isDeferred && made.action === 'run' && work.kind === 'task' && !work.isGroup;
    if (runs || needed.has(work)) for (const each of plan.prerequisitesOf(work)) needed.add(each);
  }
  return [...forecasts].flatMap(([{ kind, name, definition }, each]) =>
    kind === 'task' && !definition.imported?.transit ? { name, ...outlookOf(each) } : [],
  );
}

export function outlookOf({ action, reason, result }: Forecast): Omit<Explanation, 'name'> {
  return { willRun: action === 'run', alwaysRuns: result?.alwaysRuns ?? false, action, reason };
}

/** It fills `results` with what the tasks that need not run would hand on. */
export async function forecast(uses: ForecastUses): Promise<Map<Work, Forecast>> {
  const forecaster = new Forecaster(uses);
  for (const work of uses.plan.order) await forecaster.next(work);
  return forecaster.forecasts;
}

/** Goes through a plan as a run would, and changes nothing. It must be given the work in the plan's order. */
export class Forecaster {
  readonly forecasts = new Map<Work, Forecast>();
  readonly #isRefused: boolean;

  constructor(readonly uses: ForecastUses) {
    this.#isRefused = uses.plan.model.problems.some(({ severity }) => severity === 'error');
  }

  async next(work: Work): Promise<Forecast> {
    const made = await this.#make(work).catch((error): Forecast => ({ action: 'run', reason: messageOf(error) }));
    this.#adopt(work, made);
    return made;
  }

  /** Takes an earlier forecast that still holds in place of a new one. */
  reuse(work: Work, earlier: Forecast): void {
    if (work.kind === 'service' && earlier.sources) void this.uses.fingerprinter.scanService(work, earlier.sources);
    if (work.kind === 'task' && earlier.changes) this.uses.files.pretend(work, earlier.changes);
    this.#adopt(work, earlier);
  }

  #adopt(work: Work, made: Forecast): void {
    this.forecasts.set(work, made);
    if (work.kind === 'task' && made.result) this.uses.results.set(work, made.result);
  }

  async #make(work: Work): Promise<Forecast> {
    const { plan, files, fingerprinter } = this.uses;
    const obstacle = this.#obstacleTo(work);
    if (obstacle) return { action: 'run', reason: `it would fail: ${obstacle}`, obstacle };
    const sources = await files.sources(work);
    const keyed = [
      ...plan.keyedDepsOf(work),
      ...plan.prerequisitesOf(work).filter(({ kind }) => work.kind === 'service' || kind === 'service'),
    ];
    const running = keyed.filter((before) => this.#willChange(before));
    // A dep that is out of date says more than one that always runs.
    const outdated = running.find((before) => isOutdated(this.forecasts.get(before)));
    const cause = outdated ?? running[0];
    const through = cause?.definition.imported?.transit && this.forecasts.get(cause)?.reason;
    const reason = through
      ? through
      : cause?.kind === 'task'
        ? `its dep ${cause.name} will run`
        : `a dep of service ${cause?.name} will run`;
    const blocked: Forecast | undefined = cause && {
      action: 'run',
      reason,
      isUnvouched: true,
      change: outdated && reason,
    };
    if (work.kind === 'task') {
      const made = { sources, ...(await this.#ofTask(work, sources, blocked)) };
      // To ask for a group is to ask for its members.
      const isAsking = this.uses.isEachAlone && work.isGroup && !blocked;
      const member = isAsking && keyed.find((each) => waitsToRun(this.forecasts.get(each)));
      return member ? { ...made, action: 'run', reason: `its dep ${member.name} will run`, mayWait: true } : made;
    }
    await fingerprinter.scanService(work, sources);
    return { sources, ...(blocked ?? { action: 'skip', reason: '' }) };
  }

  /** A repeatable task runs every time, but changes something only when its files have changed. */
  #willChange(work: Work): boolean {
    const made = this.forecasts.get(work);
    if (made?.action !== 'run' || made.mayWait) return false;
    return !work.definition.imported?.isRepeatable || !made.hasRun || isOutdated(made);
  }

  #obstacleTo(work: Work): string | undefined {
    const problem = work.problems.find(({ severity }) => severity === 'error');
    if (problem) return problem.message;
    if (this.#isRefused) return 'the build files have errors';
    const broken = this.uses.plan.prerequisitesOf(work).find((before) => this.forecasts.get(before)?.obstacle);
    return broken && `${broken.name} cannot run`;
  }

  async #ofTask(task: Task, sources: Snapshot, blocked: Forecast | undefined): Promise<Forecast> {
    const { plan, files, fingerprinter, cache, states, unsettled } = this.uses;
    const fingerprint = await fingerprinter.of(task, { sources });
    const result = resultOf(fingerprint, task.definition.imported?.install ? NO_FILES : await files.outputs(task));
    if (task.isGroup) return { result, ...(blocked ?? { action: 'skip', reason: 'up to date' }) };
    const state = unsettled.get(task.name) ?? states.get(task.name);
    const hasRun = state !== undefined;
    const hasSecretKey = [task, ...plan.servicesOf(task)].some(({ secrets }) => secrets.some(({ cache }) => cache));
    // Sources that match nothing yet may be what the dep is about to make.
    const awaitsSources = blocked && task.sources.includes.length && !sources.hasFiles;
    const reason =
      (!blocked && hasSecretKey && 'its key holds a secret, which only a run fetches') ||
      (!awaitsSources && cache.mustRunReason(task, fingerprint)) ||
      blocked?.reason;
    if (!reason) {
      const mayWait = isLazyIn(plan, task) && (this.uses.isEachAlone || !plan.isAskedFor(task));
      const recorded = mayWait && (await deferredResultOf(this.uses, task, fingerprint));
      const made = { result, hasRun, ...(await this.#ofCache(task, fingerprint, state)) };
      return recorded ? { ...made, result: recorded, mayWait: made.action !== 'skip' } : made;
    }
    const change = (state && changeSince(task, state, result)) || blocked?.change;
    return { result, hasRun, action: 'run', reason, isUnvouched: true, change };
  }

  async #ofCache(task: Task, fingerprint: Fingerprint, state: TaskState | undefined): Promise<Forecast> {
    const { files, cache, shared, isOffline } = this.uses;
    let decision = await cache.decide(task, fingerprint, { state });
    if (decision.action === 'run' && !isOffline && cache.mayFetch(task, fingerprint)) {
      const entry = await shared.peek(task.cache.name, fingerprint.key);
      const offered = entry && (await cache.decide(task, fingerprint, { state, offered: entry }));
      if (offered?.action === 'restore')
        decision = { ...offered, reason: `${decision.reason}; the shared cache "${task.cache.name}" has the result` };
    }
    if (task.definition.imported?.install) return { ...decision, changes: undefined };
    if (decision.action !== 'restore') return decision;
    // The keys of its dependents rest on the files that the entry lists.
    const { action, reason, changes } = decision;
    files.pretend(task, changes);
    return { action, reason, changes, result: resultOf(fingerprint, await files.outputs(task)) };
  }
}

function waitsToRun(forecast: Forecast | undefined): boolean {
  return forecast?.action === 'run' && !!forecast.mayWait;
}

/** Whether something is known to have changed since its last success. */
export function isOutdated(forecast: Forecast | undefined): boolean {
  return !!forecast && forecast.action !== 'skip' && (!forecast.isUnvouched || !!forecast.change);
}

function changeSince(task: Task, state: TaskState, { sources, outputs }: TaskResult): string | undefined {
  if (!state.inputs) return state.caveat;
  const { ingredients, files } = state.inputs;
  const edits = ingredients.sources === sources.digest ? [] : sourceChanges(task, files, sources.signatures());
  return summarise([...edits, ...damageTo(task, state, outputs)]);
}
