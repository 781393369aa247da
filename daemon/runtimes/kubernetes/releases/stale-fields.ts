// Server-side apply removes a field only if it is ours alone. These are the others that `kubectl apply` would remove.

import type { V1ManagedFieldsEntry } from '@kubernetes/client-node';
import { hasStatus } from '../client/api';
import { isMap } from '../pods/overlay';
import { type FieldSet, fieldManagerOf, fieldsOf, isEntry } from './declared-fields';
import type { Discovery } from './discovery';
import { type AnyObject, groupOf } from './objects';

/** As keys of a `FieldSet`. */
export type FieldPath = string[];

/** What a person has deployed or edited with, as opposed to a controller that wants a field to stay. */
const TOOL = /^(kubectl|helm$|before-first-apply$)/;
/** Maps to which others add keys of their own. */
const SHARED_MAP = /^f:(annotations|labels|data|binaryData)$/;
const BUILT_IN_GROUPS = ['', 'apps', 'batch', 'policy'];
const MOST_TRIES = 10;

const HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'];
type Rivalry = (declared: Record<string, unknown>, field: string) => boolean;
const oneOf =
  (...fields: string[]): Rivalry =>
  (declared, field) =>
    fields.includes(field) && fields.some((each) => declared[each] != null);
const unlessType =
  (type: string, only: string): Rivalry =>
  (declared, field) =>
    field === only && (declared.type ?? type) !== type;

/** By the name of a map or a list: whether what is declared in it, or in an entry, rules out another field. */
const RIVALRIES = new Map<string, Rivalry>([
  ...['strategy', 'updateStrategy'].map((name) => [name, unlessType('RollingUpdate', 'rollingUpdate')] as const),
  ...['seccompProfile', 'appArmorProfile'].map((name) => [name, unlessType('Localhost', 'localhostProfile')] as const),
  ...['livenessProbe', 'readinessProbe', 'startupProbe', 'postStart', 'preStop'].map(
    (name) => [name, oneOf(...HANDLERS)] as const,
  ),
  ['volumes', () => true],
  ['valueFrom', () => true],
  ['env', oneOf('value', 'valueFrom')],
  ['volumeMounts', oneOf('subPath', 'subPathExpr')],
  ['spec', oneOf('minAvailable', 'maxUnavailable')],
]);

/** Fields that cannot stand beside what the manifest declares, such as a default of the strategy that it leaves. */
export function rivalFields(live: AnyObject, manifest: AnyObject): FieldPath[] {
  return BUILT_IN_GROUPS.includes(groupOf(manifest.apiVersion))
    ? rivalsIn(live.spec, manifest.spec, 'spec', ['f:spec'])
    : [];
}

function rivalsIn(live: unknown, declared: unknown, name: string, path: FieldPath): FieldPath[] {
  if (Array.isArray(live) && Array.isArray(declared)) {
    const id = name === 'volumeMounts' ? 'mountPath' : 'name';
    return declared.flatMap((item) => {
      if (!item?.[id]) return [];
      const twin = live.find((each) => each?.[id] === item[id]);
      return rivalsIn(twin, item, name, [...path, `k:${JSON.stringify({ [id]: item[id] })}`]);
    });
  }
  if (!isMap(live) || !isMap(declared)) return [];
  return Object.keys(live).flatMap((field) => {
    const inner = [...path, `f:${field}`];
    if (declared[field] != null) return rivalsIn(live[field], declared[field], field, inner);
    return RIVALRIES.get(name)?.(declared, field) ? [inner] : [];
  });
}

/** Fields that have left the manifest, and would stay because a tool has set them too, as before a take-over. */
export function droppedFields(live: AnyObject, manifest: AnyObject): FieldPath[] {
  const others = (live.metadata?.managedFields ?? []).filter(({ manager }) => manager !== fieldManagerOf(manifest));
  return droppedIn(fieldsOf(live) ?? {}, manifest, []).filter((path) => {
    const holders = others.filter(({ fieldsV1 }) =>
      path.reduce<FieldSet | undefined>((set, key) => set?.[key], fieldsV1 as FieldSet),
    );
    return holders.length && holders.every(({ manager = '', subresource }) => TOOL.test(manager) && !subresource);
  });
}

