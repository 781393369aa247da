import { expect, onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import { Tracker } from '../../daemon/client/tracker';
import type { ServiceStatus } from '../../schema/service-status';
import { until } from './wait';

/** Watches the status of a project's services as an editor does. Its daemon must be running. */
export async function watchServices(p) {
  const { connection } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  const alerts: string[] = [];
  const tracker = new Tracker(({ services = [] }) => alerts.push(...services.flatMap(({ alert }) => alert ?? [])));
  await tracker.follow(connection);
  const caller = { file: `${p.dir}/swage.yaml`, env: p.env, home: p.home };
  const call = (method, params = {}) => connection.call(method, { caller, ...params });
  await call('services.watch');
  return {
    tracker,
    alerts,
    call,
    /** Waits until the status has these fields, and gives it. */
    until: (name: string, fields: object): Promise<ServiceStatus> =>
      until(
        () =>
          expect.objectContaining(fields).asymmetricMatch(tracker.services.get(name) ?? {}) &&
          tracker.services.get(name),
        () => `${JSON.stringify(fields)}, but it is ${JSON.stringify(tracker.services.get(name))}`,
      ),
  };
}
