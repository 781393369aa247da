import { durationMs } from '../../../schema/units';
import type { ServiceDefinition } from '../model';
import type { Healthcheck, PortCheck } from '../resolved';
import type { Leaf } from '../text/located';
import { fillEach, parseEach } from '../variables/substitution';
import type { Scope } from '../variables/variables';
import { InvalidField, portNumberOf } from './fields';

const DEFAULT_TIMEOUT = '20s';

/** With `byDefault`, a service that has no healthcheck gets that one. */
export function resolveHealthcheck(
  { fields: { healthcheck } }: ServiceDefinition,
  scope: Scope,
  given: { firstPort?: number; commandOf(script: string): string[]; byDefault?: PortCheck },
): Healthcheck | undefined {
  const { cmd, http, port, log, image, timeout, attemptTimeout, interval, retries } = healthcheck ?? {};
  if (cmd && !Array.isArray(cmd)) scope.passMentioned(cmd.value);
  const [check = given.byDefault] = [
    ...(cmd ? [Array.isArray(cmd) ? listedCommand(cmd, scope) : { command: given.commandOf(cmd.value) }] : []),
    ...(image?.value ? [{ isOfImage: true as const }] : []),
    ...parseEach(scope, http && [http], ({ value }) => parseUrl(value, given.firstPort)),
    ...parseEach(scope, port && [port], ({ value }) => ({ port: parseOnePort(value) })),
    ...(log ? [{ log: log.value }] : []),
  ];
  return (
    check && {
      ...check,
      timeoutMs: durationMs(timeout?.value ?? DEFAULT_TIMEOUT),
      ...(attemptTimeout && { attemptMs: durationMs(attemptTimeout.value) }),
      ...(interval && { intervalMs: durationMs(interval.value) }),
      ...(retries && { retries: retries.value }),
    }
  );
}

function listedCommand(words: Leaf[], scope: Scope): { command: string[]; shown: string } {
  const filled = fillEach(scope, words);
  return {
    command: filled.map(({ value }) => value),
    shown: filled.map(({ value, shown }) => shown ?? value).join(' '),
  };
}

function parseOnePort(text: string): number {
  if (!/^\d+$/.test(text))
    throw new InvalidField('is not a port. Write the one that the service listens on, as in 5432');
  return portNumberOf(text);
}

function parseUrl(text: string, firstPort: number | undefined): PortCheck {
  const [whole, origin, port, path = '/'] =
    /^(http:\/\/(?:localhost|127\.0\.0\.1)(?::(\d+))?)?(\/.*)?$/.exec(text) ?? [];
  if (!whole) throw new InvalidField('is not an address of the service. Write /path or http://localhost:3000/path');
  const number = origin ? parseOnePort(port ?? '80') : firstPort;
  if (!number)
    throw new InvalidField('names no port, and the service has no "ports". Write http://localhost:3000/path');
  const { pathname, search } = new URL(`http://localhost${path}`);
  return { port: number, path: pathname + search };
}
