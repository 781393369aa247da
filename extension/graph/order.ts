import { groupBy } from '../../schema/groups';

/** From what comes first to what depends on it. */
export interface Link {
  from: string;
  to: string;
}

/** Numbers the ids so that every link leads to a higher number, but for those that close a cycle. */
export function orderOf(ids: string[], links: Link[]): Map<string, number> {
  const unvisited = groupBy(links.toReversed(), ({ to }) => [to]);
  const order = new Map<string, number>();
  const seen = new Set<string>();
  for (const start of ids) {
    const path = seen.has(start) ? [] : [start];
    for (let id = path.at(-1); id !== undefined; id = path.at(-1)) {
      seen.add(id);
      const link = unvisited.get(id)?.pop();
      if (link && !seen.has(link.from)) path.push(link.from);
      if (link) continue;
      order.set(id, order.size);
      path.pop();
    }
  }
  return order;
}

/** The links that a longer way makes needless. Leaving them out changes nothing about what reaches what. */
export function impliedAmong<L extends Link>(ids: string[], links: L[]): Set<L> {
  const order = orderOf(ids, links);
  const at = (id: string) => order.get(id) ?? 0;
  const incoming = groupBy(links, ({ from, to }) => (at(from) < at(to) ? [to] : []));
  /** A bit for each id that leads here. */
  const ancestors = new Map<string, bigint>();
  const implied = new Set<L>();
  for (const id of order.keys()) {
    let reached = 0n;
    for (const link of incoming.get(id)?.sort((a, b) => at(b.from) - at(a.from)) ?? []) {
      const bit = 1n << BigInt(at(link.from));
      if (reached & bit) implied.add(link);
      else reached |= bit | (ancestors.get(link.from) ?? 0n);
    }
    ancestors.set(id, reached);
  }
  return implied;
}
