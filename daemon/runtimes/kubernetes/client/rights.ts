import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import type { Api } from './api';

export interface Right {
  verb: string;
  /** As in a Role, such as `pods/exec`. */
  resource: string;
  group?: string;
}

/** Every user may ask this, and it holds for a cloud's own authorisers too, unlike a list of rules. */
export async function isAllowed(
  api: Api,
  namespace: string,
  { verb, group, resource: whole }: Right,
): Promise<boolean> {
  const [resource, subresource] = whole.split('/');
  const body: V1SelfSubjectAccessReview = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SelfSubjectAccessReview',
    spec: { resourceAttributes: { namespace, verb, group, resource, subresource } },
  };
  const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
  return (await api.call<V1SelfSubjectAccessReview>(path, { method: 'POST', body })).status?.allowed === true;
}
