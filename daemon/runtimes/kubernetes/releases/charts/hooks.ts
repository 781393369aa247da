// What a chart's annotations say about a hook.

import { type AnyObject, isProtected, JOB, typeOf } from '../objects';

export type Operation = 'install' | 'upgrade' | 'delete';
export type HookEvent = `${'pre' | 'post'}-${Operation}`;
type Policy = 'before-hook-creation' | 'hook-succeeded' | 'hook-failed';

export interface Hook {
  /** Tests and rollbacks too, which never come. */
  events: string[];
  weight: number;
  policies: string[];
}

interface MaybeHook {
  object: AnyObject;
  hook?: Hook;
}

export function hookOf({ metadata }: AnyObject): Hook | undefined {
  const annotation = (suffix: string) => metadata?.annotations?.[`helm.sh/hook${suffix}`];
  if (annotation('') === undefined) return undefined;
  const wordsOf = (text: string) =>
    String(text)
      .toLowerCase()
      .split(',')
      .map((word) => word.trim());
  return {
    events: wordsOf(annotation('') ?? ''),
    weight: /^[-+]?\d+$/.test(annotation('-weight') ?? '') ? Number(annotation('-weight')) : 0,
    policies: wordsOf(annotation('-delete-policy') ?? 'before-hook-creation'),
  };
}

export function isHookOf({ hook }: MaybeHook, operation: Operation): boolean {
  return !!hook?.events.some((event) => event === `pre-${operation}` || event === `post-${operation}`);
}

/** By weight and then by name. Equals stay in the order of kinds in which Helm has rendered them. */
export function hooksAt<T extends MaybeHook>(event: HookEvent, all: T[]): T[] {
  const nameOf = ({ object }: T) => Buffer.from(object.metadata?.name ?? '');
  return all
    .filter(({ hook }) => hook?.events.includes(event))
    .sort((a, b) => (a.hook?.weight ?? 0) - (b.hook?.weight ?? 0) || nameOf(a).compare(nameOf(b)));
}

/** Any other hook is done as soon as it exists. */
export function runsToEnd(object: AnyObject): boolean {
  return [JOB, 'Pod'].includes(typeOf(object));
}

/** No policy deletes data. What runs to an end has to be made anew in order to run again, whatever its policy. */
export function isDeletedOn(policy: Policy, { object, hook }: MaybeHook): boolean {
  if (policy === 'before-hook-creation' && runsToEnd(object)) return true;
  return !!hook?.policies.includes(policy) && !isProtected(object);
}
