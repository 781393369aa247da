import { groupBy } from '../../schema/groups';
import type { Definition, Edge } from './model';
import { error } from './problem';

/** What must be done or ready before a task or service. */
export function edgesOf(definition: Definition): Edge<Definition>[] {
  const edges = [...definition.deps, ...definition.needs];
  if (definition.kind === 'task' || !definition.init) return edges;
  // An init task runs as part of its service's start, so what it waits for, the service waits for.
  const { deps, needs } = definition.init.target;
  return [...edges, ...deps, ...needs.filter(({ target }) => target !== definition)];
}

/**
 * The given definitions and all that they reach, each after what it depends on. It keeps a stack of its own,
 * because a chain of tasks may be longer than the call stack is deep.
 */
export function inOrder(
  roots: Iterable<Definition>,
  onCycle?: (cycle: Definition[], closing: Edge<Definition>) => void,
): Definition[] {
  const done = new Set<Definition>();
  for (const root of roots) {
    if (done.has(root)) continue;
    const stack = [{ node: root, edges: edgesOf(root).values() }];
    const depthOf = new Map([[root, 0]]);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const edge = top.edges.next().value;
      if (!edge) {
        done.add(top.node);
        depthOf.delete(top.node);
        stack.pop();
      } else if (depthOf.has(edge.target)) {
        onCycle?.(
          stack.slice(depthOf.get(edge.target)).map(({ node }) => node),
          edge,
        );
      } else if (!done.has(edge.target)) {
        depthOf.set(edge.target, stack.length);
        stack.push({ node: edge.target, edges: edgesOf(edge.target).values() });
      }
    }
  }
  return [...done];
}

export function reportCycles(definitions: Iterable<Definition>): void {
  inOrder(definitions, (cycle, closing) => {
    const last = cycle.at(-1) ?? closing.target;
    const names = [last, ...cycle].map(({ name }) => name);
    const shown = names.length > 20 ? [...names.slice(0, 10), '…', ...names.slice(-9)] : names;
    const related = cycle
      .slice(0, 20)
      .map(({ key, name }) => ({ at: key.at, message: `${name} is part of the cycle` }));
    last.problems.push(error('cycle', closing.written.at, `dependency cycle: ${shown.join(' → ')}`, { related }));
  });
}

/** The given definitions and all of `among` that depend on them. */
export function withDependents(seeds: Iterable<Definition>, among: Iterable<Definition>): Set<Definition> {
  return reach(seeds, directDependents(among));
}

/** `withDependents` of one definition, for a caller that asks of a few again and again. */
export function dependentsIndex(among: Iterable<Definition>): (definition: Definition) => Set<Definition> {
  const direct = directDependents(among);
  const known = new Map<Definition, Set<Definition>>();
  return (definition) => {
    const reached = known.get(definition) ?? reach([definition], direct);
    known.set(definition, reached);
    return reached;
  };
}

export type Reaches = (from: Definition, to: Definition) => boolean;

/**
 * Whether one definition is another or depends on it, for a caller that asks of many pairs. It looks only at what lies
 * between the two in order, and once for each `to`, so that neither near nor much-used deps cost quadratic time.
 */
export function reachability(among: Iterable<Definition>): Reaches {
  const ranks = new Map(inOrder(among).map((definition, rank) => [definition, rank]));
  const rankOf = (definition: Definition) => ranks.get(definition) ?? -1;
  const answersFor = new Map<Definition, Map<Definition, boolean>>();
  return (from, to) => {
    const answers = answersFor.get(to) ?? new Map([[to, true]]);
    answersFor.set(to, answers);
    const isOpen = (definition: Definition) => !answers.has(definition) && rankOf(definition) > rankOf(to);
    const open = new Set([from].filter(isOpen));
    for (const definition of open) for (const { target } of edgesOf(definition)) if (isOpen(target)) open.add(target);
    for (const definition of [...open].sort((a, b) => rankOf(a) - rankOf(b))) {
      answers.set(
        definition,
        edgesOf(definition).some(({ target }) => answers.get(target)),
      );
    }
    return answers.get(from) ?? false;
  };
}

function directDependents(among: Iterable<Definition>): Map<Definition, Definition[]> {
  return groupBy(among, (definition) => edgesOf(definition).map(({ target }) => target));
}

export function reach(seeds: Iterable<Definition>, edges: Map<Definition, Definition[]>): Set<Definition> {
  return closureOf(seeds, (definition) => edges.get(definition) ?? []);
}

/** The seeds and all that `next` leads to, however far, nearest first. */
export function closureOf<T>(seeds: Iterable<T>, next: (node: T) => Iterable<T>): Set<T> {
  const reached = new Set(seeds);
  for (const node of reached) for (const other of next(node)) reached.add(other);
  return reached;
}

/** Fills `values` for the roots and all that they reach, deps first. In a circle, one dep has no value yet. */
export function fillDepsFirst<T, V>(
  values: Map<T, V>,
  roots: T[],
  depsOf: (node: T) => T[],
  make: (node: T) => V,
): void {
  const stack = roots.toReversed();
  const begun = new Set<T>();
  for (let top = stack.at(-1); top; top = stack.at(-1)) {
    if (begun.has(top) || values.has(top)) {
      if (!values.has(top)) values.set(top, make(top));
      stack.pop();
      continue;
    }
    begun.add(top);
    for (const dep of depsOf(top)) if (!begun.has(dep)) stack.push(dep);
  }
}

/** Gives a definition's deps, with those of a transit task in its place. */
export function shownDeps(): (definition: Definition) => Set<Definition> {
  const known = new Map<Definition, Set<Definition>>();
  const direct = ({ deps }: Definition) =>
    new Set(deps.flatMap(({ target }) => (target.imported?.transit ? [...(known.get(target) ?? [])] : target)));
  const transitsOf = ({ deps }: Definition) => deps.flatMap(({ target }) => (target.imported?.transit ? target : []));
  return (definition) => {
    fillDepsFirst(known, [definition], transitsOf, direct);
    return known.get(definition) ?? new Set();
  };
}
