import { UserError } from '../../../schema/errors';
import type { ReleaseDiff } from '../../../schema/reports';
import { repositoryOf } from '../../analysis/keys/image-names';
import type { Work } from '../../analysis/resolved';
import { refuseErrors } from '../../analysis/text/positions';
import { targetOf } from '../plan/service-target';
import type { Forecast } from '../results/forecast';
import { isRelease } from '../runtime/deployer';
import type { Runtimes } from '../runtime/runtime';
import { deployerFor } from '../runtime/runtime';
import type { ReleaseUses } from '../services/releases';
import { releaseSpecFor } from '../services/releases';

/** What `up` would change in each of a plan's releases. It builds nothing and runs no task. */
export async function diffReleases(
  uses: ReleaseUses & { runtimes: Runtimes; forecast(): Promise<Map<Work, Forecast>> },
  signal: AbortSignal,
): Promise<ReleaseDiff[]> {
  const { plan, images, runtimes } = uses;
  const services = plan.targets.filter((work) => work.kind === 'service');
  const other = plan.request.names?.length && services.find((service) => !isRelease(service));
  if (other)
    throw new UserError(`service "${other.name}" has neither "manifests" nor "helm", so there is nothing to compare`);
  const forecasts = await uses.forecast();
  const diffs: ReleaseDiff[] = [];
  for (const release of services.filter(isRelease)) {
    refuseErrors(plan.model, release.problems);
    const spec = await releaseSpecFor(uses, release);
    const pin = (image: string) => {
      const built = images.imageTaskFor(release, image);
      return built && forecasts.get(built.task)?.action === 'run'
        ? `${repositoryOf(built.tag)}@to-be-built`
        : spec.pin(image);
    };
    const due = plan.inheritedBy(release).filter((task) => !task.isGroup && forecasts.get(task)?.action !== 'skip');
    const notes = due.map(({ name }) => `${name} is not up to date, and may change more when it runs`);
    const deployer = await deployerFor(runtimes, targetOf(release, plan.target));
    diffs.push({ name: release.name, ...(await deployer.diff({ ...spec, pin }, signal)), notes });
  }
  return diffs;
}
