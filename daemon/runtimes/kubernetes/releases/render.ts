// A release's files or chart, as the objects that are to be applied.

import { portablePath } from '../../../analysis/paths';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { readText } from '../../../workspace/project/read-text';
import { slugOf } from '../../container/labels';
import type { Cluster } from '../client/cluster';
import { isMap } from '../pods/overlay';
import { renderChart } from './charts/helm';
import type { Lookups } from './charts/lookups';
import { type AnyObject, OWNER_ANNOTATION, SECRET, typeOf } from './objects';
import { type Manifest, parseManifests } from './reading/manifests';
import { dropRepeats } from './reading/repeats';

/** An operator's definitions can run to several megabytes. */
const MOST_BYTES = 64 * 2 ** 20;

export async function render(
  cluster: Cluster,
  spec: ReleaseSpec,
  owner: string,
  operation: 'install' | 'upgrade',
  lookups: Lookups,
): Promise<Manifest[]> {
  const { form, name, directory } = spec.release;
  const shown = (file: string) => portablePath(cluster.context.workspace, file);
  const problems: string[] = [];
  const rendering = {
    name: form.release ?? slugOf(name),
    namespace: cluster.namespace,
    isUpgrade: operation === 'upgrade',
    shown,
    cwd: directory,
    env: spec.env,
    signal: lookups.signal,
  };
  const manifestsIn = (file: string) => {
    const text = readText(file, MOST_BYTES);
    if (text instanceof Error) problems.push(`${shown(file)}:1:1: ${text.message}`);
    return text instanceof Error ? [] : parseManifests(shown(file), text, problems);
  };
  const manifests = form.chart
    ? await renderChart(lookups, form.chart, rendering, problems)
    : spec.files.flatMap(manifestsIn);
  refuse(problems.map((problem) => lookups.secrets.hide(problem)));
  return manifests.map((manifest) => {
    const object = withEncodedData(withImages(manifest.object, spec.pin) as AnyObject);
    dropRepeats(object);
    // A password that is made now is the one that will be looked up.
    if (lookups.hasAskedForSecret && typeOf(object) === SECRET) lookups.secrets.add(object);
    const annotations = { ...object.metadata?.annotations, [OWNER_ANNOTATION]: owner };
    return { ...manifest, object: { ...object, metadata: { ...object.metadata, annotations } } };
  });
}

export function refuse(problems: string[]): void {
  if (problems.length) throw new TaskEnd('failed', `its manifests cannot be applied:\n${problems.join('\n')}`);
}

/** Under any key named `image`, since custom resources name images too. */
function withImages(value: unknown, pin: ReleaseSpec['pin']): unknown {
  if (Array.isArray(value)) return value.map((item) => withImages(item, pin));
  if (!isMap(value)) return value;
  const pinned = ([key, inner]: [string, unknown]) => [
    key,
    key === 'image' && typeof inner === 'string' ? pin(inner) : withImages(inner, pin),
  ];
  return Object.fromEntries(Object.entries(value).map(pinned));
}

/** Server-side apply cannot track `stringData`: a key that left it would stay in the Secret for good. */
function withEncodedData(object: AnyObject): AnyObject {
  const { stringData, ...rest } = object;
  if (typeOf(object) !== SECRET || !isMap(stringData)) return object;
  const entries = Object.entries(stringData);
  if (entries.some(([, text]) => typeof text !== 'string')) return object;
  const encoded = entries.map(([key, text]) => [key, Buffer.from(String(text)).toString('base64')]);
  return { ...rest, data: { ...rest.data, ...Object.fromEntries(encoded) } };
}
