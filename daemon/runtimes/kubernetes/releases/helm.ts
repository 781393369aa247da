import path from 'node:path';
import { messageOf } from '../../../../schema/errors';
import type { Chart } from '../../../analysis/resolved';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { type ProgramOptions, runProgram } from '../../../system/programs';
import type { Api } from '../client/api';
import { capabilityFlags } from './capabilities';
import { jsonForYaml } from './json-text';
import { type Manifest, parseManifests } from './manifests';

/** A hook for any other moment, such as `pre-delete`, must not run when the chart is installed. */
const INSTALL_HOOK = /(pre|post)-(install|upgrade)/;
const LOCAL_REGISTRY = /^oci:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?\//;

interface Rendering extends ProgramOptions {
  name: string;
  namespace: string;
  /** How messages name a file. */
  shown(file: string): string;
}

/** `helm template`, told what the cluster is. Helm itself contacts no cluster and stores no release. */
export async function renderChart(
  api: Api,
  chart: Chart,
  { name, namespace, shown, ...options }: Rendering,
  problems: string[],
): Promise<Manifest[]> {
  const flags = [
    '--include-crds',
    `--namespace=${namespace}`,
    ...(await capabilityFlags(api, options.signal)),
    ...(chart.version ? [`--version=${chart.version}`] : []),
    ...(chart.repo ? [`--repo=${chart.repo}`] : []),
    // Helm splits this flag as a line of CSV.
    ...chart.valueFiles.map(({ base }) => `--values="${base.replaceAll('"', '""')}"`),
    '--values=-',
  ];
  const input = jsonForYaml(chart.values);
  const template = (...more: string[]) =>
    runProgram('helm', ['template', ...flags, ...more, '--', name, chart.name], { ...options, input });
  const rendered = await template()
    .catch((error) => {
      // As with Docker, a registry on this machine needs no TLS.
      if (LOCAL_REGISTRY.test(chart.name) && messageOf(error).includes('HTTP response to HTTPS'))
        return template('--plain-http');
      throw error;
    })
    .catch((error) => {
      options.signal?.throwIfAborted();
      throw new TaskEnd(
        'failed',
        `cannot render its chart: ${messageOf(error).replace(/^Error: |\s*Use --debug.*/g, '')}`,
      );
    });

  const [, ...pieces] = rendered.split(/^---\n# Source: (.*)\n/m);
  const manifests: Manifest[] = [];
  for (let index = 0; index < pieces.length; index += 2) {
    const [source = '', text = ''] = pieces.slice(index);
    const file = chart.local ? shown(path.join(chart.local.base, source.replace(/^[^/]*/, ''))) : source;
    manifests.push(...parseManifests(`${file} (as rendered)`, text, problems));
  }
  return manifests.filter(({ object }) =>
    INSTALL_HOOK.test(object.metadata?.annotations?.['helm.sh/hook'] ?? 'pre-install'),
  );
}
