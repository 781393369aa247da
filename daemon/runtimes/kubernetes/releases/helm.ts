import path from 'node:path';
import { messageOf } from '../../../../schema/errors';
import type { Chart } from '../../../analysis/resolved';
import { TaskEnd } from '../../../engine/runtime';
import { type ProgramOptions, runProgram } from '../../../system/programs';
import type { Api } from '../api';
import { type Manifest, parseManifests } from './manifests';

/** A hook for any other moment, such as `pre-delete`, must not run when the chart is installed. */
const INSTALL_HOOK = /(pre|post)-(install|upgrade)/;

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
  const [{ gitVersion }, { groups }] = await Promise.all([
    api.call<{ gitVersion: string }>('/version', { signal: options.signal }),
    api.call<{ groups: { versions: { groupVersion: string }[] }[] }>('/apis', { signal: options.signal }),
  ]);
  const flags = [
    '--include-crds',
    `--namespace=${namespace}`,
    `--kube-version=${gitVersion}`,
    ...groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => `--api-versions=${groupVersion}`)),
    ...(chart.version ? [`--version=${chart.version}`] : []),
    ...(chart.repo ? [`--repo=${chart.repo}`] : []),
    // Helm splits this flag as a line of CSV.
    ...chart.valueFiles.map(({ base }) => `--values="${base.replaceAll('"', '""')}"`),
    '--values=-',
  ];
  const input = JSON.stringify(chart.values);
  const rendered = await runProgram('helm', ['template', ...flags, '--', name, chart.name], {
    ...options,
    input,
  }).catch((error) => {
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
