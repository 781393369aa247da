// The graph's nodes, and the ways to pick some of them.
import { groupBy } from '../../schema/groups';
import type { Listing } from '../../schema/reports';

export interface GraphNode {
  /** A task and a service may share a name. */
  id: string;
  kind: 'task' | 'service';
  name: string;
  /** The prefix of its package, which is empty for the root. */
  package: string;
  dependsOn: string[];
}

export function idOf(kind: GraphNode['kind'] | 'package', name: string): string {
  return `${kind} ${name}`;
}

export function nodesOf(listing: Pick<Listing, 'tasks' | 'services'>): GraphNode[] {
  const all = (['task', 'service'] as const).flatMap((kind) => listing[`${kind}s`].map((info) => ({ ...info, kind })));
  const ids = new Set(all.map(({ kind, name }) => idOf(kind, name)));
  const prefixes = new Map(
    [...groupBy(all, ({ directory }) => [directory])].map(([directory, infos]) => [
      directory,
      [...new Set(infos.map(({ prefix }) => prefix))].sort((a, b) => a.length - b.length),
    ]),
  );
  return all.map(({ kind, name, prefix, directory, deps, needs }) => ({
    id: idOf(kind, name),
    kind,
    name,
    // What a package includes has a longer prefix than the package, but works in its folder.
    package: prefixes.get(directory)?.find((other) => prefix.startsWith(other)) ?? prefix,
    dependsOn: [...deps.map((dep) => idOf('task', dep)), ...needs.map((need) => idOf('service', need))].filter((id) =>
      ids.has(id),
    ),
  }));
}

/** A node, all that it depends on and all that depends on it, however far. */
export function around(nodes: GraphNode[], id: string): GraphNode[] {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const dependents = groupBy(nodes, ({ dependsOn }) => dependsOn);
  const [before, after] = [new Set([id]), new Set([id])];
  for (const current of before) for (const next of byId.get(current)?.dependsOn ?? []) before.add(next);
  for (const current of after) for (const next of dependents.get(current) ?? []) after.add(next.id);
  return nodes.filter((node) => before.has(node.id) || after.has(node.id));
}

/** The nodes whose name or status holds every word, so that `failed` finds failures. An exact name comes first. */
export function search(nodes: GraphNode[], query: string, statusOf: (id: string) => string): GraphNode[] {
  const wanted = query.trim().toLowerCase();
  if (!wanted) return [];
  const holdsAll = (text: string) => wanted.split(/\s+/).every((word) => text.toLowerCase().includes(word));
  const rankOf = ({ name }: GraphNode) => (name.toLowerCase() === wanted ? 0 : holdsAll(name) ? 1 : 2);
  return nodes.filter(({ id, name }) => holdsAll(`${name} ${statusOf(id)}`)).sort((a, b) => rankOf(a) - rankOf(b));
}
