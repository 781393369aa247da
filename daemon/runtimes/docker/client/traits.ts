import type { Client } from './client';

/** How an engine differs from a plain Docker that runs as root. */
export interface Traits {
  isPodman: boolean;
  /** A container's root is the user who runs the engine, and its other users are nobody on the host. */
  isRootless: boolean;
  /** No user of a container is one of the host's. */
  remapsUsers: boolean;
  usesSelinux: boolean;
}

const known = new WeakMap<Client, Promise<Traits>>();

export function traitsOf(client: Client): Promise<Traits> {
  const traits = known.get(client) ?? ask(client);
  known.set(client, traits);
  return traits.catch((error) => {
    known.delete(client);
    throw error;
  });
}

async function ask({ docker }: Client): Promise<Traits> {
  const info: { SecurityOptions?: string[] | null; BuildahVersion?: string } = await docker.info();
  const has = (name: string) => (info.SecurityOptions ?? []).some((each) => each.split(',').includes(`name=${name}`));
  return {
    // Only Podman adds the version of its builder.
    isPodman: info.BuildahVersion !== undefined,
    isRootless: has('rootless'),
    remapsUsers: has('userns'),
    usesSelinux: has('selinux'),
  };
}
