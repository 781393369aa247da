import * as z from 'zod';
import { buildFile } from '../../schema/build-file';
import type { Span } from '../analysis/problem';
import { schemaFor, unwrap } from '../analysis/text/located';
import type { YamlList, YamlMap, YamlNode, YamlScalar } from '../analysis/text/yaml-tree';

/** A scalar of a build file, with the way to it and what the schema expects there. */
export interface ScalarContext {
  scalar: YamlScalar;
  isKey: boolean;
  /** The keys that lead to it, without its own. */
  path: string[];
  parent: YamlMap | YamlList | undefined;
  /** For a key, the schema of its map. Undefined under an unknown key. */
  schema: z.ZodType | undefined;
  /** The schema of the map or list around a value. */
  parentSchema: z.ZodType | undefined;
}

/** Every scalar under the nodes that `mayHold` lets it enter. */
export function* scalarsIn(
  tree: YamlNode,
  mayHold: (node: YamlNode) => boolean = () => true,
): Generator<ScalarContext> {
  function* visit(node: YamlNode, way: Omit<ScalarContext, 'scalar' | 'isKey'>): Generator<ScalarContext> {
    if (node.kind === 'scalar') return yield { ...way, scalar: node, isKey: false };
    // Where a map is typed in place of a list, the list's schema still says what could go there.
    const own = way.schema && (schemaFor(way.schema, node) ?? unwrap(way.schema));
    const inside = { path: way.path, parent: node, parentSchema: own };
    if (node.kind === 'list') {
      const schema = own instanceof z.ZodArray ? (own.element as z.ZodType) : undefined;
      for (const item of node.items) if (mayHold(item)) yield* visit(item, { ...inside, schema });
      return;
    }
    for (const { key, value } of node.pairs) {
      if (mayHold(key)) yield { ...inside, scalar: key, isKey: true, schema: own };
      if (mayHold(value))
        yield* visit(value, { ...inside, path: [...way.path, key.text], schema: fieldOf(own, key.text) });
    }
  }
  yield* visit(tree, { path: [], parent: undefined, schema: buildFile, parentSchema: undefined });
}

export function scalarAt(tree: YamlNode, offset: number): ScalarContext | undefined {
  return scalarsIn(tree, ({ at }) => touches(at, offset)).next().value;
}

export function touches({ start, end }: Span, offset: number): boolean {
  return start <= offset && offset <= end;
}

export function fieldOf(schema: z.ZodType | undefined, key: string): z.ZodType | undefined {
  if (schema instanceof z.ZodRecord) return schema.valueType as z.ZodType;
  return schema instanceof z.ZodObject && Object.hasOwn(schema.shape, key) ? schema.shape[key] : undefined;
}

export function documentationOf(schema: z.ZodType | undefined): string | undefined {
  return schema && (schema.description ?? unwrap(schema).description);
}
