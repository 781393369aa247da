import type { Client } from './client';

/** A request to Podman's own API, for what Docker's cannot ask of it. */
export function askPodman<T>({ docker }: Client, method: 'GET' | 'POST', path: string, body?: object): Promise<T> {
  const request = { path: `/v4.0.0/libpod${path}`, method, statusCodes: { 200: true, 204: true } };
  return new Promise((resolve, reject) =>
    docker.modem.dial({ ...request, options: body && { _body: body } }, (error, answer) =>
      error ? reject(error) : resolve(answer as T),
    ),
  );
}
