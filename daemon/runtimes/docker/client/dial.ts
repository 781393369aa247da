import type { Readable } from 'node:stream';
import type Docker from 'dockerode';

type Modem = Docker['modem'];

/** A request whose answer is a stream, for where the library's own call does not serve. */
export function dial(modem: Modem, request: Parameters<Modem['dial']>[0]): Promise<Readable> {
  return new Promise((resolve, reject) =>
    modem.dial({ statusCodes: { 200: true }, ...request, isStream: true }, (error, stream) =>
      error ? reject(error) : resolve(stream as Readable),
    ),
  );
}
