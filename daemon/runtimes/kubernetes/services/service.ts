import { randomUUID } from 'node:crypto';
import type { V1Deployment, V1Pod, V1PodSpec, V1Service } from '@kubernetes/client-node';
import { publishedPorts } from '../../../analysis/keys/ports';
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
import { deferred, ignore, orTimeout, sleep } from '../../../system/async';
import { LABEL, objectName } from '../../container/labels';
import type { MirroredFiles } from '../../container/mirror';
import { ConnectionLost } from '../client/api';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import { Forwarder } from '../client/forwarder';
import { rulesOf } from '../client/namespace-rules';
import { attach } from '../pods/attach';
import { companionPod } from '../pods/companion';
import { podTools } from '../pods/helper-tools';
import { LeasedJob } from '../pods/leased-job';
import { readPodLog } from '../pods/pod-log';
import { HELPER, HELPER_PREFIX, helperContainer, MAIN, SYNC_HELPER } from '../pods/pod-spec';
import { disruptionOf, exitOf, imageDigestOf, isReady, isSidecar, statusesOf } from '../pods/pod-status';
import { removeServiceUnit } from '../pods/removal';
import { awaitStartup } from '../pods/startup';
import { notesOn } from './container-options';
import { clusterAddressOf } from './forward-service';
import { askImageForUser, askImageForVariables } from './image-questions';
import { applyService, noteStarted } from './service-apply';
import type { ServiceParts } from './service-objects';
import { partsOf } from './service-parts';
import { mainOf, Restarts } from './service-restart';
import { markUploaded, uploadSources } from './service-upload';

/** A crash may show in the pod's status before its last lines have arrived. */
const LAST_WORDS_MS = 3000;
/** A node looks at its containers once a second, and then has to tell the server. */
const SETTLE_MS = 2500;

type Start = LoggedProgress & { pull: boolean; makeRoom(): boolean };

/** A service as a Deployment and a Service, from its start to its end. */
export class ClusterService implements ServiceDriver {
  readonly found: ServiceDriver['found'];
  readonly #following = new AbortController();
  readonly #crash = deferred<string>();
  /** By pod name: resolves when its log is next read to the end. */
  readonly #logEnds = new Map<string, ReturnType<typeof deferred<void>>>();
  readonly #forwarder: Forwarder;
  readonly #restarts: Restarts;
  #copies: Copies | undefined;
  /** Ends the watch for a crash of the program's last start. */
  #lastStart = new AbortController();
  #anchor: LeasedJob | undefined;
  /** Made anew if the service turns out to be for a run, since its objects then have other names. */
  #parts: ServiceParts;
  #declared: V1PodSpec | undefined;
  #notes: string[] = [];
  #listening: Promise<void> | undefined;

