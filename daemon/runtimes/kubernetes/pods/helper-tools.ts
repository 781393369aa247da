import type { V1Pod } from '@kubernetes/client-node';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { Mirror } from '../../container/mirror';
import type { Tools } from '../../container/tools';
import { runToEnd, type Start } from '../client/channels';
import type { Cluster } from '../client/cluster';
import { receive } from './pod-scripts';
import { HELPER, HELPER_PREFIX } from './pod-spec';

/** One container of a pod, as the place where syncing runs. `podPath` is asked for each command. */
export function podTools(
  { api }: Cluster,
  podPath: () => string,
  container: string,
  prefix: string,
  start?: Start,
): Tools {
  return {
    prefix,
    retry: (action, signal) => api.retry(action, signal),
    async run(script, io) {
      const command = ['sh', '-c', io.input ? `${receive(io.input.bytes)} | {\n${script}\n}` : script];
      const { code, errors } = await runToEnd(api, { podPath: podPath(), container, command }, { ...io, start });
      if (code !== 0)
        throw new TaskEnd('failed', `copying files to or from the pod failed: ${errors || `exit code ${code}`}`);
    },
  };
}

/** Syncs these folders of a pod through its helper, which runs as the pod's user. */
export function helperMirror(cluster: Cluster, pod: V1Pod, roots: string[], start?: Start): Mirror {
  const { runAsUser: uid = 0, runAsGroup: gid = 0 } = pod.spec?.securityContext ?? {};
  return new Mirror({
    tools: podTools(cluster, () => cluster.path('pods', pod.metadata?.name), HELPER, HELPER_PREFIX, start),
    roots,
    owner: { uid, gid },
    isRoot: false,
    ledger: new Map(),
    stateFolder: cluster.context.stateFolder,
  });
}
