// The Kubernetes runtime's bundle.

import path from 'node:path';
import type { RemoteModule } from '../../engine/runtime/remote';
import type { RuntimeModule } from '../../engine/runtime/runtime';
import type { Target } from '../../engine/runtime/target';
import { lstatIfPresent } from '../../system/files';
import { kubeconfigFiles } from '../../system/kubeconfig-files';
import { objectName } from '../container/labels';
import { Access } from './client/access';
import { Api } from './client/api';
import { Cluster, type NamespaceChoice } from './client/cluster';
import { chooseNamespace } from './client/namespace-choice';
import { ClusterRuntime } from './cluster-runtime';
import { ClusterRemote } from './remote/cluster-remote';

const accesses = new Map<string, { access: Access; stamp: string }>();

function reach({ environment, caller }: Target) {
  if (environment.kind !== 'kubernetes') throw new Error('not a Kubernetes environment');
  const { context, kubeconfig } = environment.cluster;
  const files = kubeconfigFiles(kubeconfig, caller);
  const key = JSON.stringify([files, context]);
  const stamp = files.map((file) => lstatIfPresent(file)?.mtimeMs).join();
  const known = accesses.get(key);
  const access = known?.access ?? new Access(files, context, caller.env);
  access.env = caller.env;
  if (known && known.stamp !== stamp) access.renew();
  accesses.set(key, { access, stamp });
  return { access, key, definition: environment.cluster };
}

export const remoteRuntime: RemoteModule['remoteRuntime'] = (target, context) => {
  const { access, key, definition } = reach(target);
  const name = definition.namespace ?? (access.namespace || 'default');
  return new ClusterRemote(new Cluster(new Api(access), context, { name }), key + name, definition);
};

export const locate: RuntimeModule['locate'] = ({ sought, ...where }) => {
  const { access, key, definition } = reach(where);
  const { namespace, namespacePerWorkspace } = definition;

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
