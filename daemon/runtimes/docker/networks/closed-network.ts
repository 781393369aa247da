import { TaskEnd } from '../../../engine/runtime/task-end';
import type { Client } from '../client/client';
import { askPodman } from '../client/podman';
import { traitsOf } from '../client/traits';

const NO_ADDRESS = 'com.docker.network.bridge.inhibit_ipv4';

interface PodmanNetwork {
  internal?: boolean;
  subnets?: { subnet: string; gateway?: string }[];
}

/**
 * Makes an internal network whose bridge has no address, since the host could be reached at that. Returns an address
 * for the limited container where the network has no DNS to find it by.
 */
export async function createClosed(
  client: Client,
  name: string,
  labels: Record<string, string>,
): Promise<string | undefined> {
  if ((await traitsOf(client)).isPodman) return createOnPodman(client, name, labels);
  const { docker } = client;
  await docker.createNetwork({ Name: name, Internal: true, Options: { [NO_ADDRESS]: 'true' }, Labels: labels });
  const { Internal, Options } = await docker.getNetwork(name).inspect();
  if (!Internal || Options?.[NO_ADDRESS] !== 'true') throw leftOpen(`drops the network option ${NO_ADDRESS}`);
  return undefined;
}

/** Podman drops Docker's option. It leaves out the gateway of an internal network without DNS, which only its own API makes. */
async function createOnPodman(client: Client, name: string, labels: Record<string, string>): Promise<string> {
  const made = await askPodman<PodmanNetwork>(client, 'POST', '/networks/create', {
    name,
    labels,
    internal: true,
    dns_enabled: false,
  });
  const [first] = made.subnets ?? [];
  if (!made.internal || !first || made.subnets?.some(({ gateway }) => gateway))
    throw leftOpen('gives an internal network a gateway');
  return lastAddressOf(first.subnet);
}

function leftOpen(reason: string): TaskEnd {
  return new TaskEnd(
    'scheduling-failed',
    `its "network" limit would leave the host open, because this engine ${reason}. Use Docker or Podman 5, or remove the limit`,
  );
}

/** The engine hands out addresses from the other end. */
function lastAddressOf(subnet: string): string {
  const [base = '', bits] = subnet.split('/');
  const bytes = Buffer.from(base.split('.').map(Number));
  bytes.writeUInt32BE(bytes.readUInt32BE() + 2 ** (32 - Number(bits)) - 2);
  return bytes.join('.');
}
