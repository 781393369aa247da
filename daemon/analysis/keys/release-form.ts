// A service that is `manifests` or `helm`.
import path from 'node:path';
import { durationMs } from '../../../schema/units';
import type { ServiceDefinition } from '../model';
import {
  isExclusion,
  isGlob,
  literalPattern,
  type SourceSet,
  sourcePattern,
  sourceSet,
  textsOf,
} from '../patterns/sources';
import type { Chart, ReleaseForm, SyncRule } from '../resolved';
import type { Entry, Filled, Leaf } from '../text/located';
import { clusterPlaceOf, fillEach, parseEach, textOf } from '../variables/substitution';
import type { Scope } from '../variables/variables';
import { InvalidField } from './fields';
import { helmValuesOf } from './helm-values';

const DEFAULT_TIMEOUT = '5m';
/** What Helm allows, which Kubernetes does too. */
const RELEASE_NAME = /^[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?$/;

export function releaseForm(definition: ServiceDefinition, scope: Scope): ReleaseForm {
  const { fields, instance } = definition;
  const [release] = parseEach(scope, fields.release && [fields.release], ({ value: name }) => {
    if (RELEASE_NAME.test(name)) return name;
    throw new InvalidField(`is no release name: use up to 53 lower-case letters, digits and dashes`);
  });
  return {
    type: 'release',
    release,
    manifests: sourceSet(instance.directory, fillEach(scope, fields.manifests)),
    chart: chartOf(definition, scope),
    sync: syncRulesOf(definition, scope),
    timeoutMs: durationMs(fields.timeout?.value ?? DEFAULT_TIMEOUT),
    restarts: fields.restarts?.value ?? 2,
    ...clusterPlaceOf(definition, scope),
  };
}

export function releaseSourcesOf({ manifests, chart }: ReleaseForm): SourceSet {
  return chart ? { includes: [...(chart.local ? [chart.local] : []), ...chart.valueFiles], excludes: [] } : manifests;
}

function syncRulesOf({ fields, instance: { directory } }: ServiceDefinition, scope: Scope): SyncRule[] {
  return (fields.sync ?? []).flatMap((rule) => {
    const [source] = parseEach(scope, [rule.path], ({ value }) => {
      if (isGlob(value) || isExclusion(value))
        throw new InvalidField('is no plain path. Name a folder, and use "exclude"');
      return path.resolve(directory, value);
    });
    const [to] = parseEach(scope, [rule.to], ({ value }) => {
      if (value.startsWith('/') && path.posix.resolve(value) !== '/') return path.posix.resolve(value);
      throw new InvalidField('must be an absolute path in the container, other than "/"');
    });
    if (!source || !to) return [];
    const excludes = fillEach(scope, rule.exclude).map((each) => sourcePattern(source, each));
    scope.problems.push(...excludes.flatMap(({ problem }) => problem ?? []));
    const files = { includes: [literalPattern(directory, source, rule.path.at)], excludes };
    const place = {
      path: source,
      to,
      container: textOf(scope, rule.container) ?? '',
      workload: textOf(scope, rule.workload),
    };
    return { ...place, files, at: rule.container.at, text: JSON.stringify([place, textsOf(files)]) };
  });
}

function chartOf({ fields: { helm }, instance: { directory } }: ServiceDefinition, scope: Scope): Chart | undefined {
  if (!helm) return undefined;
  const patternOf = (leaf: Leaf) => {
    const { value, shown }: Filled = scope.substitute(leaf) ?? leaf;
    return { ...literalPattern(directory, path.resolve(directory, value), leaf.at), shown };
  };
  const name = textOf(scope, helm.chart) ?? '';
  // `stable/redis` could be a folder as well, so its version is what marks it as a repository's.
  const isRemote = helm.repo || name.includes('://') || (helm.version && /^[\w-]+\/[\w.-]+$/.test(name));
  const given = [helm.values ?? []].flat() as (Leaf | Entry<Leaf<unknown>>)[];
  const inline = given.flatMap((each) => ('key' in each && each.written) || []);
  return {
    name,
    local: isRemote ? undefined : patternOf(helm.chart),
    version: textOf(scope, helm.version),
    repo: textOf(scope, helm.repo),
    valueFiles: given.filter((each): each is Leaf => !('key' in each)).map(patternOf),
    values: helmValuesOf(scope, inline),
  };
}
