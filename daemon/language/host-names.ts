// A service is reached by the name that `needs` gives it, so renaming it or a prefix changes a host name too.
import { allDefinitions, hostNameOf } from '../analysis/analyse';
import type { Model, Need } from '../analysis/model';
import { escapeExpression } from '../analysis/patterns/glob';
import type { Span } from '../analysis/problem';
import type { Leaf } from '../analysis/text/located';
import { locationOf } from '../analysis/text/positions';
import { scalarsIn } from './scalar-context';

/** The keys whose text reaches a program. */
const PASSED_ON = ['envs', 'with', 'cmds', 'cmd', 'values'];

/** The host name that a plain entry of `needs` gives, if the project's commands or variables use it. */
export function usedHostNameOf(model: Model, written: Leaf): string | undefined {
  const isNeed = allDefinitions(model).some(({ fields }) => fields.needs?.includes(written));
  const hostName = hostNameOf(written.value);
  return isNeed && usesOf(model, hostName).length ? hostName : undefined;
}

/** What the user has to know of the host names that differ between two models of one shape. */
export function describeNewHostNames(before: Model, after: Model): string[] {
  const needsOf = (model: Model): Need[] => allDefinitions(model).flatMap(({ needs }) => needs);
  const now = needsOf(after);
  const changes = new Map(
    needsOf(before).flatMap(({ hostName }, index) => {
      const next = now[index]?.hostName ?? hostName;
      return next === hostName ? [] : [[hostName, next] as const];
    }),
  );
  return [...changes].map(([old, next]) => {
    const places = usesOf(before, old).map((at) => locationOf(before, at));
    const where = [...new Set(places.map(({ file, line }) => `${file}:${line}`))].slice(0, 5).join(', ');
    return `The host name "${old}" is now "${next}". ${where ? `Check ${where}, and any` : 'Change any'} code that connects to it.`;
  });
}

function usesOf({ files, instances }: Model, hostName: string): Span[] {
  const variable = `HAMMERKIT_${hostName.toUpperCase().replace(/[^A-Z0-9]+/g, '_')}_(HOST|PORT)`;
  const use = new RegExp(`(?<![\\w-])${escapeExpression(hostName)}(?![\\w-])|${variable}`);
  const inFiles = [...files.values()]
    .flatMap(({ tree }) => [...scalarsIn(tree)])
    .filter(({ isKey, path }) => !isKey && path.some((key, depth) => depth !== 1 && PASSED_ON.includes(key)))
    .map(({ scalar }) => scalar);
  const inDotenv = instances.flatMap(({ dotenv }) => [...dotenv.values()]);
  return [...inFiles, ...inDotenv].filter(({ text }) => use.test(text)).map(({ at }) => at);
}
