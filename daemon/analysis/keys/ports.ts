import type { Work } from '../resolved';

/** Those that can be forwarded and told to others: TCP, with a number that is known beforehand. */
export function publishedPorts({ ports }: Work): { host: number; container: number }[] {
  return ports.flatMap(({ host, container, protocol }) => (!host || protocol ? [] : [{ host, container }]));
}
