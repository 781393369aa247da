import type { Settings } from '../../../schema/settings';
import { hostNameOf } from '../../analysis/analyse';
import type { Service, Task } from '../../analysis/resolved';
import type { DebuggingOf } from '../places/debug/debugging';
import type { PlaceOpener, ReadyNeed } from '../places/opener';
import type { Plan } from '../plan/plan';
import { runtimeOf, targetOf } from '../plan/service-target';
import type { PlanImages } from '../results/images';
import type { PlanFiles } from '../results/plan-files';
import type { Release } from '../runtime/deployer';
import { isRelease } from '../runtime/deployer';
import { ImageMessages } from '../runtime/image-messages';
import type { LoggedProgress, Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import { deployerFor } from '../runtime/runtime';
import type { ReadyService, ServiceDriver, ServiceSpec } from '../runtime/services';
import { debuggedDriver, debuggedSpec } from './debugged-service';
import { releaseSpecFor } from './releases';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  images: PlanImages;
  places: PlaceOpener;
  runtimes: Runtimes;
  debuggingOf: DebuggingOf;
  settings(): Settings;
  /** Throws unless the task succeeds. */
  runInit(task: Task, of: ReadyNeed, signal: AbortSignal): Promise<void>;
}

/** Turns a plan's services into what their runtimes need to know. */
export class ServiceLauncher {
  constructor(readonly uses: Uses) {}

  async find(
    service: Service,
    {
      needs,
      ...given
    }: { needs: ReadyNeed[] } & Pick<ServiceSpec, 'identity' | 'hasDependents' | 'isWatched' | 'connect'>,
    progress: LoggedProgress,
  ): Promise<ServiceDriver> {
    const { plan, files, images, places, runtimes } = this.uses;
    if (isRelease(service)) return this.findRelease(service, progress);
    if (images.pulledImageOf(service)) await images.identify(service, progress);
    const debugging = this.uses.debuggingOf(service);
    const started = debugging ? plan.forDebugger(service.definition) : service;
    const spec = {
      ...(await places.specFor(started, needs, progress)),
      ...given,
      service: images.withPinnedImage(started),
      items: () => files.visibleTo(service),
    };
    if (service.form.type === 'host') for (const { forwarder } of needs) await forwarder?.listen();
    const runtime = await runtimeOf(service, plan.target, runtimes);
    const messages = new ImageMessages(service);
    const found = await runtime.services
      .find(debugging ? await debuggedSpec(spec, debugging) : spec, messages.progress(progress))
      .catch(messages.rethrow);
    const driver = debugging ? debuggedDriver(found, debugging, progress) : found;
    return {
      found: driver.found,
      create: (lifetime) => driver.create(lifetime).catch(messages.rethrow),
      untilReady: (watcher) => driver.untilReady(watcher).catch(messages.rethrow),
      markInitialised: () => driver.markInitialised(),
      detach: () => driver.detach(),
      remove: () => driver.remove(),
    };
  }

  async findRelease(release: Release, progress: LoggedProgress): Promise<ServiceDriver> {
    const { plan, runtimes } = this.uses;
    const spec = await releaseSpecFor(this.uses, release);
    return (await deployerFor(runtimes, targetOf(release, plan.target))).find(spec, progress);
  }

  async initialise(service: Service, ready: ReadyService, isNew: boolean, progress: Progress): Promise<void> {
    const { plan, images, runInit } = this.uses;
    const image = images.pulledImageOf(service);
    // A cluster tells a service's digest without its architecture, which a task's record of the image has.
    if (image && ready.image && !images.digestOf(image)?.startsWith(ready.image)) images.noteDigest(image, ready.image);
    const { init, key } = service.definition;
    if (!init || !isNew) return;
    progress.activity(`running ${init.target.name}`);
    await runInit(plan.work(init.target), { ...ready, hostName: hostNameOf(key.value), service }, progress.signal);
  }
}
