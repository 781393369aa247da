import path from 'node:path';
import type { V1Pod } from '@kubernetes/client-node';
import type { SyncRule } from '../../../analysis/resolved';
import type { Copies, Copy } from '../../../engine/runtime/copies';
import { ignore } from '../../../system/async';
import { LiveCopy } from '../../container/live-copy';
import type { Cluster } from '../client/cluster';
import { podTools } from '../pods/helper-tools';
import type { WorkloadPods } from './release-pods';

/** The containers that a release's `sync` names. They are the user's own, so syncing runs their own `sh` and `tar`. */
export class ReleaseCopies implements Copies {
  readonly mounts = [];
  /** By rule, and then by the container's id: one that has restarted has its image's files again. */
  readonly #byRule = new Map<string, Map<string, Copy>>();

  constructor(
    readonly cluster: Cluster,
    readonly workloads: WorkloadPods[],
    readonly ended: AbortSignal,
  ) {}

  current(rule?: SyncRule): Copy[] {
    if (!rule) return [];
    const [before, now] = [this.#byRule.get(rule.text), new Map<string, Copy>()];
    for (const workload of this.workloads.filter(
      ({ listed }) => (rule.workload ?? listed.ref.name) === listed.ref.name,
    ))
      for (const pod of workload.pods) {
        const status = pod.status?.containerStatuses?.find(({ name }) => name === rule.container);
        const id = status?.state?.running && status.containerID;
        if (id) now.set(id, before?.get(id) ?? this.#copyIn(pod, rule));
      }
    this.#byRule.set(rule.text, now);
    return [...now.values()];
  }

  onChange(listener: () => void, signal: AbortSignal): void {
    for (const workload of this.workloads) workload.listen(listener, signal).catch(ignore);
  }

  #copyIn({ metadata }: V1Pod, { container, to }: SyncRule): Copy {
    const podPath = this.cluster.at(metadata?.namespace).path('pods', metadata?.name);
    return new LiveCopy({
      tools: podTools(this.cluster, () => podPath, container, ''),
      // The second is for a rule that names a single file.
      roots: [to, path.posix.dirname(to)],
      mounted: [],
      owner: { uid: 0, gid: 0 },
      isRoot: false,
      stateFolder: this.cluster.context.stateFolder,
    });
  }
}
