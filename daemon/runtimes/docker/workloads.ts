import type { Readable } from 'node:stream';
import type { Workload } from '../../../schema/reports';
import { ignore, onAbort, sleep } from '../../system/async';
import type { Lifetime } from '../container/labels';
import { LABEL } from '../container/labels';
import type { Client } from './client';
import { RELAYED_PORTS } from './container-spec';

const RECONNECT_MS = 5000;

export async function listWorkloads(client: Client): Promise<Workload[]> {
  return (await client.containers()).flatMap(({ Names, Labels, State, Ports, NetworkSettings }): Workload[] => {
    const kind = Labels[LABEL.kind];
    if (kind !== 'task' && kind !== 'service') return [];
    const relayed = Labels[RELAYED_PORTS];
    return [
      {
        id: Names[0]?.slice(1) ?? '',
        kind,
        name: Labels[LABEL.name] ?? '',
        lifetime: Labels[LABEL.lifetime] as Lifetime,
        phase: State,
        ready: State === 'running',
        ports: relayed
          ? JSON.parse(relayed)
          : Ports.filter(({ PublicPort }) => PublicPort).map(({ PublicPort, PrivatePort }) => ({
              host: PublicPort,
              container: PrivatePort,
            })),
        containers: [],
        address: Object.values(NetworkSettings.Networks)[0]?.IPAddress || undefined,
      },
    ];
  });
}

export function watchWorkloads(client: Client, onChange: () => void, signal: AbortSignal): void {
  const filters = {
    ...client.filter(),
    type: ['container' as const],
    event: ['start', 'rename', 'die', 'destroy'],
  };
  void (async () => {
    while (!signal.aborted) {
      const events = (await client.docker.getEvents({ filters }).catch(ignore)) as Readable | undefined;
      if (events) {
        const stopListening = onAbort(signal, () => events.destroy());
        onChange();
        await new Promise((resolve) => events.on('data', onChange).on('error', ignore).on('close', resolve));
        stopListening();
      }
      await sleep(RECONNECT_MS, signal).catch(ignore);
    }
  })();
}
