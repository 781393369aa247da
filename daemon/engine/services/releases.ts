// The engine's side of a service that is `manifests` or `helm`.

import { UserError } from '../../../schema/errors';
import type { Request } from '../../../schema/protocol';
import type { ReleaseDiff } from '../../../schema/reports';
import { repositoryOf } from '../../analysis/image-names';
import type { Model } from '../../analysis/model';
import { refuseErrors } from '../../analysis/positions';
import { error } from '../../analysis/problem';
import { patternCovers } from '../../analysis/sources';
import type { Parts } from '../parts';
import { type Plan, planFor } from '../plan/plan';
import { objectionToPod } from '../plan/policy';
import { defaultRequest } from '../plan/requests';
import { targetOf } from '../plan/service-target';
import type { Fingerprinter } from '../results/fingerprinter';
import { forecast } from '../results/forecast';
import { imageTaskFor, pinnedName } from '../results/images';
import { type Deployer, isRelease, type Release, type ReleaseSpec } from '../runtime/deployer';

const MANIFEST = /\.(ya?ml|json)$/;

export async function deployerFor(parts: Parts, plan: Plan, release: Release): Promise<Deployer> {
  const { deployer } = await parts.runtimes.containers(targetOf(release, plan.target));
  if (!deployer) throw new Error('this runtime deploys nothing');
  return deployer;
}

export async function releaseSpecFor(inspector: Fingerprinter, release: Release): Promise<ReleaseSpec> {
  const { parts, plan } = inspector;
  const { caller, takeOver, pruneAll } = plan.request;
  return {
    release,
    files: await manifestFilesOf(inspector, release),
    env: caller.env,
    pin: (image) => pinnedName(inspector, release, image, 'kubernetes'),
    objectionTo: (podSpec) => objectionToPod(podSpec, parts.settings()),
    takeOver,
    pruneAll,
  };
}

/** An entry that finds nothing is refused, since applying nothing would prune everything. */
async function manifestFilesOf({ parts, plan }: Fingerprinter, { name, directory, form }: Release): Promise<string[]> {
  const { includes } = form.manifests;
  const { items } = await parts.scanner.sources(`manifests ${name}`, directory, form.manifests);
  const files = includes.flatMap((pattern) => {
    const found = items.filter(({ path }) => patternCovers(pattern, path));
    if (!found.length)
      refuseErrors(plan.model, [error('missing-file', pattern.at, `"${pattern.text}" does not exist`)]);
    return found
      .flatMap(({ kind, path }) => (kind !== 'folder' && (path === pattern.base || MANIFEST.test(path)) ? path : []))
      .sort();
  });
  return [...new Set(files)];
}

/** It builds nothing and runs no task. */
export async function diffReleases(
  parts: Parts,
  model: Model,
  { caller, ...selection }: Request<'services.diff'>,
  signal: AbortSignal,
): Promise<ReleaseDiff[]> {
  const plan = planFor(model, { ...defaultRequest(caller), ...selection, up: true });
  const services = plan.targets.filter((work) => work.kind === 'service');
  const other = selection.names?.length && services.find((service) => !isRelease(service));
  if (other)
    throw new UserError(`service "${other.name}" has neither "manifests" nor "helm", so there is nothing to compare`);
  const { inspector, forecasts } = await forecast(parts, plan, { offline: true });
  const diffs: ReleaseDiff[] = [];
  for (const release of services.filter(isRelease)) {
    refuseErrors(model, release.problems);
    const spec = await releaseSpecFor(inspector, release);
    const pin = (image: string) => {
      const maker = imageTaskFor(inspector, release, image);
      return maker && forecasts.get(maker.task)?.action === 'run'
        ? `${repositoryOf(maker.tag)}@to-be-built`
        : spec.pin(image);
    };
    const due = plan.inheritedBy(release).filter((task) => !task.isGroup && forecasts.get(task)?.action !== 'skip');
    const notes = due.map(({ name }) => `${name} is not up to date, and may change more when it runs`);
    const deployer = await deployerFor(parts, plan, release);
    diffs.push({ name: release.name, ...(await deployer.diff({ ...spec, pin }, signal)), notes });
  }
  return diffs;
}
