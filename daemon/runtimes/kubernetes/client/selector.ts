import type { V1LabelSelector } from '@kubernetes/client-node';

/** As the `labelSelector` of a request. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector = {}): string {
  const expressions = matchExpressions.map(({ key, operator, values }) => {
    if (values?.length) return `${key} ${operator.toLowerCase()} (${values.join()})`;
    return operator === 'Exists' ? key : `!${key}`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join();
}
