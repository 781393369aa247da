// Fields with their variables replaced.

import path from 'node:path';
import { InvalidField } from './fields';
import type { Leaf } from './located';
import type { ServiceDefinition } from './model';
import { error, type Span } from './problem';
import type { ClusterPlace } from './resolved';
import type { Scope } from './variables';

export function textOf(scope: Scope, field: Leaf | undefined): string | undefined {
  return field && (scope.substitute(field) ?? field).value;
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

export function parseEach<T>(scope: Scope, fields: Leaf[] | undefined, parse: (text: string, at: Span) => T): T[] {
  return (fields ?? []).flatMap((field) => {
    const complete = scope.substitute(field);
    try {
      return complete ? [parse(complete.value, field.at)] : [];
    } catch (thrown) {
      if (!(thrown instanceof InvalidField)) throw thrown;
      scope.problems.push(error('invalid-value', field.at, thrown.message));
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
