import { execFile } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { Transform } from 'node:stream';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';

const { SWAGE_TEST_ENGINE: engineName = '', SWAGE_TEST_HIDDEN: hidden } = process.env;

/** Set by test/testbed/engine. */
export const ENGINE = {
  isPodman: engineName.startsWith('podman'),
  isRootless: engineName.endsWith('-rootless'),
  hidden,
};

function requireTestbed(): void {
  if (process.env.SWAGE_TESTBED !== '1') throw new Error('Docker is used only inside the testbed');
}

/** Runs the Docker CLI against the testbed, and returns its lines. */
export async function docker(...args: string[]): Promise<string[]> {
  requireTestbed();
  const { stdout } = await promisify(execFile)('docker', args);
  return stdout.split('\n').filter(Boolean);
}

/** For what every test asks of the engine, since the CLI takes longer to start than the engine to answer. */
async function ask(method: 'GET' | 'DELETE', path: string) {
  requireTestbed();
  const socketPath = process.env.DOCKER_HOST.replace('unix://', '');
  const [response] = await once(http.request({ socketPath, method, path, agent: false }).end(), 'response');
  const body = await text(response);
  if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${body}`);
  return body && JSON.parse(body);
}

const ownedBy = (dir: string) =>
  new URLSearchParams({ filters: JSON.stringify({ label: [`swage.dev/workspace-path=${dir}`] }) });
const shortIds = (found: { Id: string }[]) => found.map(({ Id }) => Id.slice(0, 12));

const allContainersOf = (dir: string) => ask('GET', `/containers/json?all=1&${ownedBy(dir)}`);
const isIdle = ({ Names }) => Names.some((name: string) => name.endsWith('-idle'));

/** Those in use. */
export const containersOf = async (dir: string) =>
  shortIds((await allContainersOf(dir)).filter((each) => !isIdle(each)));

/** Those that are warm, or on their way out. */
export async function idleContainersOf(dir: string, state?: string): Promise<string[]> {
  return shortIds((await allContainersOf(dir)).filter((each) => isIdle(each) && (!state || each.State === state)));
}

export const networksOf = async (dir: string) => shortIds(await ask('GET', `/networks?${ownedBy(dir)}`)).sort();

export async function volumesOf(dir: string): Promise<string[]> {
  const { Volumes } = await ask('GET', `/volumes?${ownedBy(dir)}`);
  return (Volumes ?? []).map(({ Name }) => Name).sort();
}

/** The containers and networks of a project. Volumes are meant to stay. */
export async function leftovers(dir: string): Promise<string[]> {
  return (await Promise.all([containersOf(dir), networksOf(dir)])).flat();
}

/** An engine has addresses for only some thirty networks, so one failed test must not starve the others. */
export async function removeAllOf(dir: string): Promise<void> {
  const remove = (paths: string[]) => Promise.allSettled(paths.map((path) => ask('DELETE', path)));
  await remove(shortIds(await allContainersOf(dir)).map((id) => `/containers/${id}?force=1&v=1`));
  await remove((await networksOf(dir)).map((id) => `/networks/${id}`));
  await remove((await volumesOf(dir)).map((name) => `/volumes/${name}`));
}

/** The name of an image whose registry never answers. */
export async function silentImage(): Promise<string> {
  const registry = http.createServer(() => {}).listen(0, '127.0.0.1');
  onTestFinished(() => registry.close().closeAllConnections());
  await once(registry, 'listening');
  return `127.0.0.1:${registry.address().port}/slow`;
}

type Alter = (text: string) => string;

/** A `DOCKER_HOST` that leads to the testbed's engine. What it is asked and what it answers can be altered, at the same length. */
export async function relayedEngine({ address = '127.0.0.1', request = String as Alter, answer = String as Alter }) {
  requireTestbed();
  const altered = (alter: Alter) =>
    new Transform({ transform: (data, _, done) => done(null, Buffer.from(alter(data.toString('latin1')), 'latin1')) });
  const relay = net.createServer({ allowHalfOpen: true }, (near) => {
    const far = net.connect({ path: process.env.DOCKER_HOST.replace('unix://', ''), allowHalfOpen: true });
    near
      .on('error', () => far.destroy())
      .pipe(altered(request))
      .pipe(far);
    far
      .on('error', () => near.destroy())
      .pipe(altered(answer))
      .pipe(near);
  });
  await once(relay.listen(0, address), 'listening');
  onTestFinished(() => void relay.close());
  return `tcp://${address}:${relay.address().port}`;
}

/** One under which it counts as remote, and so gets copies in place of mounts. */
export const remoteEngine = (request?: Alter) => relayedEngine({ address: '127.0.0.2', request });
