import { durationMs } from '../../../../schema/units';
import { publishedPorts } from '../../../analysis/keys/ports';
import type { Place, PlaceSpec } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { logFailure } from '../../../system/cleanup';
import { ownLinesTo } from '../../container/terminal';
import { hasStatus } from '../client/api';
import type { Cluster } from '../client/cluster';
import { Forwarder } from '../client/forwarder';
import { attach } from '../pods/attach';
import { MAIN } from '../pods/pod-spec';
import { PodRefused } from '../pods/startup';
import { podFiles } from './pod-files';
import { ClosedClaim, TaskPod } from './task-pod';
import { type Turn, turnOf } from './turn';

/** Idle pods hold their requests, and a node takes about a hundred pods. */
const MOST_WARM = 32;
/** Spare shells hold connections to the API server, so only the pods that were used last have them. */
const MOST_WITH_SPARES = 4;

interface Warm {
  identity: string;
  isClean: Promise<boolean>;
  timer: NodeJS.Timeout;
}

/** Opens places in pods, and keeps a pod for its task's next run, or for another task with the same large inputs. */
export class TaskPlaces {
  /** The longest idle first. */
  readonly #warm = new Map<TaskPod, Warm>();
  readonly #busy = new Set<TaskPod>();
  readonly #removals = new Set<Promise<void>>();
  /** A Role may leave out the right to give a pod another task's name. */
  #mayRename = true;

  constructor(
    readonly cluster: Cluster,
    readonly onChange: () => void,
  ) {}

  isIdle(podName: string | undefined): boolean {
    return [...this.#warm.keys()].some((pod) => pod.name === podName);
  }

  async open(spec: PlaceSpec, { pull }: { pull: boolean }, progress: Progress): Promise<Place> {
    const turn = turnOf(spec, this.cluster.context);
    const identity = TaskPod.identityOf(this.cluster, turn.spec);
    const pod =
      (await this.#takeWarm(turn, pull || !turn.mayBeWarm ? undefined : identity, progress.signal)) ??
      (await this.#start(turn, { pull, opensClaims: false }, progress));
    this.#busy.add(pod);
    const place = this.#placeIn(pod, turn, identity);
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

  async dropWarm(isUnwanted: (pod: TaskPod) => boolean = () => true): Promise<void> {
    for (const pod of this.#warm.keys()) if (isUnwanted(pod)) this.#drop(pod);
    await Promise.all(this.#removals);
  }

  /** Root is asked for only once a claim has proved closed, so that other pods stay `restricted`. */
  async #start(turn: Turn, options: { pull: boolean; opensClaims: boolean }, progress: Progress): Promise<TaskPod> {
    const pod = new TaskPod(this.cluster, turn);
    try {
      await pod.start({ ...options, makeRoom: () => this.makeRoom() }, progress);
      return pod;
    } catch (error) {
      await pod.remove().catch(logFailure('removing a pod'));
      if (options.opensClaims || !(error instanceof ClosedClaim)) throw error;
      return this.#start(turn, { ...options, opensClaims: true }, progress).catch((second) => {
        throw second instanceof PodRefused ? error : second;
      });
    }
  }

  /** Without an identity none will do. The task's own pod goes if it is of no more use. */
  async #takeWarm(turn: Turn, identity: string | undefined, signal: AbortSignal): Promise<TaskPod | undefined> {
    const isOwn = (pod: TaskPod) => pod.spec.id === turn.spec.id;
    const fits = (pod: TaskPod) => this.#warm.get(pod)?.identity === identity && (pod.ownsHosts || !turn.hosts);
    const isOutdated = (pod: TaskPod) => isOwn(pod) && pod.served.size === 1 && !fits(pod);
    if ([...this.#warm.keys()].some(isOutdated)) await this.dropWarm(isOutdated);
    for (;;) {
      const equal = [...this.#warm].filter(([pod]) => fits(pod)).reverse();
      const [pod, warm] =
        equal.find(([pod]) => isOwn(pod)) ??
        equal.find(([pod]) => this.#mayRename && turn.mayShare && sparesTransfer(pod, turn.spec)) ??
        [];
      if (!pod || !warm) return undefined;
      this.#forget(pod);
      try {
        if ((await warm.isClean) && !pod.lost.aborted) {
          await pod.begin(turn, signal);
          return pod;
        }
      } catch (error) {
        if (hasStatus(error, 403)) this.#mayRename = false;
        logFailure('taking a warm pod')(error);
      }
      await pod.remove().catch(logFailure('removing a pod'));
      signal.throwIfAborted();
    }
  }

  #placeIn(pod: TaskPod, { spec, mayBeWarm }: Turn, identity: string): Place & { forwarder: Forwarder } {
    const { cluster } = this;
    const forwarder = new Forwarder(cluster, spec.isSandbox ? [] : publishedPorts(spec.task), async (port) => ({
      pod: pod.name,
      port,
    }));

    let ranOutOfMemory = false;
    let isReleased = false;
    return {
      forwarder,
      image: pod.image,
      files: podFiles(pod),
      async exec(command, io) {
        pod.limit?.logTo(ownLinesTo(io));
        const exit = await pod.run(command, io);
        ranOutOfMemory ||= exit.outOfMemory === true;
        return exit;
      },
      attach: (request) => attach(cluster, pod.name, MAIN, request),
      terminate: (signal) => pod.terminate(signal),
      kill: () => pod.kill(),
      leave: () => pod.leave(),
      release: async ({ reusable }) => {
        if (isReleased) return;
        isReleased = true;
        forwarder.close();
        if (reusable && !ranOutOfMemory && mayBeWarm && !pod.lost.aborted) this.#keep(pod, identity);
        else await pod.remove().finally(() => this.#busy.delete(pod));
      },
    };
  }

  #keep(pod: TaskPod, identity: string): void {
    this.#busy.delete(pod);
    const timer = setTimeout(() => this.#drop(pod), durationMs(this.cluster.context.settings().warmPodIdle)).unref();
    const isClean = pod.reset().then(
      () => {
        if ([...this.#warm.keys()].slice(-MOST_WITH_SPARES).includes(pod)) pod.spares.fill();
        return true;
      },
      (error) => {
        if (!pod.lost.aborted) logFailure('keeping a pod warm')(error);
        this.#drop(pod);
        return false;
      },
    );
    this.#warm.set(pod, { identity, timer, isClean });
    [...this.#warm.keys()].at(-MOST_WITH_SPARES - 1)?.spares.close();
    const [oldest] = this.#warm.keys();
    if (oldest && this.#warm.size > MOST_WARM) this.#drop(oldest);
    this.onChange();
  }

  #forget(pod: TaskPod): void {
    clearTimeout(this.#warm.get(pod)?.timer);
    this.#warm.delete(pod);
    this.onChange();
  }

  #drop(pod: TaskPod): void {
    if (!this.#warm.has(pod)) return;
    this.#forget(pod);
    const removal: Promise<void> = pod
      .remove()
      .catch(logFailure('removing a pod'))
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }
}

/** Whether another task's pod has a large output that this one sees, and would lose none to it. */
function sparesTransfer(pod: TaskPod, { paths, trees }: PlaceSpec): boolean {
  const held = pod.trees.paths;
  const isMadeThere = trees.some(({ path }) => pod.spec.task.outputs.some((output) => output.path === path));
  return (held.length > 0 || isMadeThere) && held.every((path) => paths.includes(path));
}
