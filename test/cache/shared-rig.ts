import { expect } from 'vitest';
import { tempFolder } from '../rigs/project';
import { COPY, cached } from './rig';

const TASKS = { a: COPY, b: { deps: ['a'], src: ['in'], generates: ['final'], cmds: ['cp out final'] } };
export const KEYS = { AWS_ACCESS_KEY_ID: 'tester', AWS_SECRET_ACCESS_KEY: 'tester-secret' };

/** A checkout with a home of its own, which knows nothing of the developer's AWS set-up, proxies or instance. */
export function machine(backend: object) {
  const theirs = Object.keys(process.env).filter((name) => /^AWS_|_proxy$|^DOCKER_AUTH_CONFIG$/i.test(name));
  const folder = tempFolder();
  const env = {
    ...Object.fromEntries(theirs.map((name) => [name, undefined])),
    ...KEYS,
    AWS_CONFIG_FILE: `${folder}/config`,
    AWS_SHARED_CREDENTIALS_FILE: `${folder}/credentials`,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  return cached(TASKS, {}, { root: { caches: { default: { backend } } }, env });
}

export async function expectSharing(backend: object): Promise<void> {
  const [first, second] = [machine(backend), machine(backend)];
  expect((await first.run(['b'])).warnings ?? []).toEqual([]);
  expect((await second.json(['explain', 'b'])).tasks).toMatchObject([{ action: 'restore' }, { action: 'restore' }]);
  expect(second.stored('entries')).toEqual([]);
  expect([await second.ran(['b', '--cache-read-only']), second.read('final')]).toEqual([[], 'one']);
}
