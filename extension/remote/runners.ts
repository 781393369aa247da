import type { Listing } from '../../schema/reports';

/** Whether a run of these tasks reaches one that names a `runner`. */
export function reachesRunner(listing: Listing | undefined, names: string[]): boolean {
  const tasks = new Map(listing?.tasks.map((task) => [task.name, task]));
  const reached = new Set(names);
  for (const name of reached) for (const dep of tasks.get(name)?.deps ?? []) reached.add(dep);
  return [...reached].some((name) => tasks.get(name)?.runner);
}
