// Fields with their variables replaced.

import path from 'node:path';
import { InvalidField } from '../keys/fields';
import type { ServiceDefinition } from '../model';
import { error } from '../problem';
import type { ClusterPlace } from '../resolved';
import type { Filled, Leaf } from '../text/located';
import type { Scope } from './variables';

export function textOf(scope: Scope, field: Leaf | undefined): string | undefined {
  return field && (scope.substitute(field) ?? field).value;
}

export function fillEach(scope: Scope, fields: Leaf[] | undefined): Filled[] {
  return (fields ?? []).flatMap((field) => scope.expand(field));
}

export function hostPathOf(scope: Scope, field: Leaf | undefined, directory: string): string | undefined {
  const text = textOf(scope, field);
  if (text === undefined) return undefined;
  scope.usedOutside = true;
  return path.resolve(
    directory,
    text.replace(/^~(?=$|[/\\])/, () => scope.outside.home),
  );
}

export function parseEach<T>(scope: Scope, fields: Leaf[] | undefined, parse: (filled: Filled) => T): T[] {
  return (fields ?? [])
    .flatMap((field) => scope.expand(field))
    .flatMap((filled) => {
      try {
        return [parse(filled)];
      } catch (thrown) {
        if (!(thrown instanceof InvalidField)) throw thrown;
        scope.problems.push(error('invalid-value', filled.at, `"${filled.shown ?? filled.value}" ${thrown.message}`));
        return [];
      }
    });
}

export function clusterPlaceOf({ fields, instance }: ServiceDefinition, scope: Scope): ClusterPlace {
  return {
    context: textOf(scope, fields.context),
    kubeconfig: hostPathOf(scope, fields.kubeconfig, instance.directory),
    namespace: textOf(scope, fields.namespace),
  };
}

/** `provider:reference` */
export function secretSourceOf(scope: Scope, from: Leaf): { provider: string; reference: string } {
  const [provider = '', ...reference] = (textOf(scope, from) ?? '').split(':');
  return { provider, reference: reference.join(':') };
}
