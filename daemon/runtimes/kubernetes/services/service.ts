import { randomUUID } from 'node:crypto';
import type { V1Deployment, V1Pod, V1Service } from '@kubernetes/client-node';
import { formatDuration } from '../../../../schema/units';
import { publishedPorts } from '../../../analysis/ports';
import type { ContainerForm } from '../../../analysis/resolved';
import { type LoggedProgress, type ServiceHandle, type ServiceSpec, TaskEnd } from '../../../engine/runtime/runtime';
import { deferred, ignore, orTimeout, withSignals } from '../../../system/async';
import { LABEL, objectName } from '../../container/labels';
import { ConnectionLost } from '../client/api';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import { Forwarder } from '../client/forwarder';
import { LeasedJob } from '../pods/leased-job';
import { readPodLog } from '../pods/pod-log';
import { finished, HELPER, helperContainer, MAIN, unprivilegedUser } from '../pods/pod-spec';
import { disruptionOf, exitOf, imageDigestOf, isReady, statusesOf } from '../pods/pod-status';
import { removeServiceUnit } from '../pods/removal';
import { awaitStartup } from '../pods/startup';
import { applyService, noteStarted } from './service-apply';
import type { ServiceParts } from './service-objects';
import { partsOf } from './service-parts';
import { markUploaded, uploadSources } from './service-upload';

/** A crash may show in the pod's status before its last lines have arrived. */
const LAST_WORDS_MS = 3000;

type Start = LoggedProgress & { pull: boolean; makeRoom(): boolean };

/** A service as a Deployment and a Service, from its start to its end. */
export class ClusterService {
  readonly #following = new AbortController();
  readonly #crash = deferred<string>();
  /** By pod name: resolves when its log is next read to the end. */
  readonly #logEnds = new Map<string, ReturnType<typeof deferred<void>>>();
  #parts!: ServiceParts;
  #anchor: LeasedJob | undefined;
  #forwarder!: Forwarder;

  constructor(
    readonly cluster: Cluster,
    readonly spec: ServiceSpec,
    readonly form: ContainerForm,
    readonly start: Start,
  ) {}

