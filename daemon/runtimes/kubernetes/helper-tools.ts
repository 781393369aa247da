import { TaskEnd } from '../../engine/runtime';
import type { Tools } from '../container/mirror';
import { runToEnd } from './channels';
import type { Cluster } from './cluster';
import { receive } from './pod-scripts';
import { HELPER, HELPER_PREFIX } from './pod-spec';

/** The helper container of a pod, as the place where syncing runs. */
export function helperTools({ api }: Cluster, podPath: string): Tools {
  return {
    prefix: HELPER_PREFIX,
    retry: (action, signal) => api.retry(action, signal),
    async run(script, io) {
      const command = ['sh', '-c', io.input ? `${receive(io.input.bytes)} | {\n${script}\n}` : script];
      const { code, errors } = await runToEnd(api, { podPath, container: HELPER, command }, io);
      if (code !== 0)
        throw new TaskEnd('failed', `copying files to or from the pod failed: ${errors || `exit code ${code}`}`);
    },
  };
}
