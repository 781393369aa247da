import { randomUUID } from 'node:crypto';
import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { publishedPorts } from '../../../analysis/keys/ports';
import { containerPathOf } from '../../../analysis/paths';
import type { Command } from '../../../analysis/resolved';
import { placementOf } from '../../../engine/runtime/placement';
import type { CommandIo, Exit, PlaceSpec } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { abortable, orTimeout, sleep, withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { sha256 } from '../../../system/hash';
import { quoteForShell } from '../../../system/quote';
import { checkoutOf, LABEL, objectName } from '../../container/labels';
import type { Mirror } from '../../container/mirror';
import { ownShellOf } from '../../container/scripts';
import { type Input, inputOf } from '../../container/tools';
import { runToEnd } from '../client/channels';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import { rulesOf } from '../client/namespace-rules';
import { CLOSED_CLAIM, ensureOutputClaims, inDataFolders, volumesWithFolder } from '../pods/claims';
import { helperMirror } from '../pods/helper-tools';
import { LeasedJob } from '../pods/leased-job';
import { withinLimits } from '../pods/limit-ranges';
import { EXPORTS, IS_QUIET, RESET, receive, STOP_GENTLY, writeHosts } from '../pods/pod-scripts';
import { HELPER, MAIN, podMetadata } from '../pods/pod-spec';
import {
  EXPORTS_ANNOTATION,
  imageDigestOf,
  isSidecar,
  PORTS_ANNOTATION,
  statusesOf,
  WORKDIR_ANNOTATION,
} from '../pods/pod-status';
import { removeTaskUnit } from '../pods/removal';
import { awaitStartup } from '../pods/startup';
import type { FilePlan } from '../pods/storage';
import { findTraces, LEND_BUSYBOX, MARK_START } from './lent-busybox';
import { NetworkLimit } from './network-limit';
import { PodCommands } from './pod-commands';
import { lossOf, OutOfMemory } from './pod-loss';
import { PodTrees } from './pod-trees';
import { SpareShells } from './spare-shells';
import { taskPodSpec } from './task-job';
import type { Turn } from './turn';

const ARCHITECTURES: Record<string, string> = { x86_64: 'amd64', aarch64: 'arm64' };
/** After a failed exec, how long the pod's status gets to show the real cause. */
const STATUS_LAG_MS = 2500;
const KILL_MS = 5000;
const SIDECAR_MS = 30_000;

/** A Job's pod that runs a task's commands, for one turn or, kept warm, for several. */
export class TaskPod {
  readonly unit: string;
  name = '';
  image: string | undefined;
  mirror!: Mirror;
  trees!: PodTrees;
  spares!: SpareShells;
  /** Those of the present turn. */
  files!: FilePlan;
  /** The names of the tasks that have had a turn. */
  readonly served = new Set<string>();
  readonly ownsHosts: boolean;
  limit: NetworkLimit | undefined;
  /** Aborts, with the cause, when the pod can no longer be used. */
  readonly lost: AbortSignal;
  readonly #loss = new AbortController();
  readonly #job: LeasedJob;
  #turn: Turn;
  #declared: V1PodSpec = { containers: [] };
  #mountPoints: string[] = [];
  readonly #startedAt = Date.now();
  #commands: PodCommands | undefined;
  #removal: Promise<void> | undefined;

  constructor(
    readonly cluster: Cluster,
    turn: Turn,
  ) {
    const { task, isSandbox } = turn.spec;
    this.#turn = turn;
    this.served.add(task.name);
    this.ownsHosts = turn.hosts !== undefined;
    this.lost = this.#loss.signal;
    this.unit = objectName(task.name, randomUUID());
    this.#job = new LeasedJob(
      cluster,
      cluster.metadata(this.unit, { kind: isSandbox ? 'sandbox' : 'task', name: task.name, lifetime: 'run' }),
    );
  }

  /** Equal for two specs exactly when a pod of one can serve the other. */
  static identityOf(cluster: Cluster, spec: PlaceSpec): string {
    const { pod, files } = unnamedPod(cluster, spec);
    const { podLabels, podAnnotations } = placementOf(spec.task, spec.environment);
    return sha256(JSON.stringify([pod, files.secretData, files.layout.mounted, podLabels, podAnnotations]));
  }

  get spec(): PlaceSpec {
    return this.#turn.spec;
  }

  get path(): string {
    return this.cluster.path('pods', this.name);
  }

  async start(
    { pull, opensClaims, makeRoom }: { pull: boolean; opensClaims: boolean; makeRoom(): boolean },
    progress: Progress,
  ): Promise<void> {
    const { cluster, spec, unit } = this;
    const { api, context } = cluster;
    const placement = placementOf(spec.task, spec.environment);
    const rules = await rulesOf(cluster, progress.signal);
    if (spec.task.allowedHosts) {
      this.limit = new NetworkLimit(cluster, unit, spec);
      await this.limit.create(rules, makeRoom, progress);
    }
    const { pod: podSpec, files } = taskPodSpec(
      { ...spec, env: { ...spec.env, ...this.limit?.env } },
      {
        unit,
        workspaceId: checkoutOf(context),
        helperImage: context.settings().helperImage,
        pull,
        user: rules.user,
        opensClaims,
        ownsHosts: this.ownsHosts,
      },
    );
    this.files = files;
    if (!context.checkoutId) await ensureOutputClaims(cluster, spec.unexportedPaths, placement);

    progress.activity('starting its pod');
    const { metadata } = this.#job;
    const annotations = {
      ...metadata.annotations,
      ...annotationsOf(spec, files),
      [EXPORTS_ANNOTATION]: `. ${EXPORTS}\n`,
      'kubectl.kubernetes.io/default-container': MAIN,
    };
    const fitted = withinLimits(inDataFolders(podSpec, await volumesWithFolder(cluster, podSpec)), rules.limits);
    await this.#job.create({ metadata: podMetadata({ ...metadata, annotations }, placement), spec: fitted }, 1);
    this.#declared = fitted;
    if (Object.keys(files.secretData).length) {
      const secret = {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { ...metadata, ownerReferences: this.#job.ownerReferences },
        data: files.secretData,
      };
      await api.apply(cluster.path('secrets'), secret);
    }

    await abortable(
      cluster.pods.listen((deleted) => this.#review(deleted), this.lost),
      progress.signal,
    );
    const isUp = (pod: V1Pod) =>
      [MAIN, HELPER].every((name) => statusesOf(pod).some((status) => status.name === name && status.state?.running));
    const owner = { resource: 'jobs', name: unit } as const;
    const pod = await withSignals([progress.signal, this.lost], (signal) =>
      awaitStartup(cluster, {
        owner,
        signal,
        activity: progress.activity,
        makeRoom,
        pods: () => this.#pods(),
        result: () => this.#pods().find(isUp),
      }),
    );
    this.name = pod.metadata?.name ?? '';
    await this.#awaitSidecars(pod, progress);
    const { volumeMounts = [] } = pod.spec?.containers.find(({ name }) => name === MAIN) ?? {};
    this.#mountPoints = volumeMounts.map(({ mountPath }) => mountPath);

    const machine = await this.#describeTurn(`${MARK_START} && uname -m >&2`, progress.signal);
    if (spec.unexportedPaths.length || placement.scratch?.storageClass) await this.#checkClaims(progress.signal);
    await this.guard(async (each) => this.limit?.prove(pod, { ...progress, signal: each }), progress.signal);
    const digest = imageDigestOf(pod);
    this.image = digest && `${digest} ${ARCHITECTURES[machine] ?? machine}`;
    this.spares = new SpareShells(api, this.path);
    this.mirror = helperMirror(cluster, pod, files.roots, this.spares.start);
    this.mirror.assumeEmpty();
    this.trees = new PodTrees(this.mirror, () => this.files.layout);
  }

  /** After `reset`, for a spec of the same identity. */
  async begin(turn: Turn, signal: AbortSignal): Promise<void> {
    const { files } = unnamedPod(this.cluster, turn.spec);
    const annotations = annotationsOf(turn.spec, files);
    const isRenamed = JSON.stringify(annotations) !== JSON.stringify(annotationsOf(this.spec, this.files));
    const differs = turn.exports !== this.#turn.exports || turn.hosts !== this.#turn.hosts;
    this.#turn = turn;
    this.files = files;
    this.served.add(turn.spec.task.name);
    const patch = { method: 'PATCH', contentType: 'application/merge-patch+json', body: { metadata: { annotations } } };
    await Promise.all([
      isRenamed && this.cluster.api.call(this.path, { ...patch, signal }),
      differs && this.#describeTurn(':', signal),
    ]);
  }

  /** Runs something against the pod. If the pod is lost meanwhile, that is the error, not the broken connection. */
  async guard<T>(action: (signal: AbortSignal) => Promise<T>, signal: AbortSignal): Promise<T> {
    try {
      return await withSignals([signal, this.lost], action);
    } catch (error) {
      await withSignals([signal, this.lost], (each) => sleep(STATUS_LAG_MS, each));
      throw error;
    }
  }

  async run(given: Command, io: CommandIo): Promise<Exit> {
    const { spec, exports, terminalExports } = this.#turn;
    const command = { ...given, shell: spec.task.shell ?? '/bin/sh', exports: terminalExports + exports };
    this.#commands ??= new PodCommands(this.cluster.api, this.path, ownShellOf(this.spec.task), this.spares.start);
    const commands = this.#commands;
    await this.guard((each) => commands.prepare(io, each), io.signal);
    return this.guard((each) => commands.run(command, io, each), this.lost).catch((error) => {
      // Newer kernels end the whole container when one of its processes is killed for memory.
      if (error instanceof OutOfMemory) return { code: 137, outOfMemory: true };
      throw error;
    });
  }

  terminate(signal: AbortSignal): Promise<void> {
    return withSignals([signal, this.lost], async (each) => {
      await this.#run(MAIN, STOP_GENTLY, each);
      while ((await this.#run(MAIN, IS_QUIET, each)).code !== 0) await sleep(100, each);
    });
  }

  async kill(): Promise<void> {
    if (!this.lost.aborted) await this.#killAll();
  }

  /** Makes it as good as new, or rejects. It takes the listing that the next turn will start from. */
  reset(): Promise<void> {
    this.#commands?.closeInput();
    return withSignals([this.lost, 60_000], async (signal) => {
      await this.mirror.prepare(
        this.trees.layoutAround,
        `${RESET} && ${this.#hostsScript} && (${LEND_BUSYBOX})`,
        signal,
      );
      const search = findTraces(ownShellOf(this.spec.task), this.#mountPoints, Date.now() - this.#startedAt);
      const [{ code, errors }] = await Promise.all([this.#run(MAIN, search, signal), this.trees.check(signal)]);
      if (code !== 0) throw new Error(`${this.spec.task.name} has left something outside its volumes: ${errors}`);
    });
  }

  leave(): void {
    this.#loss.abort(new TaskEnd('unknown', 'its pod was left to itself'));
    this.#job.stopRenewing();
    this.spares.close();
    this.limit?.leave();
  }

  remove(): Promise<void> {
    this.#removal ??= this.#remove();
    return this.#removal;
  }

  async #remove(): Promise<void> {
    const wasUp = this.name !== '' && !this.lost.aborted;
    this.#loss.abort(new TaskEnd('unknown', 'its pod was removed'));
    this.#commands?.closeInput();
    this.#job.stopRenewing();
    this.spares?.close();
    // A pod's processes outlive its object for a moment, and one left in the background would then have no limit.
    if (this.limit && wasUp) await this.#killAll();
    this.limit?.stopRenewing();
    await this.cluster.pendingRemovals.attempt(async () => {
      if (this.#job.wasSent) await removeTaskUnit(this.cluster, this.unit);
      await this.limit?.remove();
    });
  }

  /** Until a mesh's proxy is ready, the pod has no network. One that never is may be of another kind. */
  async #awaitSidecars(started: V1Pod, { signal, activity }: Progress): Promise<void> {
    const unready = (pod: V1Pod) =>
      statusesOf(pod).find(
        ({ name, ready, state }) => isSidecar(pod, name, this.#declared) && !ready && !state?.terminated,
      );
    const first = unready(started);
    if (!first) return;
    activity(`waiting for the container ${first.name}, which the cluster has added`);
    await withSignals([signal, this.lost], (each) =>
      orTimeout(
        SIDECAR_MS,
        this.cluster.pods.until(() => (this.#pods().some(unready) ? undefined : true), each),
      ),
    );
  }

  async #killAll(): Promise<void> {
    await withSignals([KILL_MS], (signal) => this.#run(MAIN, 'kill -KILL -1', signal)).catch(
      logFailure(`killing the processes of ${this.name}`),
    );
  }

  async #checkClaims(signal: AbortSignal): Promise<void> {
    const { unexportedPaths, isSandbox } = this.spec;
    const folders = [...this.files.roots, ...(isSandbox ? [] : unexportedPaths.map(containerPathOf))];
    const script = folders.map((folder) => `[ -w ${quoteForShell(folder)} ]`).join(' && ');
    const { code } = await this.guard(
      (each) => this.cluster.api.retry(() => this.#run(MAIN, script, each), each),
      signal,
    );
    if (code !== 0) throw new ClosedClaim('scheduling-failed', CLOSED_CLAIM);
  }

  get #hostsScript(): string {
    return this.ownsHosts ? writeHosts(this.#turn.hosts ?? '') : ':';
  }

  /** Variables go through standard input, since a command goes into a URL. Returns what `next` prints as errors. */
  async #describeTurn(next: string, signal: AbortSignal): Promise<string> {
    const bytes = Buffer.from(`${this.#turn.exports}\n`);
    const script = `${receive(bytes.length)} >${EXPORTS} && ${this.#hostsScript} && ${next}`;
    const { code, errors } = await this.guard(
      (each) => this.cluster.api.retry(() => this.#run(HELPER, script, each, inputOf(bytes)), each),
      signal,
    );
    if (code !== 0) throw new TaskEnd('failed', `its pod could not be prepared: ${errors || `exit code ${code}`}`);
    return errors;
  }

  #run(container: string, script: string, signal: AbortSignal, input?: Input) {
    const shell = container === MAIN ? ownShellOf(this.spec.task) : 'sh';
    return runToEnd(
      this.cluster.api,
      { podPath: this.path, container, command: [shell, '-c', script] },
      { input, signal },
    );
  }

  #pods(): V1Pod[] {
    return this.cluster.pods.all.filter(({ metadata }) => metadata?.labels?.[UNIT_LABEL] === this.unit);
  }

  #review(deleted: V1Pod | undefined): void {
    const isGone = deleted?.metadata?.labels?.[UNIT_LABEL] === this.unit;
    const pod = isGone ? deleted : this.#pods()[0];
    const loss =
      pod &&
      lossOf(pod, { declared: this.#declared, isGone, wasUp: this.name !== '', shell: ownShellOf(this.spec.task) });
    if (loss) this.#loss.abort(loss);
  }
}

function unnamedPod({ context }: Cluster, spec: PlaceSpec): ReturnType<typeof taskPodSpec> {
  const { workspaceId } = context;
  return taskPodSpec(spec, {
    unit: '',
    workspaceId,
    helperImage: context.settings().helperImage,
    pull: false,
    user: {},
  });
}

/** What `ps` and `shell` learn of a turn. */
function annotationsOf({ task }: PlaceSpec, { layout }: FilePlan): Record<string, string> {
  return {
    [LABEL.name]: task.name,
    [WORKDIR_ANNOTATION]: layout.workdir,
    [PORTS_ANNOTATION]: JSON.stringify(publishedPorts(task)),
  };
}

/** Some kinds of storage ignore `fsGroup`, and make volumes that only root may write. */
export class ClosedClaim extends TaskEnd {}
