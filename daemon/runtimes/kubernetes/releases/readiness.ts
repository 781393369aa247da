import { formatDuration } from '../../../../schema/units';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { sleep } from '../../../system/async';
import { Informer } from '../client/informer';
import type { Discovery } from './discovery';
import { type AnyObject, describeRef, JOB, typeOf } from './objects';
import type { WorkloadPods } from './release-pods';
import { type Rollout, rolloutOf } from './rollout';
import type { Step } from './steps';

const POLL_MS = 250;
const REFUSAL_MS = 3000;
/** A crash shows in a pod's status before its last lines have arrived. */
const LAST_WORDS_MS = 500;

/** Waits for the workloads of a release, and names the one that does not arrive. */
export class Readiness {
  readonly #jobs = new Map<Step, Informer<AnyObject>>();
  readonly #deletedJobs = new Map<string | undefined, AnyObject>();
  readonly #refusedSince = new Map<Step, number>();

  constructor(
    readonly discovery: Discovery,
    readonly namespace: string,
  ) {}

  /** A Job may delete itself when it has ended, and then only the event of that tells how it ended. */
  async beforeApply(step: Step, following: AbortSignal): Promise<void> {
    if (typeOf(step.ref) !== JOB || step.object.spec?.ttlSecondsAfterFinished === undefined) return;
    const collection = (await this.discovery.collectionOf(step.ref)) ?? '';
    const jobs = new Informer<AnyObject>(this.discovery.api, collection, undefined);
    this.#jobs.set(step, jobs);
    await jobs.listen((deleted) => deleted && this.#deletedJobs.set(deleted.metadata?.uid, deleted), following);
  }

  async until(
    workloads: Map<Step, WorkloadPods>,
    { timeoutMs, restarts }: { timeoutMs: number; restarts: number },
    { activity, signal }: Progress,
    /** Called between two looks at them. Its own time does not count. */
    meanwhile?: (waitedMs: number) => Promise<void>,
  ): Promise<void> {
    const waiting = new Map(workloads);
    for (let startedAt = Date.now(); ; await sleep(POLL_MS, signal)) {
      const delays: string[] = [];
      for (const [step, pods] of waiting) {
        const rollout = await this.#rolloutOf(step, signal);
        if (rollout.state === 'done') {
          waiting.delete(step);
          continue;
        }
        const trouble = pods.troubleOf(restarts);
        const delay = `${describeRef(step.ref, this.namespace)}: ${trouble?.why ?? rollout.why}`;
        if (this.#hasFailed(step, rollout) || trouble?.isFinal) {
          await sleep(LAST_WORDS_MS, signal);
          throw new TaskEnd('failed', delay);
        }
        delays.push(delay);
      }
      if (!delays.length) return;
      if (Date.now() - startedAt > timeoutMs)
        throw new TaskEnd('failed', `it was not ready within ${formatDuration(timeoutMs)}: ${delays.join('; ')}`);
      activity(`waiting for ${delays[0]}`);
      const waitedMs = Date.now() - startedAt;
      await meanwhile?.(waitedMs);
      startedAt = Date.now() - waitedMs;
    }
  }

  async #rolloutOf(step: Step, signal: AbortSignal): Promise<Rollout> {
    const live = await this.discovery.api.get<AnyObject>((await this.discovery.pathOf(step.ref)) ?? '', { signal });
    if (live) return rolloutOf(live, step.hook && 'to its end');
    const uid = step.live?.metadata?.uid;
    if (this.#jobs.get(step)?.all.some(({ metadata }) => metadata?.uid === uid))
      return { state: 'waiting', why: 'it has ended' };
    const last =
      typeOf(step.ref) === JOB && rolloutOf({ ...step.object, ...(this.#deletedJobs.get(uid) ?? step.live) });
    return last && last.state !== 'waiting' ? last : { state: 'failed', why: 'it was deleted before it was ready' };
  }

  #hasFailed(step: Step, { state }: Rollout): boolean {
    if (state !== 'refused') {
      this.#refusedSince.delete(step);
      return state === 'failed';
    }
    const since = this.#refusedSince.get(step) ?? Date.now();
    this.#refusedSince.set(step, since);
    return Date.now() - since >= REFUSAL_MS;
  }
}
