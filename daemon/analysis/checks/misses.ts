// Names that stand for nothing.
import { groupBy } from '../../../schema/groups';
import { edgesOf, reach } from '../graph';
import type { Definition, Instance } from '../model';
import { visibleFrom } from '../names';
import { type Problem, unknownName } from '../problem';
import type { Leaf } from '../text/located';

export interface Miss {
  kind: Definition['kind'];
  written: Leaf;
  from: Instance;
  /** Where to report it. */
  problems: Problem[];
  /** What would wait for the task or service, or extend it. */
  waiter?: Definition;
}

/** Looking for a near miss reads every name, so a file full of unknown ones gets suggestions for the first few. */
const MOST_SUGGESTIONS = 50;

/** Once all other names are connected, so that no suggestion makes a cycle. */
export function reportMisses(misses: Miss[], definitions: Definition[]): void {
  if (!misses.length) return;
  const users = groupBy(definitions, (definition): Definition[] => [
    ...edgesOf(definition).map(({ target }) => target),
    ...(definition.kind === 'task' && definition.base ? [definition.base] : []),
  ]);
  const candidatesFor = ({ from, kind, waiter }: Miss) => {
    const cyclic = reach(waiter ? [waiter] : [], users);
    return [...visibleFrom(from, kind)].filter(([, each]) => !cyclic.has(each)).map(([name]) => name);
  };
  for (const [index, miss] of misses.entries()) {
    const { kind, written, problems } = miss;
    problems.push(unknownName(`unknown-${kind}`, kind, written, index < MOST_SUGGESTIONS ? candidatesFor(miss) : []));
  }
}
