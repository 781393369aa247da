import type { Work } from './resolved';

export function publishedPorts({ ports }: Work): { host: number; container: number }[] {
  return ports.flatMap(({ host, container }) => (host === undefined ? [] : [{ host, container }]));
}
