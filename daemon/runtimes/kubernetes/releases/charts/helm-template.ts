import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { messageOf, UserError } from '../../../../../schema/errors';
import { type ProgramOptions, runProgram } from '../../../../system/programs';

/** What `helm template` prints, with `lookup` reading from `server`. */
export async function helmTemplate(args: string[], server: string, options: ProgramOptions): Promise<string> {
  const folder = await fs.promises.mkdtemp(path.join(os.tmpdir(), 'swage-chart-'));
  try {
    const [kubeconfig, output] = [path.join(folder, 'kubeconfig'), path.join(folder, 'output')];
    await fs.promises.writeFile(kubeconfig, JSON.stringify(kubeconfigFor(server)));
    // Such variables as HELM_KUBECONTEXT would lead to another cluster.
    const kept = Object.entries(options.env).filter(([name]) => !/^HELM_KUBE/i.test(name));
    const env = { ...Object.fromEntries(kept), KUBECACHEDIR: path.join(folder, 'cache') };
    // Helm 4 checks the kinds and owners of the objects that it prints, but not of those that it writes to files.
    const flags = ['--dry-run=server', '--disable-openapi-validation', `--output-dir=${output}`];
    return await joined(
      await runProgram('helm', ['template', `--kubeconfig=${kubeconfig}`, ...flags, ...args], { ...options, env }),
    );
  } catch (error) {
    if (!messageOf(error).includes('invalid argument "server" for "--dry-run"')) throw error;
    return await runProgram('helm', ['template', ...args], options).catch((cause) => {
      throw new UserError(`${messageOf(cause)}\nWith Helm before 3.13, as here, a chart's "lookup" finds nothing`);
    });
  } finally {
    await fs.promises.rm(folder, { recursive: true, force: true });
  }
}

function kubeconfigFor(server: string): object {
  const name = 'swage';
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server } }],
    contexts: [{ name, context: { cluster: name } }],
    'current-context': name,
  };
}

/** Helm names a file for each document that it adds to it, which gives their order. */
async function joined(report: string): Promise<string> {
  const files = [...report.matchAll(/^wrote (.+)$/gm)].map(([, file = '']) => path.normalize(file));
  const documents = new Map<string, string[]>();
  for (const file of new Set(files))
    documents.set(file, (await fs.promises.readFile(file, 'utf8')).split(/^(?=---\n# Source: )/m));
  return files
    .flatMap((file, index) => documents.get(file)?.splice(0, files.includes(file, index + 1) ? 1 : Infinity))
    .join('');
}
