import { spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { analysed } from '../rigs/analysis';
import { writeFiles } from '../rigs/files';
import { freePort, isListening, tempFolder, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { LOGIN, standIn } from './registry-stand-in';
import { COPY, cached } from './rig';
import { expectSharing, machine } from './shared-rig';

const ALONE = '--no-daemon';

function withRetention(repository: string) {
  const root = { caches: { default: { backend: { type: 'registry', repository }, retention: { keepPerTask: 1 } } } };
  return cached({ a: COPY }, {}, { root, env: { CI: '1' } });
}

it('reports a repository that is none', () => {
  const codesOf = (repository: string) =>
    analysed({ caches: { c: { backend: { type: 'registry', repository } } } }).codes();
  expect(['a.b/c:1', 'a.b/c', '${CACHE}'].map(codesOf)).toEqual([['error invalid-value'], [], []]);
});

it('goes on reading a registry that takes no uploads, and sends none when read-only', async () => {
  const { backend, host, requests } = await standIn({ auth: 'bearer', isPublic: true });
  const DOCKER_AUTH_CONFIG = JSON.stringify({ auths: { [host]: { auth: LOGIN } } });
  const writer = machine(backend);
  await writer.run(['a', ALONE, '--cache-read-only'], { env: { DOCKER_AUTH_CONFIG } });
  expect(requests.filter((request) => !request.startsWith('GET'))).toEqual([]);
  await machine(backend).run(['a', ALONE], { env: { DOCKER_AUTH_CONFIG } });

  const reader = machine(backend);
  const own = (name: string) => ({ src: ['in'], generates: [name], cmds: [`cp in ${name}`] });
  reader.define({ x: own('x'), y: own('y'), a: COPY });
  const { tasks, warnings } = await reader.run(['x', 'y', 'a', ALONE, '--concurrency', '1']);
  expect(tasks.map(({ phase }) => phase)).toEqual(['succeeded', 'succeeded', 'cached']);
  expect(warnings).toEqual([expect.stringMatching(/takes no uploads.*docker login.*--cache-read-only/)]);
  expect((await reader.json(['doctor', ALONE])).checks).toContainEqual({
    name: 'cache default',
    status: 'warning',
    message: expect.stringContaining('can be read, but takes no uploads'),
  });
});

it('warns once and builds when the registry is unreachable, breaks off or has a damaged result', async () => {
  async function expectBuild(backend: object, warning: string) {
    const p = machine(backend);
    const { warnings } = await p.run(['b', ALONE]);
    expect([warnings, p.read('final')]).toEqual([[expect.stringContaining(warning)], 'one']);
  }
  await expectBuild({ type: 'registry', repository: `127.0.0.1:${await freePort()}/cache` }, 'cannot be reached');
  await expectBuild({ type: 'registry', repository: '127.0.0.1:1/${NO_SUCH_NAME}' }, 'Check the variables');

  const { backend, options, blobs } = await standIn();
  await machine(backend).run(['a', ALONE]);
  options.intercept = ({ url, socket }, response) =>
    url?.includes('/blobs/') && [response.write('\x1f', () => socket.destroy())];
  await expectBuild(backend, 'was lost');
  options.intercept = undefined;
  // The time in gzip's header, which nothing but the digest covers.
  for (const blob of blobs.values()) if (blob.length > 4) blob[4] ^= 1;
  await expectBuild(backend, 'does not match its digest');
  expect(await machine(backend).ran(['b', ALONE])).toEqual([]);
});

describeWith('docker', 'a real registry', () => {
  it('shares results, large ones too, and says so when it deletes none', async () => {
    const backend = { type: 'registry', repository: `127.0.0.1:5000/swage/${randomUUID()}` };
    await expectSharing(backend);

    const large = randomBytes(8 * 2 ** 20);
    const [first, second] = [withRetention(backend.repository), withRetention(backend.repository)];
    for (const p of [first, second]) fs.writeFileSync(p.at('in'), large);
    expect([await first.ran(['a']), await second.ran(['a'])]).toEqual([['a'], []]);
    expect(fs.readFileSync(second.at('out')).equals(large)).toBe(true);
    expect((await first.json(['doctor'])).checks).toContainEqual(
      expect.objectContaining({ name: 'cache default', status: 'ok' }),
    );

    const pruned = await first.swage(['cache', 'prune', '--all']);
    expect(pruned).toMatchObject({ code: 1, stderr: expect.stringContaining('does not let results be deleted') });
    expect(first.stored('entries')).toEqual([]);
  });

  it('applies retention', async () => {
    const [folder, port] = [tempFolder(), await freePort()];
    const storage = { filesystem: { rootdirectory: folder }, delete: { enabled: true } };
    writeFiles(folder, { 'config.yaml': { version: 0.1, storage, http: { addr: `127.0.0.1:${port}` } } });
    const registry = spawn('docker-registry', ['serve', path.join(folder, 'config.yaml')], { stdio: 'ignore' });
    const exited = once(registry, 'exit');
    onTestFinished(async () => {
      registry.kill('SIGKILL');
      await exited;
    });
    await until(() => isListening(port));

    const [first, second] = [withRetention(`127.0.0.1:${port}/cache`), withRetention(`127.0.0.1:${port}/cache`)];
    await first.run(['a']);
    for (const p of [first, second]) p.write('in', 'two');
    await first.run(['a']);
    expect(await first.json(['cache', 'prune'])).toMatchObject({ entries: 1 });
    expect(await second.ran(['a'])).toEqual([]);
    second.write('in', 'one');
    expect(await second.ran(['a'])).toEqual(['a']);
  });
});