  async run(): Promise<ServiceHandle> {
    const { cluster, spec, start } = this;
    const upUnit = objectName(spec.service.name, `${cluster.context.workspaceId} up`);
    const standing = await cluster.api.get<V1Deployment>(cluster.path('deployments', upUnit), { signal: start.signal });
    // What `up` started stays up, also when a run has to replace it.
    const lifetime = standing ? 'up' : spec.lifetime;
    const unit = lifetime === 'up' ? upUnit : objectName(spec.service.name, randomUUID());
    this.#parts = await partsOf(cluster, spec, this.form, { unit, lifetime, pull: start.pull });
    const isNew = start.pull || standing?.metadata?.labels?.[LABEL.identity] !== this.#parts.identity;
    if (!isNew) this.#parts.revision = standing?.spec?.template.metadata?.labels?.[LABEL.identity] ?? '';
    this.#forwarder = new Forwarder(cluster, publishedPorts(spec.service), async (port) => {
      const pod = this.#pods().find(isReady)?.metadata?.name;
      if (!pod) throw new ConnectionLost('the service has no ready pod');
      return { pod, port };
    });
    try {
      await cluster.pods.listen(() => this.#followLogs(isNew), this.#following.signal);
      const address = isNew ? await this.#create(lifetime, standing !== undefined) : await this.#standingAddress();
      const pod = await this.#awaitReady(isNew);
      const noteInit = async () => (isNew && lifetime === 'up' ? noteStarted(cluster, this.#parts) : undefined);
      if (!spec.service.definition.init) await noteInit();
      this.#watchForCrash();
      const [forwarder, digest] = [this.#forwarder, imageDigestOf(pod)];
      return {
        isNew,
        noteInit,
        lifetime,
        image: digest,
        address: address ?? pod.status?.podIP ?? '',
        pods: { namespace: cluster.namespace, labels: { [UNIT_LABEL]: this.#parts.metadata.name } },
        crashed: this.#crash.promise,
        get needsProcess() {
          return forwarder.isListening;
        },
        publish: () => forwarder.listen(),
        detach: () => this.#detach(),
        stop: () => this.#stop(),
      };
    } catch (error) {
      if (isNew) await this.#stop().catch(ignore);
      else this.#detach();
      throw error;
    }
  }

  async #create(lifetime: 'run' | 'up', replaces: boolean): Promise<string | undefined> {
    const { cluster } = this;
    const { metadata, helperImage, files } = this.#parts;
    this.start.activity('starting its pod');
    if (lifetime === 'run') {
      // A Deployment has no deadline of its own, so it belongs to a Job that has one and runs nothing.
      this.#anchor = new LeasedJob(cluster, metadata);
      const idle = {
        restartPolicy: 'Never',
        securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
        containers: [helperContainer(helperImage, '', [])],
      };
      await this.#anchor.create({ spec: finished(idle, undefined, unprivilegedUser()) }, 0);
    }
    const address = await applyService(cluster, this.#parts, {
      ownerReferences: this.#anchor?.ownerReferences,
      replaces,
    });
    if (files.roots.length) await this.#upload();
    return address;
  }

  async #standingAddress(): Promise<string | undefined> {
    const address = (await this.cluster.api.get<V1Service>(this.cluster.path('services', this.#parts.metadata.name)))
      ?.spec?.clusterIP;
    return address === 'None' ? undefined : address;
  }

  /** Through the first pod's init container, which waits for the mark that is set at the end. */
  async #upload(): Promise<void> {
    const { cluster, start } = this;
    const isWaiting = (pod: V1Pod) => statusesOf(pod).some(({ name, state }) => name === HELPER && state?.running);
    // A start that was cut short may have got this far.
    const hasFiles = (pod: V1Pod) =>
      statusesOf(pod).some(({ name, state }) => name === HELPER && state?.terminated?.exitCode === 0);
    const pod = await this.#await(() => this.#pods().find(hasFiles) ?? this.#pods().find(isWaiting), start.signal);
    if (hasFiles(pod)) return;
    const tools = await uploadSources(cluster, this.#parts, pod, start);
    // The container ends on seeing the mark, which may cut this very command short; the wait that follows tells.
    const mark = async () => {
      if (this.#pods().some(isWaiting)) await markUploaded(tools, this.#parts, start.signal);
    };
    await cluster.api.retry(mark, start.signal).catch(ignore);
  }

  async #awaitReady(isNew: boolean): Promise<V1Pod> {
    const { form, start } = this;
    const late = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const result = () => {
      const pods = this.#pods();
      const { healthcheck } = form;
      // The deadline is for the service's own start, not for scheduling and pulling.
      if (
        healthcheck &&
        !timer &&
        pods.some((pod) => statusesOf(pod).some(({ name, state }) => name === MAIN && state?.running))
      ) {
        start.activity('waiting for its healthcheck');
        const message = `its healthcheck \`${healthcheck.command.join(' ')}\` did not pass within ${formatDuration(healthcheck.timeoutMs)}`;
        timer = setTimeout(() => late.abort(new TaskEnd('failed', message)), healthcheck.timeoutMs);
      }
      const ready = pods.filter(isReady);
      return ready.length >= (isNew ? form.replicas : 1) ? ready[0] : undefined;
    };
    try {
      return await withSignals([start.signal, late.signal], (signal) => this.#await(result, signal));
    } catch (error) {
      const crash = this.#crashes().at(0);
      if (!crash || start.signal.aborted) throw error;
      await this.#readLastWords(crash.pod, crash.container);
      throw new TaskEnd(
        'failed',
        `${crash.container === MAIN ? 'it' : `its init container ${crash.container}`} is in a crash loop: it ${crash.text}`,
      );
    } finally {
      clearTimeout(timer);
    }
  }

  #await<T>(probe: () => T | undefined, signal: AbortSignal): Promise<T> {
    const { activity, makeRoom } = this.start;
    const result = () => {
      const found = probe();
      if (found === undefined && this.#crashes().some(({ count }) => count > this.form.restarts))
        throw new TaskEnd('failed', 'it keeps crashing');
      return found;
    };
    const owner = { resource: 'deployments', name: this.#parts.metadata.name } as const;
    return awaitStartup(this.cluster, { owner, signal, activity, makeRoom, pods: () => this.#pods(), result });
  }

  #crashes(): { pod: string; container: string; count: number; text: string }[] {
    return this.#pods().flatMap((pod) =>
      statusesOf(pod).flatMap((status) => {
        const exit = exitOf(status);
        const isDoneInit = exit?.code === 0 && pod.status?.initContainerStatuses?.includes(status);
        const count = status.restartCount + (status.state?.running ? 0 : 1);
        return exit && !isDoneInit
          ? [{ pod: pod.metadata?.name ?? '', container: status.name, count, text: exit.text }]
          : [];
      }),
    );
  }

  /** The main container's log is being followed already. */
  async #readLastWords(pod: string, container: string): Promise<void> {
    const { output, signal } = this.start;
    if (container === MAIN) await this.#untilLogEnds(pod);
    else await readPodLog(this.cluster, { pod, container, follow: false, tail: 20, output, signal }).catch(ignore);
  }

  async #untilLogEnds(pod: string | undefined): Promise<void> {
    const end = this.#logEnds.get(pod ?? '');
    if (end) await orTimeout(LAST_WORDS_MS, end.promise);
  }

  /** While another replica serves, the loss of one is the cluster's to mend. */
  #watchForCrash(): void {
    const crashesOf = () => this.#crashes().reduce((sum, { count }) => sum + count, 0);
    const known = crashesOf();
    const lostBefore = new Set(this.cluster.pods.all.filter(disruptionOf).map(({ metadata }) => metadata?.uid));
    const listener = async (deleted: V1Pod | undefined) => {
      const lost = [...this.cluster.pods.all, ...(deleted ? [deleted] : [])]
        .filter((pod) => this.#isOurs(pod) && !lostBefore.has(pod.metadata?.uid))
        .map(disruptionOf)
        .find(Boolean);
      const cause = crashesOf() > known ? this.#crashes().at(-1)?.text : lost && `lost its pod, which ${lost}`;
      const isServing = this.form.replicas > 1 && this.#pods().some(isReady);
      // Nobody depends on a service that is merely up, and its forward follows the next pod.
      if (!cause || isServing || this.spec.lifetime === 'up') return;
      await this.#untilLogEnds(this.#crashes().at(-1)?.pod);
      this.#crash.resolve(cause);
    };
    this.cluster.pods.listen((deleted) => void listener(deleted), this.#following.signal).catch(ignore);
  }

  #followLogs(isNew: boolean): void {
    for (const { metadata } of this.#pods().filter((pod) =>
      statusesOf(pod).some(({ name, containerID }) => name === MAIN && containerID),
    )) {
      const pod = metadata?.name ?? '';
      if (this.#logEnds.has(pod)) continue;
      this.#logEnds.set(pod, deferred());
      const onEnd = () => {
        this.#logEnds.get(pod)?.resolve();
        this.#logEnds.set(pod, deferred());
      };
      const request = {
        pod,
        container: MAIN,
        follow: true,
        tail: isNew ? undefined : 50,
        output: this.start.output,
        onEnd,
        signal: this.#following.signal,
      };
      readPodLog(this.cluster, request).catch(ignore);
    }
  }

  #isOurs({ metadata }: V1Pod): boolean {
    return (
      metadata?.labels?.[UNIT_LABEL] === this.#parts.metadata.name &&
      metadata.labels[LABEL.identity] === this.#parts.revision
    );
  }

  /** An evicted pod stays listed, beside the one that has replaced it. */
  #pods(): V1Pod[] {
    return this.cluster.pods.all.filter((pod) => this.#isOurs(pod) && !disruptionOf(pod));
  }

  #detach(): void {
    this.#following.abort();
    this.#forwarder.close();
    this.#anchor?.stopRenewing();
  }

  async #stop(): Promise<void> {
    this.#detach();
    const remove = () => removeServiceUnit(this.cluster, this.#parts.metadata.name);
    // What is up has a fixed name, which another process may have taken by the time of a later try.
    await (this.#anchor ? this.cluster.pendingRemovals.attempt(remove) : remove());
  }
}
