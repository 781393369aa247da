import satisfies from 'semver/functions/satisfies';
import validRange from 'semver/ranges/valid';
import { groupBy } from '../../../schema/groups';
import type { Pin } from '../../analysis/imports/imported';
import type { Locked } from './lock';

type Use = { name: string; target: Locked | undefined; parent?: string };

/** Whether these packages, and all that they bring, have the versions that the root pins. */
export function keepsTo(pins: Pin[], direct: Use[]): boolean {
  const byName = groupBy(pins, ({ name }) => [name]);
  const [uses, seen] = [[...direct], new Set<Locked>()];
  for (const { name, target, parent } of uses) {
    if (!target) continue;
    const { version } = target;
    const own = byName.get(name);
    if (own && version) {
      const applies = (pin: Pin) =>
        (!pin.parent || pin.parent === parent) && (!pin.from || satisfies(version, pin.from));
      // Which of several pins wins is the package manager's business, as is a range that names no version.
      if (own.some(applies) && !own.some(({ to }) => !validRange(to) || satisfies(version, to))) return false;
    }
    if (seen.has(target)) continue;
    seen.add(target);
    for (const edge of target.dependencies()) uses.push({ ...edge, parent: name });
  }
  return true;
}
