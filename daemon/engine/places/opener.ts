import { randomUUID } from 'node:crypto';
import type { Settings } from '../../../schema/settings';
import { durationMs } from '../../../schema/units';
import type { Task, Work } from '../../analysis/resolved';
import type { CleanupStack } from '../../system/cleanup';
import type { Owner } from '../../system/owner';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { Need, Plan } from '../plan/plan';
import { enforcePolicy, refuseUnreachable } from '../plan/policy';
import { taskIdOf } from '../plan/task-paths';
import { variablesFor } from '../plan/variables';
import type { PlanImages } from '../results/images';
import type { PlanFiles } from '../results/plan-files';
import { ImageMessages } from '../runtime/image-messages';
import type { Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import type { ReadyService } from '../runtime/services';
import type { ReachedService, Spec } from '../runtime/spec';
import type { SecretFetcher } from '../secrets/fetcher';
import type { Debugging } from './debug/debugging';
import { OpenPlace } from './open-place';

/** A service that is ready for a dependent. Without an endpoint, no container can reach it. */
export type ReadyNeed = Need & Pick<ReadyService, 'endpoint' | 'forwarder'>;

interface OpenOptions {
  needs: ReadyNeed[];
  held: CleanupStack;
  isSandbox?: boolean;
  debugging?: Debugging;
}

interface Uses {
  plan: Plan;
  files: PlanFiles;
  images: PlanImages;
  secrets: SecretFetcher;
  runtimes: Runtimes;
  settings(): Settings;
}

/** Opens the places of one plan: for its tasks, and for their sandboxes. */
export class PlaceOpener {
  constructor(readonly uses: Uses) {}

  /** Before anything is pulled or started for it. */
  enforcePolicy(work: Work): void {
    enforcePolicy(work, this.uses.plan, this.uses.settings());
  }

  /** The process that ends the task's commands if this one dies. */
  supervisorOf(task: Task): Owner | undefined {
    return task.image || task.build ? undefined : this.uses.runtimes.host.supervisor?.();
  }

  /** `held` gets the step that releases it. */
  async open(
    task: Task,
    { needs, held, isSandbox = false, debugging }: OpenOptions,
    progress: Progress,
  ): Promise<OpenPlace> {
    const { plan, files, images, runtimes, settings } = this.uses;
    const places = task.image ? (await runtimes.containers(plan.target)).places : runtimes.host;
    const plain = { spec: await this.specFor(task, needs, progress), work: images.withPinnedImage(task) };
    if (debugging) held.add(() => debugging.close());
    const { spec, work } = (await debugging?.prepare(plain.spec, plain.work)) ?? plain;
    const id = isSandbox ? randomUUID() : taskIdOf(task);
    const offered = await files.treesFor(task, settings().shareFromFiles);
    const messages = new ImageMessages(task);
    const place = await places
      .open({ ...spec, task: work, id, isSandbox, trees: offered.trees }, messages.progress(progress))
      .catch(messages.rethrow);
    const opened = new OpenPlace(place, () => durationMs(settings().stopGrace), offered);
    held.add(() => opened.release());
    return opened;
  }

  /** Gives a container the files that the task sees, and returns those that are not in a shared tree. */
  async sendFiles(task: Task, { place, shared }: OpenPlace, progress: Progress): Promise<FileEntry[]> {
    const sent = place.files ? await this.uses.files.visibleTo(task, shared) : [];
    await place.files?.syncIn(sent, progress);
    return sent;
  }

  /** This is the moment when secrets are fetched. */
  async specFor(work: Work, needs: ReadyNeed[], { signal }: Progress): Promise<Spec> {
    const { plan, files, secrets } = this.uses;
    // An init task is given its service without naming it.
    refuseUnreachable(work, needs, plan);
    return {
      environment: plan.target.environment,
      ...variablesFor(work, needs, plan),
      secrets: await secrets.of(work, signal),
      needs: needs.filter((need): need is ReachedService => need.endpoint !== undefined),
      ...files.pathsVisibleTo(work),
    };
  }
}
