import { messageOf } from '../../../schema/errors';
import type { Explanation } from '../../../schema/reports';
import type { Work } from '../../analysis/resolved';
import type { SharedCaches } from '../../cache/shared';
import type { Plan } from '../plan/plan';
import type { CacheLookup } from './cache-lookup';
import type { Fingerprinter } from './fingerprinter';
import type { PlanFiles } from './plan-files';
import type { TaskResults } from './task-result';
import { resultOf } from './task-result';

export type Forecast = Pick<Explanation, 'action' | 'reason'>;

interface Uses {
  plan: Plan;
  files: PlanFiles;
  fingerprinter: Fingerprinter;
  results: TaskResults;
  cache: CacheLookup;
  shared: SharedCaches;
  /** Ask no shared cache. */
  isOffline?: boolean;
}

/** What a run would do with each task, in order. */
export async function explain(uses: Uses): Promise<Explanation[]> {
  return [...(await forecast(uses))].flatMap(([work, { action, reason }]) => {
    if (work.kind !== 'task') return [];
    const alwaysRuns = uses.results.get(work)?.alwaysRuns ?? false;
    return { name: work.name, willRun: action === 'run', alwaysRuns, action, reason };
  });
}

/** It fills `results` with what the tasks that need not run would hand on. */
export async function forecast(uses: Uses): Promise<Map<Work, Forecast>> {
  const forecaster = new Forecaster(uses);
  for (const work of uses.plan.order) {
    const failing = (error: unknown): Forecast => ({ action: 'run', reason: messageOf(error) });
    forecaster.forecasts.set(work, await forecaster.next(work).catch(failing));
  }
  return forecaster.forecasts;
}

class Forecaster {
  readonly forecasts = new Map<Work, Forecast>();

  constructor(readonly uses: Uses) {}

  async next(work: Work): Promise<Forecast> {
    const { plan, files, fingerprinter, results, cache, shared } = this.uses;
    const problem = work.problems.find(({ severity }) => severity === 'error');
    if (problem) return { action: 'run', reason: `it would fail: ${problem.message}` };
    const sources = await files.sources(work);
    const running = plan.prerequisitesOf(work).find((before) => this.forecasts.get(before)?.action === 'run');
    const blocked: Forecast | undefined = running && {
      action: 'run',
      reason:
        running.kind === 'task' ? `its dep ${running.name} will run` : `a dep of service ${running.name} will run`,
    };
    if (work.kind === 'service') {
      await fingerprinter.scanService(work, sources);
      return blocked ?? { action: 'skip', reason: '' };
    }

    const fingerprint = await fingerprinter.of(work, { sources });
    results.set(work, resultOf(fingerprint, await files.outputs(work)));
    if (work.isGroup) return blocked ?? { action: 'skip', reason: 'up to date' };
    // Sources that match nothing yet may be what the dep is about to make.
    if (blocked && work.sources.includes.length && !sources.hasFiles) return blocked;
    if (!blocked && [work, ...plan.servicesOf(work)].some(({ secrets }) => secrets.some(({ cache }) => cache))) {
      return { action: 'run', reason: 'its key holds a secret, which only a run fetches' };
    }
    if (blocked) return { ...blocked, reason: cache.mustRunReason(work, fingerprint) ?? blocked.reason };

    let decision = await cache.decide(work, fingerprint);
    if (decision.action === 'run' && !this.uses.isOffline && cache.mayFetch(work, fingerprint)) {
      const entry = await shared.peek(work.cache.name, fingerprint.key);
      const offered = entry && (await cache.decide(work, fingerprint, entry));
      if (offered?.action === 'restore')
        decision = { ...offered, reason: `${decision.reason}; the shared cache "${work.cache.name}" has the result` };
    }
    if (decision.action === 'skip') results.set(work, decision.result);
    if (decision.action === 'restore') {
      // The keys of its dependents rest on the files that the entry lists.
      files.pretend(work, decision.changes);
      results.set(work, resultOf(fingerprint, await files.outputs(work)));
    }
    return { action: decision.action, reason: decision.reason };
  }
}
