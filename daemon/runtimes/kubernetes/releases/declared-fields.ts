// An object cut down to the fields that Swage has declared, which the server tracks as `managedFields`.

import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'yaml';
import { shortHash } from '../../../system/hash';
import { isMap } from '../pods/overlay';
import type { SecretValues } from './charts/secret-values';
import { type AnyObject, OWNER_ANNOTATION, SECRET, typeOf } from './objects';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Keys are `f:name` for a field, and `k:{…}` or `v:…` for an entry of a list. An empty set takes the whole value. */
export type FieldSet = { [key: string]: FieldSet };

/** One for each release, so that the server sees a conflict when two of them create one object at once. */
export function fieldManagerOf({ metadata }: AnyObject): string {
  return `swage-${shortHash(metadata?.annotations?.[OWNER_ANNOTATION] ?? '')}`;
}

export function fieldsOf(object: AnyObject): FieldSet | undefined {
  return object.metadata?.managedFields?.find(
    ({ manager, operation }) => manager === fieldManagerOf(object) && operation === 'Apply',
  )?.fieldsV1 as FieldSet | undefined;
}

/** Both versions of an object, with the fields that are declared in either. */
export function declaredParts(before: AnyObject, after: AnyObject): [before: unknown, after: unknown] {
  const sets = [before, after].flatMap((object) => fieldsOf(object) ?? []);
  return [cut(before, sets), cut(after, sets)];
}

/** Whether applying would change which fields are ours, and so which a later apply may remove. */
export function ownsOtherFields(before: AnyObject, after: AnyObject): boolean {
  return !isDeepStrictEqual(fieldsOf(before), fieldsOf(after));
}

/** Whether someone else has written a Secret's data. */
export function isDataTouched(object: AnyObject): boolean {
  return (object.metadata?.managedFields ?? []).some(
    ({ manager, fieldsV1 }) => manager !== fieldManagerOf(object) && 'f:data' in (fieldsV1 ?? {}),
  );
}

function cut(value: unknown, sets: FieldSet[]): unknown {
  const children = sets.flatMap((set) => Object.entries(set).filter(([key]) => key !== '.'));
  if (!children.length) return value;
  const below = (matches: (key: string) => boolean) => children.filter(([key]) => matches(key)).map(([, set]) => set);
  if (Array.isArray(value)) {
    return value.flatMap((item) => {
      const own = below((key) => isEntry(key, item));
      return own.length ? [cut(item, own)] : [];
    });
  }
  if (!isMap(value)) return value;
  const fields = Object.entries(value).flatMap(([name, inner]) => {
    const own = below((key) => key === `f:${name}`);
    return own.length ? [[name, cut(inner, own)]] : [];
  });
  return Object.fromEntries(fields);
}

export function isEntry(key: string, item: unknown): boolean {
  if (!/^[kv]:/.test(key)) return false;
  const wanted = JSON.parse(key.slice(2));
  if (key.startsWith('v:')) return isDeepStrictEqual(wanted, item);
  return isMap(item) && Object.entries(wanted).every(([name, value]) => (item[name] ?? value) === value);
}

/** As YAML for people. A Secret's values are replaced by words that say only whether they differ from `other`'s. */
export function shown(
  secrets: SecretValues,
  like: AnyObject,
  part: unknown,
  { other, next }: { other?: unknown; next?: unknown } = {},
): string {
  const copy = structuredClone(part) as Partial<AnyObject>;
  const { metadata } = copy;
  delete metadata?.annotations?.[OWNER_ANNOTATION];
  // A Secret that was exported from a cluster has its data in here once more.
  if (typeOf(like) === SECRET && metadata?.annotations?.[LAST_APPLIED]) metadata.annotations[LAST_APPLIED] = '(hidden)';
  if (metadata && !Object.keys(metadata.annotations ?? {}).length) delete metadata.annotations;
  if (metadata && !Object.keys(metadata).length) delete copy.metadata;
  for (const field of typeOf(like) === SECRET ? ['data', 'stringData'] : []) {
    const theirs = (other as AnyObject | undefined)?.[field];
    for (const [key, value] of Object.entries(copy[field] ?? {}))
      copy[field][key] = (theirs?.[key] ?? value) === value ? '(hidden)' : '(hidden, changed)';
  }
  return stringify(secrets.hiddenIn(copy, typeOf(like) === SECRET ? undefined : next), { lineWidth: 0 });
}
