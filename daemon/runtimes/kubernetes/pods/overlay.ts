// Lays a user's `podSpec` over Swage's own.

const MERGE_KEYS: Record<string, string> = {
  containers: 'name',
  initContainers: 'name',
  volumes: 'name',
  env: 'name',
  volumeMounts: 'mountPath',
  hostAliases: 'ip',
};

/** Maps merge, null removes a key, lists of named things merge by name, and other lists are replaced. */
export function overlaid(base: unknown, overlay: unknown, field = ''): unknown {
  if (overlay === undefined) return base;
  const key = MERGE_KEYS[field];
  if (key && Array.isArray(base) && Array.isArray(overlay)) {
    const merged = base.map((item) =>
      overlaid(
        item,
        overlay.find((other) => other?.[key] === item[key]),
      ),
    );
    return [...merged, ...overlay.filter((other) => !base.some((item) => item[key] === other?.[key]))];
  }
  if (!isMap(base) || !isMap(overlay)) return overlay ?? undefined;
  return {
    ...base,
    ...Object.fromEntries(Object.entries(overlay).map(([name, value]) => [name, overlaid(base[name], value, name)])),
  };
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
