// The Docker runtime's bundle.
import type { RuntimeModule } from '../../engine/runtime/runtime';
import { Client } from './client';
import { DockerRuntime } from './docker-runtime';
import { findEndpoint } from './endpoint';

const clients = new Map<string, Client>();

export const locate: RuntimeModule['locate'] = ({ environment, caller }) => {
  const endpoint = findEndpoint(environment.kind === 'docker' ? environment.host : undefined, caller);
  const id = `${endpoint.url} ${endpoint.configFolder}`;
  const known = clients.get(id);
  if (known) known.caller = caller;
  return {
    id,
    create(context) {
      const client = new Client(context, endpoint, caller);
      clients.set(id, client);
      return new DockerRuntime(client);
    },
  };
};