  private constructor(
    readonly cluster: Cluster,
    parts: ServiceParts,
    standing: V1Deployment | undefined,
    readonly start: Start,
  ) {
    // One whose start was cut short has no identity yet, so it is applied again, which keeps its pods.
    const isSame = standing?.metadata?.labels?.[LABEL.identity] === parts.identity && !!standing.spec?.replicas;
    const mustFollow = parts.spec.isWatched && parts.spec.service.continuous && parts.files.roots.length > 0;
    const isEqual = isSame && !start.pull && !mustFollow;
    this.#declared = standing?.spec?.template.spec;
    this.#restarts = new Restarts(cluster, () => this.#pods());
    this.found = { isUp: standing !== undefined, isEqual, owesInit: false };
    this.#parts = isEqual
      ? { ...parts, revision: standing?.spec?.template.metadata?.labels?.[LABEL.identity] ?? '' }
      : parts;
    this.#forwarder = new Forwarder(cluster, publishedPorts(parts.spec.service), async (port) => {
      const pod = this.#pods().find(isReady)?.metadata?.name;
      if (!pod) throw new ConnectionLost('the service has no ready pod');
      return { pod, port };
    });
  }

  static async find(cluster: Cluster, spec: ServiceSpec, form: ContainerForm, start: Start): Promise<ClusterService> {
    const unit = objectName(spec.service.name, `${cluster.context.workspaceId} up`);
    const standing = await cluster.api.get<V1Deployment>(cluster.path('deployments', unit), { signal: start.signal });
    return new ClusterService(
      cluster,
      await partsOf(cluster, spec, form, { unit, lifetime: 'up', pull: start.pull }),
      standing,
      start,
    );
  }

  async create(lifetime: ServiceLifetime): Promise<void> {
    const { cluster } = this;
    const { spec: given, pull, helperImage } = this.#parts;
    const rules = await rulesOf(cluster, this.start.signal);
    const form = await askImageForUser(cluster, this.#parts, this.start);
    const extended = await askImageForVariables(cluster, this.#parts, this.start);
    const spec = { ...given, env: { ...given.env, ...extended } };
    this.#parts = { ...this.#parts, spec, form };
    this.start.activity('starting its pod');
    const unit = lifetime === 'run' ? objectName(spec.service.name, randomUUID()) : this.#parts.metadata.name;
    if (lifetime === 'run' || spec.isWatched)
      this.#parts = await partsOf(cluster, spec, form, { unit, lifetime, pull, isNew: true });
    if (lifetime === 'run') {
      // A Deployment has no deadline of its own, so it belongs to a Job that has one and runs nothing.
      this.#anchor = new LeasedJob(cluster, this.#parts.metadata);
      const { metadata, placement } = this.#parts;
      await this.#anchor.create(companionPod(helperContainer(helperImage, '', []), metadata, placement, rules), 0);
    }
    await this.#followPods();
    const { pod, notes } = await applyService(cluster, this.#parts, {
      ownerReferences: this.#anchor?.ownerReferences,
      replaces: this.found.isUp,
      rules,
    });
    this.#declared = pod;
    this.#notes = notes;
    if (this.#parts.files.roots.length) await this.#upload();
  }

  async untilReady(watcher: HealthWatcher): Promise<ReadyService> {
    const { cluster } = this;
    const unit = this.#parts.metadata.name;
    await this.#followPods();
    const pod = await this.#awaitReady(watcher);
    const { spec, form } = this.#parts;
    if (form.options?.completes) {
      await this.#untilLogEnds(pod.metadata?.name);
      await this.remove();
      return { notes: ['ran to its end'] };
    }
    const notes = [...this.#notes, ...notesOn(spec.service, form)];
    const address =
      clusterAddressOf(await cluster.api.get<V1Service>(cluster.path('services', unit))) ?? pod.status?.podIP ?? '';
    const pods = { namespace: cluster.namespace, labels: { [UNIT_LABEL]: unit } };
    return {
      image: imageDigestOf(pod),
      endpoint: { kind: 'cluster', address, pods, isForwarded: false },
      forwarder: this.#forwarder,
      notes: notes.length ? notes : undefined,
      isServing: () => this.#pods().some(isReady),
      crashed: this.#crash.promise,
      copies: this.#copies ?? (this.#parts.files.roots.length ? 'fixed' : undefined),
    };
  }

  async attach(request: AttachRequest): Promise<Attachment> {
    const isRunning = (pod: V1Pod) => statusesOf(pod).some(({ name, state }) => name === MAIN && state?.running);
    const pod = this.#pods().find(isRunning)?.metadata?.name;
    if (!pod) throw new ConnectionLost('the service has no running pod');
    return attach(this.cluster, pod, MAIN, request);
  }

  async markInitialised(): Promise<void> {
    if (!this.#anchor && !this.#parts.form.options?.completes) await noteStarted(this.cluster, this.#parts);
  }

  detach(): void {
    this.#following.abort();
    this.#lastStart.abort();
    this.#forwarder.close();
    this.#anchor?.stopRenewing();
  }

  async remove(): Promise<void> {
    this.detach();
    const remove = () => removeServiceUnit(this.cluster, this.#parts.metadata.name);
    // What is up has a fixed name, which another process may have taken by the time of a later try.
    await (this.#anchor ? this.cluster.pendingRemovals.attempt(remove) : remove());
  }

  #followPods(): Promise<void> {
    this.#listening ??= this.cluster.pods.listen(() => this.#followLogs(), this.#following.signal);
    return this.#listening;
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
    const { tools, uploaded } = await uploadSources(cluster, this.#parts, pod, start);
    if (this.#parts.isLive) this.#copies = this.#copiesOf(uploaded);
    // The container ends on seeing the mark, which may cut this very command short; the wait that follows tells.
    const mark = async () => {
      if (this.#pods().some(isWaiting)) await markUploaded(tools, this.#parts, start.signal);
    };
    await cluster.api.retry(mark, start.signal).catch(ignore);
  }

  /** Its pods share one claim, so any of them will do, and a new one finds all that was sent. */
  #copiesOf(uploaded: MirroredFiles): Copies {
    const { cluster } = this;
    const canSync = (pod: V1Pod) => statusesOf(pod).some(({ name, state }) => name === SYNC_HELPER && state?.running);
    const podPath = () => {
      const pod = this.#pods().find(canSync);
      if (!pod) throw new ConnectionLost('it has no running pod');
      return cluster.path('pods', pod.metadata?.name);
    };
    const { copy, mounts } = uploaded.goLive(podTools(cluster, podPath, SYNC_HELPER, HELPER_PREFIX));
    return {
      ended: this.#following.signal,
      mounts,
      current: () => [copy],
      untilReachable: async (signal) => void (await this.#await(() => this.#pods().find(canSync), signal)),
      restart: (signal) => {
        this.#lastStart.abort();
        this.#lastStart = new AbortController();
        return this.#restarts.restart(signal);
      },
    };
  }

  async #awaitReady({ signal, onRunning }: HealthWatcher): Promise<V1Pod> {
    const result = () => {
      const pods = this.#pods();
      if (pods.some((pod) => statusesOf(pod).some(({ name, state }) => name === MAIN && state?.running))) onRunning();
      const ready = pods.filter(isReady);
      return ready.length >= (this.found.isEqual ? 1 : this.#parts.form.replicas) ? ready[0] : undefined;
    };
    try {
      let pod = await this.#await(result, signal);
      // Without a healthcheck a pod is ready once its program has started, even if that ends at once.
      const { healthcheck, options } = this.#parts.form;
      const isUnproven = !healthcheck && !options?.completes && !this.found.isEqual && !this.#parts.spec.hasDependents;
      while (isUnproven) {
        const before = JSON.stringify(this.#crashes());
        await sleep(SETTLE_MS, signal);
        if (result() && JSON.stringify(this.#crashes()) === before) break;
        pod = await this.#await(result, signal);
      }
      this.#watchForCrash();
      return pod;
    } catch (error) {
      const crash = this.#crashes().at(0);
      if (!crash || this.start.signal.aborted) throw error;
      await this.#readLastWords(crash.pod, crash.container);
      if (crash.container === MAIN && this.#parts.form.options?.completes)
        throw new TaskEnd('failed', `it ${crash.text}`);
      throw new TaskEnd(
        'failed',
        `${crash.container === MAIN ? 'it' : `its init container ${crash.container}`} is in a crash loop: it ${crash.text}`,
      );
    }
  }

  #await<T>(probe: () => T | undefined, signal: AbortSignal): Promise<T> {
    const { activity, makeRoom } = this.start;
    const result = () => {
      const found = probe();
      if (found === undefined && this.#crashes().some(({ count }) => count > this.#parts.form.restarts))
        throw new TaskEnd('failed', 'it keeps crashing');
      return found;
    };
    const owner = { resource: 'deployments', name: this.#parts.metadata.name } as const;
    return awaitStartup(this.cluster, { owner, signal, activity, makeRoom, pods: () => this.#pods(), result });
  }

  #crashes(): { pod: string; container: string; count: number; text: string }[] {
    return this.#pods().flatMap((pod) =>
      this.#restarts.statusesOf(pod).flatMap((status) => {
        if (this.#declared && isSidecar(pod, status.name, this.#declared)) return [];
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
    const known = this.#crashes();
    const isNew = ({ pod, container, count }: (typeof known)[number]) =>
      count > (known.find((each) => each.pod === pod && each.container === container)?.count ?? 0);
    const lostBefore = new Set(this.cluster.pods.all.filter(disruptionOf).map(({ metadata }) => metadata?.uid));
    const listener = async (deleted: V1Pod | undefined) => {
      const lost = [...this.cluster.pods.all, ...(deleted ? [deleted] : [])]
        .filter((pod) => this.#isOurs(pod) && !lostBefore.has(pod.metadata?.uid))
        .map(disruptionOf)
        .find(Boolean);
      // In a watch, the pod that the cluster makes next carries on with the same files.
      const loss = lost && !this.#parts.isLive ? `lost its pod, which ${lost}` : undefined;
      const cause = this.#crashes().findLast(isNew)?.text ?? loss;
      const isServing = this.#parts.form.replicas > 1 && this.#pods().some(isReady);
      // Nobody depends on a service that is merely up, and its forward follows the next pod.
      if (!cause || isServing || !this.#parts.spec.hasDependents) return;
      await this.#untilLogEnds(this.#crashes().at(-1)?.pod);
      this.#crash.resolve(cause);
    };
    this.cluster.pods.listen((deleted) => void listener(deleted), this.#lastStart.signal).catch(ignore);
  }

  #followLogs(): void {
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
        tail: this.found.isEqual ? 50 : undefined,
        output: this.start.output,
        onEnd,
        restartCount: () =>
          this.#pods().flatMap((each) => (each.metadata?.name === pod && mainOf(each)) || [])[0]?.restartCount,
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
}
