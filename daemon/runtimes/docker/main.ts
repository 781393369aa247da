// The Docker runtime's bundle.
import type { RuntimeModule } from '../../engine/runtime/runtime';
import { Client } from './client/client';
import { findEngine } from './client/engine-address';
import { DockerRuntime } from './docker-runtime';

const clients = new Map<string, Client>();

export const locate: RuntimeModule['locate'] = ({ environment, caller }) => {
  const engine = findEngine(environment.kind === 'docker' ? environment.host : undefined, caller);
  const id = `${engine.url} ${engine.configFolder}`;
  const known = clients.get(id);
  if (known) known.caller = caller;
  return {
    id,
    create(context) {
      const client = new Client(context, engine, caller);
      clients.set(id, client);
      return new DockerRuntime(client);
    },
  };
};
