import { messageOf } from '../../../schema/errors';
import type { Explanation } from '../../../schema/reports';
import { ancestorsOf } from '../../analysis/paths';
import type { Task, Work } from '../../analysis/resolved';
import { isSource, type SourcePattern } from '../../analysis/sources';
import type { Entry } from '../../cache/entry';
import { SharedCaches } from '../../cache/shared';
import { type FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import { CacheLookup, factsOf } from './cache-lookup';
import { Fingerprinter } from './fingerprinter';
import { Outputs } from './outputs';

type Forecast = Pick<Explanation, 'action' | 'reason'>;

/** What a run would do with each task, in order. With `offline`, shared caches are not asked. */
export async function explain(parts: Parts, plan: Plan, options: { offline: boolean }): Promise<Explanation[]> {
  const { inspector, forecasts } = await forecast(parts, plan, options);
  return [...forecasts].flatMap(([work, { action, reason }]) => {
    if (work.kind !== 'task') return [];
    const alwaysRuns = inspector.facts.get(work)?.alwaysRuns ?? false;
    return { name: work.name, willRun: action === 'run', alwaysRuns, action, reason };
  });
}

/** With an inspector whose facts are what the tasks that need not run would hand on. */
export async function forecast(
  parts: Parts,
  plan: Plan,
  { offline }: { offline: boolean },
): Promise<{ inspector: Fingerprinter; forecasts: Map<Work, Forecast> }> {
  const forecaster = new Forecaster(parts, plan, offline);
  for (const work of plan.order) {
    const failing = (error: unknown): Forecast => ({ action: 'run', reason: messageOf(error) });
    forecaster.forecasts.set(work, await forecaster.next(work).catch(failing));
  }
  return forecaster;
}

class Forecaster {
  readonly forecasts = new Map<Work, Forecast>();
  readonly inspector: Fingerprinter;
  /** The outputs that would be restored, and the folders above them. */
  readonly #restored = { paths: new Set<string>(), above: new Set<string>() };
  readonly #reuse: CacheLookup;

  constructor(
    readonly parts: Parts,
    readonly plan: Plan,
    readonly offline: boolean,
  ) {
    this.inspector = new Fingerprinter(parts, plan);
    this.#reuse = new CacheLookup(
      this.inspector,
      new SharedCaches(parts.store, plan.model, plan.request.caller, { warn: () => {} }),
      offline,
    );
  }

  async next(work: Work): Promise<Forecast> {
    const { parts, plan, inspector } = this;
    const problem = work.problems.find(({ severity }) => severity === 'error');
    if (problem) return { action: 'run', reason: `it would fail: ${problem.message}` };
    const sources = await this.#sourcesAfterRestores(work);
    const running = plan.prerequisitesOf(work).find((before) => this.forecasts.get(before)?.action === 'run');
    const blocked: Forecast | undefined = running && {
      action: 'run',
      reason:
        running.kind === 'task' ? `its dep ${running.name} will run` : `a dep of service ${running.name} will run`,
    };
    if (work.kind === 'service') {
      await inspector.lookAtService(work, sources);
      return blocked ?? { action: 'skip', reason: '' };
    }

    const look = await inspector.look(work, { sources });
    inspector.facts.set(work, factsOf(look, await inspector.outputs(work)));
    if (work.isGroup) return blocked ?? { action: 'skip', reason: 'up to date' };
    // Sources that match nothing yet may be what the dep is about to make.
    if (blocked && work.sources.includes.length && !sources.hasFiles) return blocked;
    if (!blocked && [work, ...inspector.servicesOf(work)].some(({ secrets }) => secrets.some(({ cache }) => cache))) {
      return { action: 'run', reason: 'its key holds a secret, which only a run fetches' };
    }
    if (blocked) return { ...blocked, reason: this.#reuse.mustRunReason(work, look) ?? blocked.reason };

    const verdict = await this.#reuse.verdict(work, look);
    if (verdict.action === 'skip') inspector.facts.set(work, verdict.facts);
    const outputs = new Outputs(parts, plan, work);
    const expect = (entry: Entry) => {
      for (const { path } of work.outputs) {
        this.#restored.paths.add(path);
        for (const folder of ancestorsOf(path)) this.#restored.above.add(folder);
      }
      inspector.facts.set(work, factsOf(look, snapshotOf(work, outputs.itemsOf(entry))));
    };
    if (verdict.action === 'restore') expect(verdict.entry);
    if (verdict.action === 'run' && !this.offline && this.#reuse.mayFetch(work, look)) {
      // The keys of its dependents rest on the outputs that the entry lists.
      const entry = await this.#reuse.shared.peek(work.cache.name, look.key);
      if (entry && (await this.#reuse.verdict(work, look, entry)).action === 'restore') {
        expect(entry);
        return { action: 'restore', reason: `${verdict.reason}; the shared cache "${work.cache.name}" has the result` };
      }
    }
    return { action: verdict.action, reason: verdict.reason };
  }

  /** A source may be the output of a dep that is yet to be restored. */
  async #sourcesAfterRestores(work: Work): Promise<Snapshot> {
    const { parts, plan } = this;
    let sources = await this.inspector.sources(work);
    const { paths, above } = this.#restored;
    const isTouched = ({ base }: SourcePattern) =>
      above.has(base) || [base, ...ancestorsOf(base)].some((each) => paths.has(each));
    if (!work.sources.includes.some(isTouched)) return sources;
    for (const dep of plan.inheritedBy(work).filter((task) => this.forecasts.get(task)?.action === 'restore')) {
      const outputs = new Outputs(parts, plan, dep);
      const restored =
        this.inspector.facts.get(dep)?.outputs.items.filter((item) => isSource(work.sources, item.path)) ?? [];
      sources = new Snapshot(work.directory, [
        ...sources.items.filter((item) => !outputs.holds(item.path)),
        ...restored,
      ]);
    }
    return sources;
  }
}

function snapshotOf(task: Task, items: FileEntry[]): Snapshot {
  return new Snapshot(
    task.directory,
    items.map((item) => ({ ...item, mtimeMs: 0, ctimeMs: 0, ino: 0, isSettled: false })),
  );
}
