import type { IncomingMessage } from 'node:http';
import type { Container } from 'dockerode';
import { dial } from './client/dial';

export interface PathStat {
  /** As Go writes a file's mode. */
  mode: number;
  mtime: string;
  linkTarget: string;
}

/** What a container has at a path, if anything. It need not be running. */
export async function statIn({ modem, id }: Container, path: string): Promise<PathStat | undefined> {
  // Podman describes a link that leads nowhere under a 404, whose headers the library's own call would drop.
  const statusCodes = { 200: true, 404: true };
  const request = { path: `/containers/${id}/archive?`, method: 'HEAD', options: { path }, statusCodes };
  const response = (await dial(modem, request)) as IncomingMessage;
  const header = response.resume().headers['x-docker-container-path-stat'];
  return header ? JSON.parse(Buffer.from(String(header), 'base64').toString()) : undefined;
}
