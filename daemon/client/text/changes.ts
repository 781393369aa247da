import type { ObjectChange } from '../../../schema/reports';
import type { SandboxChange } from '../../../schema/sandboxes';

const PLANS: Record<ObjectChange['action'], string> = {
  create: 'will be created',
  update: 'will be updated',
  prune: 'will be pruned',
  keep: 'has left the files, and stays unless --prune-all is given',
  refuse: 'exists and is not part of this release; --take-over takes it',
};

export function describeChange({ action, drifted }: ObjectChange): string {
  if (!drifted) return PLANS[action];
  return `was ${action === 'create' ? 'deleted' : 'changed'} by hand, and will be put back`;
}

export function verbOf({ before, after }: SandboxChange): string {
  return !before ? 'new' : after ? 'changed' : 'deleted';
}
