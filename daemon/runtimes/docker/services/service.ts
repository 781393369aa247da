import { randomUUID } from 'node:crypto';
import type { Container, ContainerInfo, ContainerInspectInfo, HealthConfig } from 'dockerode';
import { durationMs } from '../../../../schema/units';
import type { ContainerForm } from '../../../analysis/resolved';
import type { Copies } from '../../../engine/runtime/copies';
import type { Attachment, AttachRequest } from '../../../engine/runtime/places';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import type {
  HealthWatcher,
  ReadyService,
  ServiceDriver,
  ServiceLifetime,
  ServiceSpec,
} from '../../../engine/runtime/services';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { abortable, backoffMs, ignore, onAbort, orTimeout, sleep, withSignals } from '../../../system/async';
import { CleanupStack } from '../../../system/cleanup';
import { identityLabel, LABEL } from '../../container/labels';
import { attach } from '../attach';
import { explained } from '../client/errors';
import { askPodman } from '../client/podman';
import { traitsOf } from '../client/traits';
import { containerOf, isForwarded, OWN_NETWORK } from '../container-spec';
import { runExec } from '../exec';
import { reachForwards } from '../launch';
import { followLog } from '../logs';
import { NetworkLimit, removeNetworkLimitsOf } from '../networks/network-limit';
import type { DockerParts } from '../parts';
import { withSecrets } from '../secrets';
import { withPortCheck } from './port-check';
import {
  filesOf,
  hasSecretVariables,
  lastingAliasOf,
  launchService,
  OWES_INIT,
  type ServiceFiles,
} from './service-container';

const ATTEMPT_MS = 2000;
const IMAGE_ATTEMPT_MS = 30_000;
const LONGEST_PAUSE_MS = 1000;
const SETTLE_MS = 1000;

export const UP_SERVICES = { [LABEL.kind]: 'service', [LABEL.lifetime]: 'up' };

/** A service as one container. */
export class DockerService implements ServiceDriver {
  readonly found: ServiceDriver['found'];
  readonly #following = new AbortController();
  readonly #cleanup: CleanupStack;
  #container: Container | undefined;
  #limit: NetworkLimit | undefined;
  #copies: Copies | undefined;
  /** Ends the following of the program's last start. */
  #lastStart = new AbortController();
  /** In the engine's own time. The log has earlier starts too. */
  #restartedAt: string | undefined;

