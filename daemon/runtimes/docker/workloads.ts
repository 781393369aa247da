import type { Readable } from 'node:stream';
import type { ContainerInspectInfo } from 'dockerode';
import type { Workload, WorkloadTrouble } from '../../../schema/reports';
import type { SeenService, Sighting } from '../../engine/runtime/observer';
import { ignore, onAbort, orTimeout, sleep, withSignals } from '../../system/async';
import type { Lifetime } from '../container/labels';
import { LABEL } from '../container/labels';
import type { Client } from './client/client';
import { ifMissing } from './client/errors';
import { NOT_IN_USE, RELAYED_PORTS } from './container-spec';

const RECONNECT_MS = 5000;
/** Often enough that an ssh connection stays open, so that no ping needs a login. */
const PING = { everyMs: 4000, withinMs: 10_000 };

export async function lookAtEngine(client: Client): Promise<Sighting> {
  const listed = (await client.containers()).filter(({ Labels }) => /^(task|service)$/.test(Labels[LABEL.kind] ?? ''));
  // The list calls a container running for a while after the event of its end, and has no exit codes.
  const inspected = await Promise.all(
    listed.map(({ Id }) => client.docker.getContainer(Id).inspect().catch(ifMissing)),
  );
  const containers = inspected.filter((each) => each !== undefined).filter(({ Name }) => !Name.endsWith(NOT_IN_USE));
  return {
    workloads: containers.map(workloadOf),
    services: containers.filter(({ Config }) => Config.Labels[LABEL.kind] === 'service').map(serviceOf),
  };
}

function serviceOf({ Id, Config: { Labels } }: ContainerInspectInfo): SeenService {
  return {
    name: Labels[LABEL.name] ?? '',
    lifetime: Labels[LABEL.lifetime] === 'up' ? 'up' : 'run',
    pinned: JSON.parse(Labels[LABEL.pinned] ?? '{}'),
    addresses: [Id],
  };
}

function workloadOf({ Name, Config: { Labels }, State, NetworkSettings }: ContainerInspectInfo): Workload {
  const relayed = Labels[RELAYED_PORTS];
  const bound = Object.entries(NetworkSettings.Ports ?? {}).flatMap(([port, bindings]) =>
    (bindings ?? []).map(({ HostPort }) => ({
      host: Number(HostPort),
      container: Number.parseInt(port, 10),
      ...(port.endsWith('/udp') && { protocol: 'udp' as const }),
    })),
  );
  const trouble = troubleOf(State);
  return {
    id: Name.slice(1),
    kind: Labels[LABEL.kind] as Workload['kind'],
    name: Labels[LABEL.name] ?? '',
    lifetime: Labels[LABEL.lifetime] as Lifetime,
    phase: State.Status,
    ready: State.Status === 'running' && !trouble,
    ports: relayed && State.Running ? JSON.parse(relayed) : bound,
    containers: [],
    address: Object.values(NetworkSettings.Networks)[0]?.IPAddress || undefined,
    trouble,
  };
}

function troubleOf(state: ContainerInspectInfo['State']): WorkloadTrouble | undefined {
  const { Status, Running, Paused, OOMKilled, ExitCode: exitCode, Health } = state;
  if (Paused) return { kind: 'unhealthy', text: 'paused' };
  if (!Running && Status !== 'created')
    return { kind: 'exited', exitCode, text: OOMKilled ? 'ran out of memory' : `exited with code ${exitCode}` };
  if (Health?.Status !== 'unhealthy') return undefined;
  return { kind: 'unhealthy', text: 'its healthcheck fails', said: Health.Log.at(-1)?.Output.trim() || undefined };
}

export function watchWorkloads(client: Client, onChange: () => void, signal: AbortSignal): void {
  const filters = {
    ...client.filter(),
    type: ['container' as const],
    // Podman has names of its own for two of them.
    event: ['start', 'rename', 'die', 'died', 'destroy', 'remove', 'pause', 'unpause', 'health_status'],
  };
  void (async () => {
    while (!signal.aborted) {
      const events = (await client.docker.getEvents({ filters }).catch(ignore)) as Readable | undefined;
      if (events) {
        const stopListening = onAbort(signal, () => events.destroy());
        onChange();
        const closed = new Promise((resolve) => events.on('data', onChange).on('error', ignore).on('close', resolve));
        await withSignals([], (open) => Promise.race([closed, untilSilent(client, open)]));
        events.destroy();
        stopListening();
        if (!signal.aborted) onChange();
      }
      await sleep(RECONNECT_MS, signal).catch(ignore);
    }
  })();
}

/** A dead connection, or a frozen engine, sends no events, and neither does an engine where nothing happens. */
async function untilSilent(client: Client, signal: AbortSignal): Promise<void> {
  do await sleep(PING.everyMs, signal);
  while (await orTimeout(PING.withinMs, client.docker.ping().catch(ignore)));
}
