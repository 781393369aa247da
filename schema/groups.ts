// Node.js 20 has no `Map.groupBy`.

export function addToGroup<K, V>(groups: Map<K, V[]>, key: K, item: V): void {
  if (!groups.get(key)?.push(item)) groups.set(key, [item]);
}

/** An item may be in several groups, or in none. */
export function groupBy<K, V>(items: Iterable<V>, keysOf: (item: V) => K[]): Map<K, V[]> {
  const groups = new Map<K, V[]>();
  for (const item of items) for (const key of keysOf(item)) addToGroup(groups, key, item);
  return groups;
}
