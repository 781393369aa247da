import type { Workload } from '../../../schema/reports';
import type { RuntimeContext } from '../../engine/runtime/runtime';
import type { ServiceSpec } from '../../engine/runtime/services';
import { shortHash } from '../../system/hash';
import { isAlive, SELF } from '../../system/owner';

export const LABEL = {
  workspace: 'swage.dev/workspace',
  workspacePath: 'swage.dev/workspace-path',
  owner: 'swage.dev/owner',
  /** On all that a lasting sandbox holds, with its checkout's id. Its `workspace` is its own id. */
  sandboxOf: 'swage.dev/sandbox-of',
  lifetime: 'swage.dev/lifetime',
  kind: 'swage.dev/kind',
  name: 'swage.dev/name',
  identity: 'swage.dev/identity',
  /** As JSON, the addresses that a service was given for its needs. An annotation on a cluster. */
  pinned: 'swage.dev/pinned',
} as const;

export type Lifetime = NonNullable<Workload['lifetime']>;

/** On everything that Swage starts. These values are valid as Kubernetes labels too. */
export function ownershipLabels(
  { workspaceId, checkoutId }: RuntimeContext,
  kind: string,
  lifetime: Lifetime,
): Record<string, string> {
  return {
    [LABEL.workspace]: workspaceId,
    [LABEL.kind]: kind,
    [LABEL.lifetime]: lifetime,
    ...(checkoutId ? { [LABEL.sandboxOf]: checkoutId } : lifetime !== 'up' && { [LABEL.owner]: SELF }),
  };
}

/** What a runtime knows when it serves one lasting sandbox. It keeps nothing warm. */
export function sandboxContext(context: RuntimeContext, id: string): RuntimeContext {
  return { ...context, workspaceId: id, checkoutId: context.workspaceId, isDaemon: false };
}

/** Whose `export: false` outputs are meant. A sandbox reads its checkout's. */
export function checkoutOf({ workspaceId, checkoutId }: RuntimeContext): string {
  return checkoutId ?? workspaceId;
}

/** Of an object of this workspace: whether its process died before it could remove it. */
export function isOrphan(labels: Record<string, string> = {}): boolean {
  const owner = labels[LABEL.owner];
  return owner !== undefined && !isAlive(owner);
}

/** The value of a service's identity label: the engine's identity, with what only the runtime knows. */
export function identityLabel({ identity }: ServiceSpec, ...more: unknown[]): string {
  return shortHash(JSON.stringify([identity, ...more]), 32);
}

/** A DNS label, readable where the text allows, and distinct for distinct `text` or `salt`. */
export function objectName(text: string, salt: string): string {
  return ['swage', slugOf(text), shortHash(`${text}\0${salt}`, 10)].filter(Boolean).join('-');
}

export function slugOf(text: string): string {
  return text
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 32)
    .replace(/^-|-$/g, '');
}
