// The Kubernetes runtime's bundle.
import path from 'node:path';
import type { RuntimeModule } from '../../engine/runtime/runtime';
import { lstatIfPresent } from '../../system/files';
import { kubeconfigFiles } from '../../system/kubeconfig-files';
import { objectName } from '../container/labels';
import { Api } from './client/api';
import { Cluster } from './client/cluster';
import { Access } from './client/kubeconfig';
import { ClusterRuntime } from './cluster-runtime';

const accesses = new Map<string, { access: Access; stamp: string }>();

export const locate: RuntimeModule['locate'] = ({ environment, caller }) => {
  if (environment.kind !== 'kubernetes') throw new Error('not a Kubernetes environment');
  const { context, kubeconfig, namespace, namespacePerWorkspace } = environment.cluster;
  const files = kubeconfigFiles(kubeconfig, caller);
  const key = JSON.stringify([files, context]);
  const stamp = files.map((file) => lstatIfPresent(file)?.mtimeMs).join();
  const known = accesses.get(key);
  const access = known?.access ?? new Access(files, context, caller.env);
  access.env = caller.env;
  if (known && known.stamp !== stamp) access.renew();
  accesses.set(key, { access, stamp });

  const target = [access.server, namespacePerWorkspace ? '(its own)' : (namespace ?? 'default')].join(' ');
  return {
    id: key + target,
    create(context) {
      const name = namespacePerWorkspace
        ? objectName(namespace ?? path.basename(context.workspace), context.workspaceId)
        : (namespace ?? 'default');
      return new ClusterRuntime(new Cluster(new Api(access), context, name), `${access.server} ${name}`);
    },
  };
};
