import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../../../../schema/errors';
import type { Chart } from '../../../../analysis/resolved';
import { isTaskEnd, TaskEnd } from '../../../../engine/runtime/task-end';
import { shortHash } from '../../../../system/hash';
import type { ProgramOptions } from '../../../../system/programs';
import { isMap } from '../../pods/overlay';
import type { AnyObject } from '../objects';
import { jsonForYaml, jsonText } from '../reading/json-text';
import { type Manifest, parseManifests } from '../reading/manifests';
import { capabilityFlags } from './capabilities';
import { helmTemplate } from './helm-template';
import { hookOf } from './hooks';
import type { Lookups } from './lookups';

const DEFINITIONS_FOLDER = /^([^/]+(\/charts\/[^/]+)*\/)?crds\//;
const LOCAL_REGISTRY = /^oci:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?\//;
const MOST_OF_A_PREFIX = 58;

interface Rendering extends ProgramOptions {
  name: string;
  namespace: string;
  isUpgrade: boolean;
  /** How messages name a file. */
  shown(file: string): string;
}

/** `helm template`, told what the cluster is. Helm only reads from it, and stores no release. */
export async function renderChart(
  lookups: Lookups,
  chart: Chart,
  { name, namespace, isUpgrade, shown, ...options }: Rendering,
  problems: string[],
): Promise<Manifest[]> {
  const flags = [
    '--include-crds',
    ...(isUpgrade ? ['--is-upgrade'] : []),
    `--namespace=${namespace}`,
    ...(await capabilityFlags(lookups.api, options.signal)),
    ...(chart.version ? [`--version=${chart.version}`] : []),
    ...(chart.repo ? [`--repo=${chart.repo}`] : []),
    // Helm splits this flag as a line of CSV.
    ...chart.valueFiles.map(({ base }) => `--values="${base.replaceAll('"', '""')}"`),
    '--values=-',
  ];
  const input = jsonForYaml(chart.values);
  const template = (...more: string[]) =>
    lookups.relayed((server) =>
      helmTemplate([...flags, ...more, '--', name, chart.name], server, { ...options, input }),
    );
  const rendered = await template()
    .catch((error) => {
      // As with Docker, a registry on this machine needs no TLS.
      if (LOCAL_REGISTRY.test(chart.name) && messageOf(error).includes('HTTP response to HTTPS'))
        return template('--plain-http');
      throw error;
    })
    .catch((error) => {
      options.signal?.throwIfAborted();
      if (isTaskEnd(error)) throw error;
      throw new TaskEnd(
        'failed',
        `cannot render its chart: ${lookups.secrets.hide(messageOf(error)).replace(/^Error: |\s*Use --debug.*/g, '')}`,
      );
    });

  const [, ...pieces] = rendered.split(/^---\n# Source: (.*)\n/m);
  const manifests: Manifest[] = [];
  for (let index = 0; index < pieces.length; index += 2) {
    const [source = '', text = ''] = pieces.slice(index);
    const file = chart.local ? shown(path.join(chart.local.base, source.replace(/^[^/]*/, ''))) : source;
    const isEarly = DEFINITIONS_FOLDER.test(source);
    for (const manifest of parseManifests(`${file} (as rendered)`, text, problems, nameHook))
      manifests.push({ ...manifest, isEarly, hook: isEarly ? undefined : hookOf(manifest.object) });
  }
  return manifests;
}

/** Changes when a file of the chart or of its values does. */
export async function stampOf({ local, valueFiles }: Chart): Promise<string> {
  const within = local ? await fs.promises.readdir(local.base, { recursive: true }).catch(() => ['']) : [];
  const files = [...within.map((name) => path.join(local?.base ?? '', name)), ...valueFiles.map(({ base }) => base)];
  const stats = await Promise.all(files.map((file) => fs.promises.stat(file).catch(() => undefined)));
  return stats.map((each) => each?.ctimeMs).join();
}

/** A hook may leave its name to the server, but an inventory has to list it before it exists. */
function nameHook(value: unknown): void {
  if (!isMap(value) || !isMap(value.metadata) || !hookOf(value as AnyObject)) return;
  const { name, generateName } = value.metadata;
  if (!name && typeof generateName === 'string')
    value.metadata.name = generateName.slice(0, MOST_OF_A_PREFIX) + shortHash(jsonText(value), 5);
}
