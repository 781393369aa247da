import { cluster } from '../../schema/environment';
import { UserError } from '../../schema/errors';
import type { Instance, Model } from './model';
import { lookUp } from './names';
import { closest, didYouMean, type Problem } from './problem';
import type { Environment } from './resolved';
import { withoutPlaces } from './text/located';
import { refuseErrors } from './text/positions';
import { hostPathOf, textOf } from './variables/substitution';
import { type Outside, Scope } from './variables/variables';

/** The environment with this name; without a name, `default` or the user's own Docker engine. */
export function resolveEnvironment(model: Model, name: string | undefined, outside: Outside): Environment {
  checkEnvironmentName(model, name);
  const definition = model.environments.get(name ?? 'default');
  if (!definition) return { kind: 'docker' };
  const { instance, key } = definition;
  const scope = rootScope(model, instance, outside);
  const where =
    definition.kind === 'docker'
      ? [definition.host]
      : [definition.fields.context, definition.fields.namespace, definition.fields.kubeconfig];
  // Going on with `$NAME` as the text would aim at the wrong place.
  if (where.some((field) => field && !scope.substitute(field))) refuseErrors(model, scope.problems);
  if (definition.kind === 'docker') return { kind: 'docker', name: key.value, host: textOf(scope, definition.host) };

  const { fields } = definition;
  const plain = withoutPlaces(cluster, fields);
  const httpRoutes = (plain.httpRoutes ?? []).map((route) => ({ ...route, kind: 'httproute' as const }));
  return {
    kind: 'kubernetes',
    name: key.value,
    cluster: {
      ...plain,
      context: textOf(scope, fields.context) ?? plain.context,
      namespace: textOf(scope, fields.namespace),
      kubeconfig: hostPathOf(scope, fields.kubeconfig, instance.directory),
    },
    routes: [...(plain.ingresses ?? []), ...httpRoutes].map((route) => ({
      ...route,
      service: lookUp(instance, 'service', route.service).target?.name ?? route.service,
    })),
  };
}

export function checkEnvironmentName({ environments }: Model, name = 'default'): void {
  if (name === 'default' || environments.has(name)) return;
  const known = [...environments.keys()];
  const hint =
    didYouMean(closest(name, known)) ||
    (known.length ? ` There is: ${known.join(', ')}.` : ' The build file declares none.');
  throw new UserError(`no environment "${name}".${hint}`);
}

/** The root variables of a file, for the settings that stand outside any task. */
export function rootScope(model: Model, instance: Instance, outside: Outside, problems: Problem[] = []): Scope {
  return new Scope(instance.variables, { instance, root: model.root }, outside, problems);
}
