// A Compose service's volumes, secrets and configs.
import path from 'node:path';
import { InvalidField } from '../../keys/fields';
import { error, type Problem } from '../../problem';
import type { Leaf } from '../../text/located';
import { literal } from '../imported';
import { type VolumeUse, volumeUseOf } from './grammars';
import { type Resource, readResource, unsupported } from './keys';
import type { Fields, Reading } from './reading';

type Grant = Resource & { target: Leaf };
type Read = (leaf: Leaf | undefined) => string;

/** `projectName` goes before the names of volumes, so they are the ones that Compose has made. */
export function storageOf(reading: Reading, projectName: Leaf): Fields {
  const { keys, values } = reading;
  const entries = (keys.volumes ?? []).map((entry) => {
    if ('value' in entry) return { written: entry, parts: [entry], useOf: (read: Read) => volumeUseOf(read(entry)) };
    const { type, source, target, at } = entry;
    const isReadOnly = !!values.flag(entry.read_only)?.value;
    const written = { value: [source?.value ?? [], target?.value ?? []].flat().join(':'), at };
    const useOf = (read: Read) => ({ type: read(type), source: read(source), target: read(target), isReadOnly });
    return { written, parts: [type, source, target], useOf };
  });
  const targetOf = ({ written }: (typeof entries)[number]) =>
    /(?:^|:)(\/[^:]*?)\/?(?::[a-zA-Z,]+)?$/.exec(written.value)?.[1] ?? written.value;
  const volumes = [...new Map(entries.map((entry) => [targetOf(entry), entry])).values()];
  const declared = declaredVolumes(
    reading,
    volumes.map(({ written }) => written.value),
  );
  const names = [projectName, ...[...declared.values()].map(({ name }) => name)];

  // A reference can decide which kind an entry is, so each kind looks at all of them.
  const ofKind = (
    type: string,
    more: (Leaf | undefined)[],
    textOf: (use: VolumeUse, at: Leaf['at'], read: Read) => string,
  ) =>
    volumes.flatMap(({ written, parts, useOf }) =>
      values.translated(written, [...parts, ...more], (read) => {
        const use = useOf(read);
        if (!['bind', 'volume', 'tmpfs'].includes(use.type))
          throw new InvalidField('needs the "type" bind, volume or tmpfs');
        if (!use.target) throw new InvalidField('needs a "target"');
        const target = path.posix.resolve('/', use.target) + (use.isReadOnly && use.source ? ':ro' : '');
        return use.type === type ? textOf({ ...use, target }, written.at, read) : [];
      }),
    );
  const configs = grantsOf(reading, 'configs', '/');
  return {
    mounts: [
      ...ofKind('bind', [], ({ source, target }, at) => `${reading.relative(source, at)}:${target}`),
      ...configs.flatMap(({ file, target }) =>
        file ? values.each(file, (text) => `${reading.relative(text, file.at)}:${target.value}:ro`) : [],
      ),
    ],
    volumes: ofKind('volume', names, ({ source, target }, _, read) => {
      if (!source) return target;
      const volume = declared.get(source);
      if (!volume) throw new InvalidField('names a volume that is not among the file\'s "volumes"');
      const name = read(volume.name) || (volume.isExternal ? source : `${read(projectName)}_${source}`);
      return `${name}:${target}${volume.isExternal ? ':keep' : ''}`;
    }),
    tmpfs: [
      ...ofKind('tmpfs', [], ({ target }) => target),
      ...(keys.tmpfs ?? []).flatMap((each) => values.each(each, (text) => text.replace(/:.*/s, ''))),
    ],
    secrets: secretsOf(reading, [
      ...grantsOf(reading, 'secrets', '/run/secrets'),
      ...configs.filter(({ file }) => !file),
    ]),
  };
}

export function buildSecretsOf(reading: Reading): Fields['secrets'] {
  return secretsOf(reading, grantsOf(reading, 'secrets', '/run/secrets', reading.keys.build?.secrets ?? []));
}

function secretsOf(reading: Reading, grants: Grant[]): Fields['secrets'] {
  const { values } = reading;
  return grants.flatMap(({ file, environment, target }) => {
    const [from] = file
      ? values.each(file, (text) => `file:${reading.relative(text, file.at)}`)
      : values.each(environment as Leaf, (text) => `env:${text}`);
    // The provider is told from the text as it is written.
    const value = from?.fill ? `${file ? 'file' : 'env'}:${from.value}` : from?.value;
    return from && value ? { at: target.at, from: { ...from, value }, path: target } : [];
  });
}

/** Those that the entries may stand for. The problems of the others are not this service's. */
function declaredVolumes(reading: Reading, entries: string[]): Map<string, { name?: Leaf; isExternal: boolean }> {
  return new Map(
    reading.declared('volumes').flatMap(({ key, value }) => {
      const isNamed = entries.some((entry) => entry.startsWith(`${key.text}:`));
      if (!isNamed && !entries.some((entry) => entry.startsWith('$'))) return [];
      const problems: Problem[] = isNamed ? reading.problems : [];
      const { name, external, driver } = readResource('volumes', value, problems);
      if (driver && driver.value !== 'local') problems.push(unsupported('driver', driver.at, true));
      const legacy = external && !('value' in external) ? external : undefined;
      const isExternal = !!legacy || !!reading.values.flag(external as Leaf | undefined)?.value;
      return [[key.text, { name: name ?? legacy?.name, isExternal }] as const];
    }),
  );
}

function grantsOf(
  reading: Reading,
  kind: 'secrets' | 'configs',
  folder: string,
  entries = reading.keys[kind] ?? [],
): Grant[] {
  const { values, problems } = reading;
  const grants = entries.flatMap((entry) => {
    const { source, target } = 'value' in entry ? { source: entry, target: undefined } : entry;
    if (!source) problems.push(error('missing-key', entry.at, `an entry of "${kind}" needs "source"`));
    const resource = source && reading.resource(kind, { ...source, value: values.fixed(source) });
    if (!source || !resource) return [];
    if (resource.file || resource.environment)
      return { ...resource, target: literal(path.posix.resolve(folder, values.fixed(target ?? source)), entry.at) };
    problems.push(
      error('not-supported', source.at, `"${source.value}" needs a "file" or an "environment" to come from`),
    );
    return [];
  });
  return [...new Map(grants.map((grant) => [grant.target.value, grant])).values()];
}
