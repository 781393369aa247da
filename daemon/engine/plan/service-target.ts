import type { Service } from '../../analysis/resolved';
import type { ContainerRuntime, Host, Runtimes } from '../runtime/runtime';
import type { Target } from '../runtime/target';
import { TaskEnd } from '../runtime/task-end';

/** A port forward or a release goes to a cluster whatever the environment is; its own keys win over the environment's. */
export function targetOf({ form, name }: Service, target: Target): Target {
  if (form.type === 'container' || form.type === 'host') return target;
  const inherited = target.environment.kind === 'kubernetes' ? target.environment.cluster : undefined;
  const context = form.context ?? inherited?.context;
  if (!context)
    throw new TaskEnd('scheduling-failed', `service ${name} needs a "context", or a Kubernetes environment`);
  const cluster = {
    context,
    namespace: form.namespace ?? inherited?.namespace,
    namespacePerWorkspace: form.type === 'release' && !form.namespace && inherited?.namespacePerWorkspace,
    kubeconfig: form.kubeconfig ?? inherited?.kubeconfig,
  };
  const sought =
    form.type === 'forward'
      ? form.selector
      : form.release
        ? { type: 'release' as const, name: form.release }
        : undefined;
  return { ...target, sought, environment: { kind: 'kubernetes', cluster, routes: [] } };
}

export function hasCluster({ form }: Service, { environment }: Target): boolean {
  return environment.kind === 'kubernetes' || ('context' in form && form.context !== undefined);
}

export async function runtimeOf(
  service: Service,
  target: Target,
  runtimes: Runtimes,
): Promise<ContainerRuntime | Host> {
  return service.form.type === 'host' ? runtimes.host : runtimes.containers(targetOf(service, target));
}