function droppedIn(ours: FieldSet, declared: unknown, path: FieldPath): FieldPath[] {
  return Object.entries(ours).flatMap(([key, inner]) => {
    if (key === '.') return [];
    const value = childOf(declared, key);
    const isShared = SHARED_MAP.test(key) || Object.keys(inner).some((each) => /^[kv]:/.test(each));
    return value == null && !isShared ? [[...path, key]] : droppedIn(inner, value, [...path, key]);
  });
}

function childOf(value: unknown, key: string): unknown {
  if (Array.isArray(value)) return value.find((item) => isEntry(key, item));
  return isMap(value) ? value[key.slice(2)] : undefined;
}

/** To `kubectl apply`, null removes a map or a list. Server-side apply would keep its defaults, unless it is left out. */
export function asApplied(manifest: AnyObject, live: AnyObject | undefined): AnyObject {
  if (!live || !BUILT_IN_GROUPS.includes(groupOf(manifest.apiVersion))) return manifest;
  return withoutNulls(manifest, live) as AnyObject;
}

function withoutNulls(declared: unknown, live: unknown): unknown {
  if (Array.isArray(declared) && Array.isArray(live))
    return declared.map((item) =>
      withoutNulls(
        item,
        live.find((each) => each?.name === item?.name),
      ),
    );
  if (!isMap(declared) || !isMap(live)) return declared;
  const fields = Object.entries(declared).filter(
    ([field, value]) => value !== null || !(live[field] instanceof Object),
  );
  return Object.fromEntries(fields.map(([field, value]) => [field, withoutNulls(value, live[field])]));
}

/** As the object will be once they are gone. */
export function withoutFields(object: AnyObject, paths: FieldPath[]): AnyObject {
  const copy = structuredClone(object);
  for (const path of paths) {
    const [parent, key = ''] = [path.slice(0, -1).reduce<unknown>(childOf, copy), path.at(-1)];
    if (isMap(parent)) delete parent[key.slice(2)];
    else if (Array.isArray(parent)) parent.splice(0, parent.length, ...parent.filter((item) => !isEntry(key, item)));
  }
  return copy;
}

/** Makes the fields ours alone. No value changes, so the apply that follows makes the whole change in one rollout. */
export async function takeFields(
  { api, signal }: Discovery,
  path: string,
  manifest: AnyObject,
  fields: FieldPath[],
): Promise<void> {
  const manager = fieldManagerOf(manifest);
  const isOurs = (entry: V1ManagedFieldsEntry) => entry.manager === manager && entry.operation === 'Apply';
  for (let tries = 1; ; tries++) {
    const { managedFields: entries = [], resourceVersion } =
      (await api.call<AnyObject>(path, { signal })).metadata ?? {};
    const ours = entries.find(isOurs) ?? {
      manager,
      operation: 'Apply',
      apiVersion: manifest.apiVersion,
      fieldsType: 'FieldsV1',
    };
    const managedFields = [
      { ...ours, fieldsV1: fields.reduce(added, (ours.fieldsV1 ?? {}) as FieldSet) },
      ...entries
        .filter((entry) => entry !== ours)
        .map((entry) => ({ ...entry, fieldsV1: fields.reduce(removed, (entry.fieldsV1 ?? {}) as FieldSet) })),
    ];
    const body = { metadata: { resourceVersion, managedFields } };
    try {
      return void (await api.call(path, {
        method: 'PATCH',
        contentType: 'application/merge-patch+json',
        body,
        signal,
      }));
    } catch (error) {
      // A controller has written its status in between.
      if (!hasStatus(error, 409) || tries === MOST_TRIES) throw error;
    }
  }
}

function added(set: FieldSet, [key, ...rest]: FieldPath): FieldSet {
  return key ? { ...set, [key]: added(set[key] ?? {}, rest) } : {};
}

function removed(set: FieldSet, [key = '', ...rest]: FieldPath): FieldSet {
  const { [key]: inner, ...others } = set;
  // An empty set takes its whole value, and says nothing of the parts.
  if (!inner || (rest.length && !Object.keys(inner).length)) return set;
  const left = rest.length ? removed(inner, rest) : {};
  return Object.keys(left).length ? { ...others, [key]: left } : others;
}