  private constructor(
    readonly parts: DockerParts,
    readonly spec: ServiceSpec & { form: ContainerForm },
    readonly progress: LoggedProgress,
    readonly known: {
      image: { id: string; digest: string };
      identity: string;
      standing: ContainerInfo[];
      files: ServiceFiles;
    },
  ) {
    const running = known.standing.filter(({ State }) => State === 'running');
    const mustFollow = spec.isWatched && spec.service.continuous && known.files.holdsCopies;
    const equal = running.find(({ Labels }) => Labels[LABEL.identity] === known.identity && !mustFollow);
    onAbort(this.#following.signal, () => this.#lastStart.abort());
    this.found = { isUp: running.length > 0, isEqual: !!equal, owesInit: !!equal?.Names[0]?.endsWith(OWES_INIT) };
    this.#cleanup = new CleanupStack(`service ${spec.service.name}`);
    if (!equal) return;
    this.#container = parts.client.docker.getContainer(equal.Id);
    this.#cleanup.add(() => removeUp(parts, [equal]));
  }

  static async find(parts: DockerParts, spec: ServiceSpec, progress: LoggedProgress): Promise<DockerService> {
    const { form, name } = spec.service;
    if (form.type !== 'container') throw new TaskEnd('scheduling-failed', `${name} needs a Kubernetes environment`);
    const image = await parts.images.ensure(form.image, { pull: false }, progress);
    // A need's new container may have the old one's address, but is in none of its limited networks.
    const reached = spec.needs.map((need) => [
      isForwarded(need.endpoint) ? 'host' : need.endpoint.address,
      containerOf(need)?.id,
    ]);
    const standing = await parts.client.containers({ ...UP_SERVICES, [LABEL.name]: name });
    const identity = identityLabel(spec, image.id, reached);
    return new DockerService(parts, { ...spec, form: await withImageCheck(parts, form, image.id) }, progress, {
      image,
      identity,
      standing,
      files: await filesOf(parts, spec, image.id),
    });
  }

  async create(lifetime: ServiceLifetime): Promise<void> {
    await this.#create(lifetime).catch((error) => Promise.reject(explained(error, this.parts.client.engine.url)));
  }

  async untilReady(watcher: HealthWatcher): Promise<ReadyService> {
    const container = this.#container as Container;
    const { signal } = this.#lastStart;
    const tail = this.found.isEqual ? 50 : undefined;
    const crashed = crashOf(
      container,
      followLog(container, { tail, since: this.#restartedAt, follow: true, output: this.progress.output, signal }),
      signal,
    );
    const { Id: id, Config, HostConfig, NetworkSettings } = await container.inspect();
    const network = Config.Labels[OWN_NETWORK] ?? HostConfig.NetworkMode ?? '';
    const address = NetworkSettings.Networks[network]?.IPAddress;
    const { form, service, needs } = this.spec;
    if (form.options?.completes) {
      const end = await abortable(crashed, watcher.signal);
      if (end !== 'exited with code 0') throw new TaskEnd('failed', `it ${end}`);
      // Not its network, on which those that wait for it are about to start.
      await this.parts.client.remove(id);
      return { image: this.known.image.digest, notes: ['ran to its end'] };
    }
    const check = form.healthcheck;
    // The process that served those ports for it may have gone.
    if (this.found.isEqual) await reachForwards(this.parts.client, container, needs);
    const poll = (where: Container, command: string[]) => {
      watcher.onRunning();
      return pollHealth(where, command, crashed, watcher, check?.attemptMs);
    };
    if (check && 'command' in check)
      await poll(container, hasSecretVariables(this.spec) ? withSecrets(check.command, Config.Env) : check.command);
    else if (check && 'port' in check && address) {
      const progress = { ...this.progress, signal: watcher.signal };
      await withPortCheck(this.parts, { name: service.name, id, address }, check, progress, poll).catch(
        async (error) => {
          // The helper cannot join a container that has ended.
          const cause = watcher.signal.aborted ? undefined : await orTimeout(SETTLE_MS, crashed);
          throw cause ? new TaskEnd('failed', `it ${cause}`) : error;
        },
      );
    } else watcher.onRunning();
    // Nothing else would tell `up` of a program that ends at once.
    const isUnproven = !check && !this.found.isEqual && !this.spec.hasDependents;
    // Podman may take longer than that to report an end.
    const hasEnded = async () => (await orTimeout(SETTLE_MS, crashed)) || !(await container.inspect()).State.Running;
    if (!address || (isUnproven && (await hasEnded()))) throw new TaskEnd('failed', `it ${await crashed}`);
    const alias = NetworkSettings.Networks[network]?.Aliases?.find(
      (each: string) => each === lastingAliasOf(this.spec.service),
    );
    const copies = this.#copies ?? (this.known.files.holdsCopies ? 'fixed' : undefined);
    return {
      image: this.known.image.digest,
      endpoint: { kind: 'container', id, network, address, alias },
      crashed,
      copies,
    };
  }

  attach(request: AttachRequest): Promise<Attachment> {
    return attach(this.#container as Container, request);
  }

  async markInitialised(): Promise<void> {
    const name = this.spec.service.definition.init && (await this.#container?.inspect())?.Name;
    if (name?.endsWith(OWES_INIT)) await this.#container?.rename({ name: name.slice(1, -OWES_INIT.length) });
  }

  detach(): void {
    this.#following.abort();
    this.#limit?.stopFollowing();
  }

  remove(): Promise<void> {
    this.#following.abort();
    return this.#cleanup.run();
  }

  async #create(lifetime: ServiceLifetime): Promise<void> {
    const { parts, spec, progress, known } = this;
    const { service } = spec;
    // The network stays for its successor, and for others that are starting on it.
    await removeUp(parts, known.standing, { keepNetwork: lifetime === 'up' || !known.standing.length });
    const options = { lifetime, publishes: true, output: progress.output };
    const limit = service.allowedHosts && (await NetworkLimit.create(parts, service, spec.needs, options, progress));
    this.#limit = limit;
    const network = limit
      ? { name: limit.network, release: () => limit.remove() }
      : await parts.networks.acquire(lifetime);
    this.#cleanup.add(network.release);
    const isLive = spec.isWatched && known.files.holdsCopies;
    // No label could say what files it will have, so nobody may adopt it.
    const identity = isLive ? randomUUID() : known.identity;
    const labels = { ...parts.client.labels('service', service.name, lifetime), [LABEL.identity]: identity };
    const limited = limit ? { ...spec, needs: limit.needs, env: { ...spec.env, ...limit.env } } : spec;
    const given = { image: known.image.id, labels, network: network.name, address: limit?.address, files: known.files };
    const { container, copies } = await launchService(parts, limited, spec.form, given, progress.signal);
    this.#container = container;
    this.#cleanup.add(() => stopContainer(parts, container.id));
    if (isLive) this.#copies = { ...copies, ended: this.#following.signal, restart: () => this.#restart(container) };
  }

  async #restart(container: Container): Promise<void> {
    const addressesOf = ({ NetworkSettings }: ContainerInspectInfo) =>
      Object.values(NetworkSettings.Networks)
        .map(({ IPAddress }) => IPAddress)
        .join();
    const before = await container.inspect();
    this.#following.signal.throwIfAborted();
    this.#lastStart.abort();
    this.#lastStart = new AbortController();
    await container.stop({ t: graceSecondsOf(this.parts) });
    const [, seconds, fraction = ''] = /^(.*?)(\.\d+)?Z$/.exec((await container.inspect()).State.FinishedAt) ?? [];
    this.#restartedAt = `${Date.parse(`${seconds}Z`) / 1000}${fraction}`;
    if ((await traitsOf(this.parts.client)).isPodman) await keepAddresses(this.parts, before);
    await container.start();
    const after = await container.inspect();
    // Its dependents have the address in their /etc/hosts.
    if (after.State.Running && addressesOf(after) !== addressesOf(before))
      throw new TaskEnd('failed', 'it got another address');
  }
}

/** Podman gives a stopped container the next free address, and not the one that it had. */
async function keepAddresses({ client }: DockerParts, { Id, NetworkSettings }: ContainerInspectInfo): Promise<void> {
  for (const [name, { IPAddress, Aliases }] of Object.entries(NetworkSettings.Networks)) {
    const network = client.docker.getNetwork(name);
    await network.disconnect({ Container: Id });
    await network.connect({ Container: Id, EndpointConfig: { Aliases, IPAMConfig: { IPv4Address: IPAddress } } });
  }
}

async function withImageCheck({ client }: DockerParts, form: ContainerForm, image: string): Promise<ContainerForm> {
  if (!form.healthcheck || !('isOfImage' in form.healthcheck)) return form;
  // Podman leaves it out of the answer that Docker's API gives.
  const described: { Healthcheck?: HealthConfig } = (await traitsOf(client)).isPodman
    ? await askPodman(client, 'GET', `/images/${image}/json`)
    : ((await client.docker.getImage(image).inspect()).Config as object);
  const { Test: [kind, ...words] = [], Timeout } = described.Healthcheck ?? {};
  if (!words.length) throw new TaskEnd('failed', 'its image has no healthcheck to wait for. Give it a "healthcheck"');
  const { isOfImage: _, ...pace } = form.healthcheck;
  const command = kind === 'CMD' ? words : ['/bin/sh', '-c', ...words];
  return { ...form, healthcheck: { attemptMs: Timeout ? Timeout / 1e6 : IMAGE_ATTEMPT_MS, ...pace, command } };
}

/** Removes containers that `up` left, in the order given, with their networks. */
export async function removeUp(
  parts: DockerParts,
  containers: ContainerInfo[],
  { keepNetwork = false } = {},
): Promise<void> {
  for (const { Id, Labels } of containers) {
    await stopContainer(parts, Id);
    await removeNetworkLimitsOf(parts, Labels[LABEL.name] ?? '');
  }
  if (!keepNetwork) await parts.networks.removeUpIfUnused();
}

async function stopContainer(parts: DockerParts, id: string): Promise<void> {
  await parts.client.docker
    .getContainer(id)
    .stop({ t: graceSecondsOf(parts) })
    .catch(ignore);
  await parts.client.remove(id);
}

function graceSecondsOf({ client }: DockerParts): number {
  return Math.ceil(durationMs(client.context.settings().stopGrace) / 1000);
}

/** Never resolves once following has stopped. */
async function crashOf(container: Container, logged: Promise<void>, signal: AbortSignal): Promise<string> {
  logged.catch(ignore);
  const exit: { StatusCode: number } | undefined = await container.wait({ abortSignal: signal }).catch(ignore);
  if (signal.aborted) return new Promise(() => {});
  await orTimeout(1000, logged.catch(ignore));
  if (!exit) return 'was lost with the connection to Docker';
  const state = (await container.inspect().catch(ignore))?.State;
  return state?.OOMKilled ? 'ran out of memory and was killed' : `exited with code ${exit.StatusCode}`;
}

async function pollHealth(
  container: Container,
  Cmd: string[],
  crashed: Promise<string>,
  { signal, onUnhealthy }: HealthWatcher,
  attemptMs = ATTEMPT_MS,
): Promise<void> {
  for (let attempt = 0; ; attempt++) {
    const result = await withSignals([signal, attemptMs], (each) =>
      runExec(container, { Cmd }, { signal: each }),
    ).catch(ignore);
    if (result?.code === 0) return;
    onUnhealthy(result?.text ?? '');
    const cause = await Promise.race([crashed, sleep(backoffMs(attempt, 50, LONGEST_PAUSE_MS), signal)]);
    if (cause) throw new TaskEnd('failed', `it ${cause}`);
  }
}
