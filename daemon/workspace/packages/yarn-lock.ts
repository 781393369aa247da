import { FAILSAFE_SCHEMA, load } from 'js-yaml';
import { edgesOf, type Lock, linkTo, memoised } from './lock';

interface Entry {
  version?: string;
  /** Of Yarn 1. */
  resolved?: string;
  integrity?: string;
  optionalDependencies?: Record<string, string>;
  /** Of later ones. */
  resolution?: string;
  checksum?: string;
  conditions?: string;
  linkType?: string;
  dependenciesMeta?: Record<string, { optional?: string }>;
  dependencies?: Record<string, string>;
}

/** Each entry stands under the ranges that lead to it. Yarn 1 has none for the workspace's own packages. */
export function readYarnLock(text: string): Lock | undefined {
  const isClassic = /^# yarn lockfile v1/m.test(text);
  const entries = (load(isClassic ? classicAsYaml(text) : text, { schema: FAILSAFE_SCHEMA }) ?? {}) as Record<
    string,
    Entry
  >;
  if (!isClassic && !entries.__metadata) return undefined;
  const keys = new Map(Object.keys(entries).flatMap((key) => key.split(', ').map((descriptor) => [descriptor, key])));
  const at = memoised((key) => {
    const { version, resolved, integrity, resolution, checksum, conditions, linkType, ...entry } = entries[key] ?? {};
    if (linkType === 'soft') return linkTo(resolution ?? '');
    const only = (what: string) => conditions?.match(new RegExp(`(?<=${what}=)\\w+`, 'g')) ?? undefined;
    const isOptional = (name: string) => entry.dependenciesMeta?.[name]?.optional === 'true';
    const { dependencies, optionalDependencies } = entry;
    return {
      id: `${resolution ?? version} ${checksum ?? integrity ?? resolved}`,
      version,
      isUnversioned: resolution ? !resolution.includes('@npm:') : !integrity,
      os: only('os'),
      cpu: only('cpu'),
      dependencies: () =>
        edgesOf({ dependencies, optionalDependencies }, find).map((edge) => ({
          ...edge,
          isOptional: edge.isOptional || isOptional(edge.name),
        })),
    };
  });
  const find = (name: string, range: string) => {
    const key = keys.get(`${name}@${range}`) ?? keys.get(`${name}@npm:${range}`);
    return key === undefined ? undefined : at(key);
  };
  // A patch takes the place of a package without a trace in the entries that use it.
  const patches = Object.values(entries).filter(
    ({ resolution }) => resolution?.includes('@patch:') && !resolution.includes('builtin<'),
  );
  return { resolve: (_, name, range) => find(name, range), common: JSON.stringify(patches) };
}

/** Yarn 1's format lacks the colons, and quotes each of an entry's ranges by itself. */
function classicAsYaml(text: string): string {
  return text
    .replace(/^([^\s#].*):\r?$/gm, (_, ranges: string) => `${JSON.stringify(ranges.replaceAll('"', ''))}:`)
    .replace(/^( +(?:"[^"]*"|[^\s"]+)) (?=\S)/gm, '$1: ');
}
