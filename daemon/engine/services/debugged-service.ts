// A service that is started for a debugger.
import { messageOf } from '../../../schema/errors';
import type { Service } from '../../analysis/resolved';
import { replaceReferences } from '../../analysis/variables/references';
import { deferred, withSignals } from '../../system/async';
import { ADDRESS_VARIABLE, type Debugging } from '../places/debug/debugging';
import type { Progress } from '../runtime/progress';
import type { ServiceDriver, ServiceSpec } from '../runtime/services';

export async function debuggedSpec(given: ServiceSpec, debugging: Debugging): Promise<ServiceSpec> {
  const { spec, work } = await debugging.prepare(given, given.service);
  const form = debuggedForm(given.service, debugging, spec.env[ADDRESS_VARIABLE]);
  return { ...given, ...spec, identity: debugging.id, checkEnv: { SWAGE_NO_DEBUG: '1' }, service: { ...work, form } };
}

function debuggedForm({ form, definition }: Service, { port }: Debugging, address?: string): Service['form'] {
  if (form.type !== 'container') return form;
  // A cluster forwards no port before the healthcheck passes, which it cannot while the program waits for its debugger.
  const check = port && !definition.init ? undefined : form.healthcheck;
  const filled = (word: string) =>
    replaceReferences(word, ({ name }) => (name === ADDRESS_VARIABLE ? address : undefined));
  return {
    ...form,
    replicas: 1,
    command: form.command?.map(filled),
    healthcheck:
      check && 'command' in check
        ? { ...check, command: ['/bin/sh', '-c', 'SWAGE_NO_DEBUG=1 exec "$@"', 'sh', ...check.command] }
        : check,
  };
}

export function debuggedDriver(driver: ServiceDriver, debugging: Debugging, { activity }: Progress): ServiceDriver {
  const failed = new AbortController();
  const crashed = deferred<string>();
  let isRunning = false;
  const follow = () =>
    debugging.follow(driver.attach?.bind(driver), (error) => {
      failed.abort(error);
      crashed.resolve(`cannot be debugged: ${messageOf(error)}`);
    });
  return {
    found: driver.found,
    create: (lifetime) => driver.create(lifetime),
    async untilReady(watcher) {
      // The watcher is not told that the program runs, so the healthcheck's deadline never begins.
      const onRunning = () => {
        if (!isRunning) activity('starting under its debugger');
        isRunning = true;
        if (!debugging.port || !debugging.isContainer) follow();
      };
      const ready = await withSignals([watcher.signal, failed.signal], (signal) =>
        driver.untilReady({ ...watcher, signal, onRunning }),
      );
      await ready.forwarder?.listen();
      follow();
      return { ...ready, crashed: Promise.race([crashed.promise, ready.crashed ?? crashed.promise]) };
    },
    markInitialised: () => driver.markInitialised(),
    detach: () => driver.detach(),
    remove() {
      debugging.kill();
      return driver.remove();
    },
  };
}
