// A chart's values in a build file, which mean what they would in a values file.

import { error } from '../problem';
import { type GoScalar, goKeyOf, goScalarOf, objectionToScalar, UNFIT_KEY } from '../text/go-yaml';
import type { YamlNode, YamlPair, YamlScalar } from '../text/yaml-tree';
import { textOf } from '../variables/substitution';
import type { Scope } from '../variables/variables';

export function helmValuesOf(scope: Scope, pairs: YamlPair[]): Record<string, unknown> {
  const entries = pairs.map(({ key, value }) => {
    const name = goKeyOf(scalarOf(key));
    if (name === undefined) scope.problems.push(error('invalid-value', key.at, UNFIT_KEY));
    return [name, valueIn(scope, value)];
  });
  return Object.fromEntries(entries);
}

function valueIn(scope: Scope, node: YamlNode): unknown {
  if (node.kind === 'map') return helmValuesOf(scope, node.pairs);
  if (node.kind === 'list') return node.items.map((item) => valueIn(scope, item));
  const value = scalarOf(node);
  const objection = objectionToScalar(value);
  if (objection) scope.problems.push(error('invalid-value', node.at, objection));
  if (typeof value === 'string') return textOf(scope, { value, at: node.at });
  // Helm holds every number as a float.
  return typeof value === 'bigint' ? Number(value) : value;
}

function scalarOf({ isPlain, text, value }: YamlScalar): GoScalar {
  return isPlain || typeof value === 'number' ? goScalarOf(text) : (value as GoScalar);
}
