// The Kubernetes runtime's bundle.
import path from 'node:path';
import type { RuntimeModule } from '../../engine/runtime/runtime';
import { lstatIfPresent } from '../../system/files';
import { kubeconfigFiles } from '../../system/kubeconfig-files';
import { objectName } from '../container/labels';
import { Access } from './client/access';
import { Api } from './client/api';
import { Cluster, type NamespaceChoice } from './client/cluster';
import { chooseNamespace } from './client/namespace-choice';
import { ClusterRuntime } from './cluster-runtime';

const accesses = new Map<string, { access: Access; stamp: string }>();

export const locate: RuntimeModule['locate'] = ({ environment, caller, sought }) => {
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

  const ofContext = access.namespace;
  if (!namespace && !namespacePerWorkspace && ofContext && ofContext !== 'default') {
    const id = `${access.server} ${ofContext} (by its context)`;
    const choose = async (cluster: Cluster): Promise<NamespaceChoice> => {
      const name = await chooseNamespace(cluster, ofContext, sought);
      return name === ofContext ? { name, source: 'context' } : { name };
    };
    return {
      id: key + id + JSON.stringify(sought ?? ''),
      create: (context) => new ClusterRuntime(new Cluster(new Api(access), context, choose), id),
    };
  }
  const target = [access.server, namespacePerWorkspace ? '(its own)' : (namespace ?? 'default')].join(' ');
  return {
    id: key + target,
    create(context) {
      const name = namespacePerWorkspace
        ? objectName(namespace ?? path.basename(context.workspace), context.workspaceId)
        : (namespace ?? 'default');
      const source = namespace || namespacePerWorkspace ? 'file' : undefined;
      return new ClusterRuntime(new Cluster(new Api(access), context, { name, source }), `${access.server} ${name}`);
    },
  };
};
