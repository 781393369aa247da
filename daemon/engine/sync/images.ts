// When an edit needs no new image, because a release's `sync` brings it to the running containers.

import { isSource } from '../../analysis/patterns/sources';
import type { Task, Work } from '../../analysis/resolved';
import type { Plan } from '../plan/plan';
import { syncRulesOf } from './follower';

/** What uses an image task, if that is nothing but releases that are being synced. `syncing` has their names. */
export function syncingUsersOf(plan: Plan, task: Task, syncing: Set<string>): Work[] {
  if (!task.build || !syncing.size || plan.targets.includes(task)) return [];
  const users = plan.order.filter((work) => plan.depsOf(work).includes(task));
  return users.every(({ kind, name }) => kind === 'service' && syncing.has(name)) ? users : [];
}

export function isCoveredBySync(plan: Plan, task: Task, hostPath: string, syncing: Set<string>): boolean {
  const users = hostPath === task.build?.dockerfile ? [] : syncingUsersOf(plan, task, syncing);
  return users.length > 0 && users.every((user) => syncRulesOf(user).some(({ files }) => isSource(files, hostPath)));
}
