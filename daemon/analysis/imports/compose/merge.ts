// How Compose lays one file over another, and a service over the one that it extends.
import { childOf, isNull, type YamlMap, type YamlNode, type YamlPair, type YamlScalar } from '../../text/yaml-tree';

export const TAGS = ['!reset', '!override'];

const REPLACED = ['command', 'entrypoint', 'test'];

/** With the keys of a service that have two forms in the one that can be merged. */
export function normalised(service: YamlNode): YamlNode {
  return mapValues(service, (key, value) => {
    if (['environment', 'labels', 'depends_on', 'networks'].includes(key)) return asMap(value);
    if (['env_file', 'tmpfs'].includes(key) && value.kind === 'scalar' && !isNull(value))
      return { kind: 'list', flow: false, at: value.at, tag: value.tag, items: [{ ...value, tag: undefined }] };
    if (key !== 'build' || isNull(value)) return value;
    if (value.kind !== 'scalar') return mapValues(value, (inner, each) => (inner === 'args' ? asMap(each) : each));
    const pairs = [{ key: { ...value, text: 'context' }, value: { ...value, tag: undefined } }];
    return { kind: 'map', flow: false, at: value.at, tag: value.tag, pairs };
  });
}

export function mapValues(node: YamlNode, change: (key: string, value: YamlNode) => YamlNode): YamlNode {
  if (node.kind !== 'map') return node;
  return { ...node, pairs: node.pairs.map(({ key, value }) => ({ key, value: change(key.text, value) })) };
}

/** Lists are joined. Of two entries for one port or one target, the reader keeps the later. */
export function merged(base: YamlNode | undefined, over: YamlNode, key = ''): YamlNode {
  const under = over.tag === '!override' || REPLACED.includes(key) ? undefined : base;
  if (over.kind === 'list') return under?.kind === 'list' ? { ...under, items: [...under.items, ...over.items] } : over;
  if (over.kind === 'scalar') return isNull(over) && under && under.kind !== 'scalar' ? under : over;
  const pairs = new Map<string, YamlPair>(
    under?.kind === 'map' ? under.pairs.map((pair) => [pair.key.text, pair]) : [],
  );
  for (const pair of over.pairs) {
    const name = pair.key.text;
    const earlier = pairs.get(name);
    // A service may be called "test" too.
    const value = merged(earlier?.value, pair.value, pair.value.kind === 'map' ? '' : name);
    if (pair.value.tag === '!reset') pairs.delete(name);
    else pairs.set(name, { key: earlier?.key ?? pair.key, value });
  }
  return { ...over, at: under?.at ?? over.at, tag: undefined, pairs: [...pairs.values()] };
}

export function pairsAt(node: YamlNode | undefined, key: string): YamlPair[] {
  const value = childOf(node, key)?.value;
  return value?.kind === 'map' ? value.pairs : [];
}

function asMap(node: YamlNode): YamlNode {
  if (node.kind !== 'list' || node.items.some(({ kind }) => kind !== 'scalar')) return node;
  const pairs = (node.items as YamlScalar[])
    .filter((item) => !isNull(item))
    .map((item) => {
      const [, name = '', text] = /^([^=]*)(?:=(.*))?$/s.exec(item.text) ?? [];
      return { key: { ...item, text: name }, value: { ...item, value: text ?? null, text: text ?? '' } };
    });
  const map: YamlMap = { kind: 'map', flow: node.flow, at: node.at, tag: node.tag, pairs };
  return { ...map, pairs: [...new Map(pairs.map((pair) => [pair.key.text, pair])).values()] };
}
