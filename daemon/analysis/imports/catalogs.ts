/** Ranges by package name, which manifests refer to as `catalog:` or `catalog:<name>`. */
export type Catalogs<Entry> = { catalog?: Record<string, Entry>; catalogs?: Record<string, Record<string, Entry>> };

/** Undefined for another kind of range, and for an entry that is missing. */
export function catalogEntryOf<Entry>(
  { catalog, catalogs }: Catalogs<Entry>,
  name: string,
  range: string,
): Entry | undefined {
  if (!range.startsWith('catalog:')) return undefined;
  const chosen = range.slice('catalog:'.length).trim() || 'default';
  const entries = (chosen === 'default' && catalog) || catalogs?.[chosen];
  return entries && Object.hasOwn(entries, name) ? entries[name] : undefined;
}
