import { TERMINAL_VARIABLES } from '../../../../schema/terminal';
import { durationMs } from '../../../../schema/units';
import { publishedPorts } from '../../../analysis/ports';
import { placementOf } from '../../../engine/runtime/placement';
import type { Place, PlaceSpec } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { logFailure } from '../../../system/cleanup';
import { ownLinesTo } from '../../container/terminal';
import type { Cluster } from '../client/cluster';
import { Forwarder } from '../client/forwarder';
import { attach } from '../pods/attach';
import { MAIN } from '../pods/pod-spec';
import { PodRefused } from '../pods/startup';
import { ClosedClaim, TaskPod } from './task-pod';

/** Idle pods hold their requests, and a node takes about a hundred pods. */
const MOST_WARM = 32;

interface Warm {
  pod: TaskPod;
  identity: string;
  isClean: Promise<boolean>;
  timer: NodeJS.Timeout;
}

/** Opens places in pods, and keeps a task's pod for its next run. */
export class TaskPlaces {
  readonly #warm = new Map<string, Warm>();
  readonly #busy = new Set<TaskPod>();
  readonly #removals = new Set<Promise<void>>();

  constructor(
    readonly cluster: Cluster,
    readonly onChange: () => void,
  ) {}

  isIdle(podName: string | undefined): boolean {
    return [...this.#warm.values()].some(({ pod }) => pod.name === podName);
  }

  async open(given: PlaceSpec, { pull }: { pull: boolean }, progress: Progress): Promise<Place> {
    const { spec, variables } = withoutTerminalVariables(given);
    const identity = TaskPod.identityOf(this.cluster, spec);
    const pod =
      (await this.#takeWarm(spec.id, pull ? undefined : identity)) ??
      (await this.#start(spec, { pull, opensClaims: false }, progress));
    this.#busy.add(pod);
    const place = this.#placeIn(pod, spec, identity, variables);
    await place.forwarder.listen().catch(async (error) => {
      await place.release({ reusable: false });
      throw error;
    });
    return place;
  }

  /** Gives up idle pods. Returns whether room is coming free, through that or through a task that will end. */
  makeRoom(): boolean {
    void this.dropWarm();
    return this.#removals.size > 0 || [...this.#busy].some(({ spec }) => !spec.task.continuous && !spec.isSandbox);
  }

  async dropWarm(isUnwanted: (spec: PlaceSpec) => boolean = () => true): Promise<void> {
    for (const [id, { pod }] of this.#warm) if (isUnwanted(pod.spec)) this.#drop(id);
    await Promise.all(this.#removals);
  }

  /** Root is asked for only once a claim has proved closed, so that other pods stay `restricted`. */
  async #start(
    spec: PlaceSpec,
    options: { pull: boolean; opensClaims: boolean },
    progress: Progress,
  ): Promise<TaskPod> {
    const pod = new TaskPod(this.cluster, spec);
    try {
      await pod.start({ ...options, makeRoom: () => this.makeRoom() }, progress);
      return pod;
    } catch (error) {
      await pod.remove().catch(logFailure('removing a pod'));
      if (options.opensClaims || !(error instanceof ClosedClaim)) throw error;
      return this.#start(spec, { ...options, opensClaims: true }, progress).catch((second) => {
        throw second instanceof PodRefused ? error : second;
      });
    }
  }

  async #takeWarm(id: string, identity: string | undefined): Promise<TaskPod | undefined> {
    const warm = this.#warm.get(id);
    if (!warm) return undefined;
    this.#warm.delete(id);
    clearTimeout(warm.timer);
    this.onChange();
    if (warm.identity === identity && (await warm.isClean) && !warm.pod.lost.aborted) return warm.pod;
    await warm.pod.remove().catch(logFailure('removing a pod'));
    return undefined;
  }

  #placeIn(
    pod: TaskPod,
    spec: PlaceSpec,
    identity: string,
    variables: Record<string, string>,
  ): Place & { forwarder: Forwarder } {
    const { cluster } = this;
    const { layout, copied } = pod.files;
    const files = pod.mirror.filesFor(layout, { mounts: copied, itemsAt: spec.itemsAt });
    const forwarder = new Forwarder(cluster, spec.isSandbox ? [] : publishedPorts(spec.task), async (port) => ({
      pod: pod.name,
      port,
    }));

    let ranOutOfMemory = false;
    let isReleased = false;
    return {
      forwarder,
      image: pod.image,
      files: {
        ...files,
        syncIn: (items, { signal, activity }) =>
          pod.guard((each) => files.syncIn(items, { signal: each, activity }), signal),
        collect: (request, { signal, activity }) =>
          pod.guard((each) => files.collect(request, { signal: each, activity }), signal),
      },
      async exec(command, io) {
        pod.limit?.logTo(ownLinesTo(io));
        const exit = await pod.run({ ...command, shell: spec.task.shell ?? '/bin/sh', variables }, io);
        ranOutOfMemory ||= exit.outOfMemory === true;
        return exit;
      },
      attach: (request) => attach(cluster, pod.name, MAIN, request),
      terminate: (signal) => pod.terminate(signal),
      kill: () => pod.kill(),
      release: async ({ reusable }) => {
        if (isReleased) return;
        isReleased = true;
        forwarder.close();
        if (reusable && !ranOutOfMemory && this.#mayStayWarm(pod, spec)) this.#keep(pod, spec, identity);
        else await pod.remove().finally(() => this.#busy.delete(pod));
      },
    };
  }

  #mayStayWarm(pod: TaskPod, { task, environment, isSandbox, unexportedPaths }: PlaceSpec): boolean {
    const { context } = this.cluster;
    // An idle pod would tie a claim to its node.
    const holdsClaims = unexportedPaths.length > 0 || !!placementOf(task, environment).claims?.length;
    const isGuarded = task.secrets.length > 0 || task.allowedHosts !== undefined;
    return (
      context.isDaemon && context.settings().warmPods && !isSandbox && !holdsClaims && !isGuarded && !pod.lost.aborted
    );
  }

  #keep(pod: TaskPod, { id }: PlaceSpec, identity: string): void {
    this.#busy.delete(pod);
    const timer = setTimeout(() => this.#drop(id), durationMs(this.cluster.context.settings().warmPodIdle)).unref();
    this.#warm.set(id, {
      pod,
      identity,
      timer,
      isClean: pod.reset().then(
        () => true,
        () => false,
      ),
    });
    const [oldest] = this.#warm.keys();
    if (oldest && this.#warm.size > MOST_WARM) this.#drop(oldest);
    this.onChange();
  }

  #drop(id: string): void {
    const warm = this.#warm.get(id);
    if (!warm) return;
    this.#warm.delete(id);
    clearTimeout(warm.timer);
    const removal: Promise<void> = warm.pod
      .remove()
      .catch(logFailure('removing a pod'))
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }
}

/** They go to each command and not to the pod, so that runs with a terminal and without one share a warm pod. */
function withoutTerminalVariables(spec: PlaceSpec): { spec: PlaceSpec; variables: Record<string, string> } {
  const [env, variables]: [Record<string, string>, Record<string, string>] = [{}, {}];
  for (const [name, value] of Object.entries(spec.env)) {
    // A sandbox runs no command, and a secret of that name wins.
    const isMoved = TERMINAL_VARIABLES[name] === value && !spec.isSandbox && !(name in spec.secrets.env);
    (isMoved ? variables : env)[name] = value;
  }
  return { spec: { ...spec, env }, variables };
}
