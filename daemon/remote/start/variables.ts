// Of the starter's variables, a worker gets only those that the run takes.

import type { Caller } from '../../../schema/protocol';
import { rootScope } from '../../analysis/environments';
import { isPassed } from '../../analysis/variables/inherited';
import { textOf } from '../../analysis/variables/substitution';
import { Plan } from '../../engine/plan/plan';
import { worksOf } from './admission';

export function variablesToSend({ model, request, order }: Plan, alsoPassed: string[]): Caller['env'] {
  const { caller } = request;
  const read = new Set<string | symbol>();
  const env = new Proxy(caller.env, {
    get: (variables, name) => read.add(name) && Reflect.get(variables, name),
  });
  const watched = { ...caller, env };
  const again = new Plan(
    model,
    { ...request, caller: watched, args: [], only: undefined },
    order.map(({ definition }) => definition),
  );
  const receivers = [...worksOf(again).map(({ passEnv }) => passEnv), alsoPassed].map((passEnv) => ({
    isContainer: true,
    passEnv,
  }));
  for (const { instance, fields } of model.caches.values()) {
    const { path, bucket, region, endpoint, prefix, repository } = fields.backend ?? {};
    for (const field of [path, bucket, region, endpoint, prefix, repository])
      if (field) textOf(rootScope(model, instance, watched), field);
  }
  return Object.fromEntries(
    Object.entries(caller.env).filter(
      ([name]) => read.has(name) || receivers.some((receiver) => isPassed(name, receiver)),
    ),
  );
}
