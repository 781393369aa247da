import { randomUUID } from 'node:crypto';
import type { Container } from 'dockerode';
import { messageOf } from '../../../../schema/errors';
import { publishedPorts } from '../../../analysis/keys/ports';
import type { Work } from '../../../analysis/resolved';
import type { Progress } from '../../../engine/runtime/progress';
import type { ReachedService } from '../../../engine/runtime/spec';
import { abortable, deferred, ignore, orTimeout } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { LABEL, objectName } from '../../container/labels';
import { afterReady, noProxy, type ProxySettings, proxyCommand, proxyVariables } from '../../container/proxy';
import { containerOf, INSIDE, isForwarded } from '../container-spec';
import { launch } from '../launch';
import { followLog } from '../logs';
import type { DockerParts } from '../parts';
import { createClosed } from './closed-network';

const FIRST_RELAY_PORT = 40_000;

interface LimitOptions {
  lifetime: 'run' | 'up';
  publishes: boolean;
  output(data: Uint8Array): void;
}

interface Routes extends Pick<ProxySettings, 'needs'> {
  ports: { host: number; container: number }[];
  forwards: ReachedService[];
}

/** A network with no way out, for one container. Its needs join it, and so does a proxy that is on the usual network too. */
export class NetworkLimit {
  network = '';
  /** The one that the limited container must take, if any. */
  address: string | undefined;
  /** As they are reached from inside. */
  needs: ReachedService[] = [];
  env: Record<string, string> = {};
  #proxy: Container | undefined;
  #logged: Promise<void> | undefined;
  readonly #following = new AbortController();

  private constructor(readonly parts: DockerParts) {}

  static async create(
    parts: DockerParts,
    work: Work,
    needs: ReachedService[],
    options: LimitOptions,
    progress: Progress,
  ): Promise<NetworkLimit> {
    const limit = new NetworkLimit(parts);
    await limit.#raise(work, needs, options, progress).catch(async (error) => {
      await limit.remove().catch(logFailure('removing a network limit'));
      throw error;
    });
    return limit;
  }

  stopFollowing(): void {
    this.#following.abort();
  }

  async remove(): Promise<void> {
    if (this.#proxy) await this.parts.client.remove(this.#proxy.id).catch(logFailure('removing a proxy'));
    // Its last refusals belong in the log.
    await orTimeout(1000, this.#logged ?? Promise.resolve());
    this.stopFollowing();
    if (this.network) await this.parts.networks.remove(this.network);
  }

  async #raise(work: Work, needs: ReachedService[], options: LimitOptions, progress: Progress): Promise<void> {
    const { client } = this.parts;
    this.network = objectName(work.name, randomUUID());
    this.address = await createClosed(client, this.network, client.labels('fence', work.name, options.lifetime));
    const addresses = new Map<string | undefined, string>();
    for (const id of new Set(needs.flatMap((need) => containerOf(need)?.id ?? [])))
      addresses.set(id, await this.#join(id));

    const forwards = needs.filter(({ endpoint }) => isForwarded(endpoint));
    const ports = options.publishes ? publishedPorts(work) : [];
    // `none` gets a proxy only to relay; otherwise nothing is there to ask.
    if (work.allowedHosts?.length || ports.length || forwards.length) {
      // The proxy itself relays the forwards.
      const named = needs.map((need): [string, string] => [
        need.hostName,
        addresses.get(containerOf(need)?.id) ?? '127.0.0.1',
      ]);
      addresses.set(undefined, await this.#startProxy(work, { ports, forwards, needs: named }, options, progress));
    }
    const proxyAddress = addresses.get(undefined);
    if (proxyAddress && work.allowedHosts?.length) this.env = proxyVariables(proxyAddress, needs);
    this.needs = needs.flatMap((need) => {
      const id = containerOf(need)?.id;
      const address = addresses.get(id);
      return address ? { ...need, endpoint: { kind: 'container', id: id ?? '', address, network: this.network } } : [];
    });
  }

  async #startProxy(
    work: Work,
    { ports, forwards, needs }: Routes,
    { lifetime, output }: LimitOptions,
    progress: Progress,
  ): Promise<string> {
    const { client, images } = this.parts;
    const image = await images.ensure(client.context.settings().proxyImage, { pull: false }, progress);
    const inward = ports.map(({ host, container }, index) => ({
      published: host,
      listen: FIRST_RELAY_PORT + index,
      host: this.address ?? INSIDE,
      port: container,
    }));
    const outward = [
      ...new Set(forwards.flatMap(({ service }) => publishedPorts(service).map(({ host }) => host))),
    ].map((port) => ({ listen: port, host: 'swage-host', port }));
    const spec = {
      Image: image.id,
      Entrypoint: proxyCommand({ allow: work.allowedHosts ?? [], needs, relays: [...inward, ...outward] }),
      User: '65534',
      Labels: client.labels('fence', work.name, lifetime),
      ExposedPorts: Object.fromEntries(inward.map(({ listen }) => [`${listen}/tcp`, {}])),
      HostConfig: {
        CapDrop: ['ALL'],
        ExtraHosts: outward.length ? ['swage-host:host-gateway'] : [],
        PortBindings: Object.fromEntries(
          inward.map(({ listen, published }) => [
            `${listen}/tcp`,
            [{ HostIp: '127.0.0.1', HostPort: String(published) }],
          ]),
        ),
      },
    };
    this.#proxy = await launch(client, spec, { ports, needs: forwards, signal: progress.signal }).catch((error) => {
      throw /executable file.*not found/.test(messageOf(error)) ? noProxy() : error;
    });
    const ready = deferred<boolean>();
    this.#logged = followLog(this.#proxy, {
      follow: true,
      output: afterReady(() => ready.resolve(true), output),
      signal: this.#following.signal,
    }).catch(ignore);
    if (!(await abortable(Promise.race([ready.promise, this.#logged]), progress.signal))) throw noProxy();
    return this.#join(this.#proxy.id);
  }

  async #join(id: string): Promise<string> {
    const { docker } = this.parts.client;
    await docker.getNetwork(this.network).connect({ Container: id });
    return (await docker.getContainer(id).inspect()).NetworkSettings.Networks[this.network]?.IPAddress ?? '';
  }
}

/** Of a service that `up` left. */
export async function removeNetworkLimitsOf({ client, networks }: DockerParts, service: string): Promise<void> {
  const labels = { [LABEL.kind]: 'fence', [LABEL.name]: service, [LABEL.lifetime]: 'up' };
  for (const { Id } of await client.containers(labels)) await client.remove(Id);
  for (const { Id } of await client.docker.listNetworks({ filters: client.filter(labels) })) await networks.remove(Id);
}
