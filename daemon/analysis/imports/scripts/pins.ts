import { catalogEntryOf } from '../catalogs';
import type { Pin } from '../imported';
import type { Manager } from './manager';

const STEP = /((?:@[^/@]+\/)?[^/@]+)(?:@([^/]*))?/g;

/** npm nests the steps to a package, Yarn writes `a/b`, and pnpm `a>b`. */
export function pinsOf({ overrides, catalogs }: Manager): Pin[] {
  const within = (value: unknown, selector: string): Pin[] => {
    if (typeof value === 'object')
      return Object.entries(value ?? {}).flatMap(([key, inner]) =>
        within(inner, key === '.' ? selector : `${selector}/${key}`),
      );
    const steps = [...selector.replace(/(?<![@ |])>/g, '/').matchAll(STEP)].filter(([, name]) => name !== '**');
    const [, name, from] = steps.at(-1) ?? [];
    if (!name || typeof value !== 'string') return [];
    return [{ name, to: catalogEntryOf(catalogs, name, value) ?? value, from, parent: steps.at(-2)?.[1] }];
  };
  return overrides.flatMap((each) => within(each, ''));
}
