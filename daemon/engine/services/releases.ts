// The engine's side of a service that is `manifests` or `helm`.

import type { Settings } from '../../../schema/settings';
import { patternCovers } from '../../analysis/patterns/sources';
import { error } from '../../analysis/problem';
import { shownPattern } from '../../analysis/shown';
import { locationOf, refuseErrors } from '../../analysis/text/positions';
import type { Plan } from '../plan/plan';
import { objectionToPod } from '../plan/policy';
import type { PlanImages } from '../results/images';
import type { PlanFiles } from '../results/plan-files';
import type { Release, ReleaseSpec } from '../runtime/deployer';

const MANIFEST = /\.(ya?ml|json)$/;

export interface ReleaseUses {
  plan: Plan;
  files: PlanFiles;
  images: PlanImages;
  settings(): Settings;
}

export async function releaseSpecFor(uses: ReleaseUses, release: Release): Promise<ReleaseSpec> {
  const { plan, images, settings } = uses;
  const { caller, takeOver, pruneAll } = plan.request;
  return {
    release,
    files: await manifestFilesOf(uses, release),
    env: caller.env,
    pin: (image) => images.pinnedName(release, image, 'kubernetes'),
    objectionTo: (podSpec) => objectionToPod(podSpec, settings()),
    placeOf: (at) => {
      const { file, line, column } = locationOf(plan.model, at);
      return `${file}:${line}:${column}`;
    },
    takeOver,
    pruneAll,
  };
}

/** An entry that finds nothing is refused, since applying nothing would prune everything. */
async function manifestFilesOf({ plan, files }: ReleaseUses, release: Release): Promise<string[]> {
  const { includes } = release.form.manifests;
  const { items } = await files.manifests(release);
  const paths = includes.flatMap((pattern) => {
    const found = items.filter(({ path }) => patternCovers(pattern, path));
    if (!found.length)
      refuseErrors(plan.model, [error('missing-file', pattern.at, `"${shownPattern(pattern)}" does not exist`)]);
    return found
      .flatMap(({ kind, path }) => (kind !== 'folder' && (path === pattern.base || MANIFEST.test(path)) ? path : []))
      .sort();
  });
  return [...new Set(paths)];
}
