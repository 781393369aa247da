// What a release has applied, kept in a ConfigMap beside it.

import { isDeepStrictEqual } from 'node:util';
import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Release } from '../../../engine/runtime/deployer';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL, objectName } from '../../container/labels';
import type { Cluster } from '../client/cluster';
import { selectorText } from '../client/selector';
import { deleteIf, ReleaseLock } from './lock';
import { type AnyObject, isWorkload, type ObjectRef } from './objects';

const FORMAT = 1;
export const RELEASE_KIND = 'release';

export interface Listed {
  ref: ObjectRef;
  /** Of the manifest as last applied, which tells a hand edit from an edit of the files. Not for a Secret. */
  hash?: string;
  /** The label selector of a workload's pods. A bare pod is selected by its name, and so has an empty one. */
  pods?: string;
  /** A hook has made it, so it may be gone, and stays when it leaves the chart. */
  hook?: true;
}

export function listedOf({ ref, hash, live }: Pick<Listed, 'ref' | 'hash'> & { live?: AnyObject }): Listed {
  return { ref, hash, pods: live && isWorkload(ref) ? selectorText(live.spec?.selector) : undefined };
}

export interface ChartState {
  /** What the chart was last rendered for. */
  last: 'install' | 'upgrade';
  /** That has passed, with all its hooks. */
  isDone: boolean;
  hooks?: HookRecord | 'secret';
}

export interface HookRecord {
  /** The hashes of the upgrade hooks. */
  upgrade: string[];
  /** The delete hooks, as YAML. */
  removal: string;
  timeoutMs: number;
}

export interface Contents {
  /** False once `down` has left only what it may not delete. */
  isUp: boolean;
  objects: Listed[];
  /** The service's `init` has not passed since the last change. */
  owesInit?: true;
  chart?: ChartState;
}

export class Inventory {
  contents: Contents = { isUp: false, objects: [] };
  #stored: V1ConfigMap | undefined;
  #lock: ReleaseLock | undefined;

  private constructor(
    readonly cluster: Cluster,
    readonly name: string,
    readonly service: string,
    readonly isNamed: boolean,
  ) {}

  static nameOf({ context }: Cluster, { name, form: { release } }: Release): string {
    return release ? `swage-release-${release}` : objectName(name, `${context.workspaceId} release`);
  }

  static async of(cluster: Cluster, release: Release, signal?: AbortSignal): Promise<Inventory> {
    const name = Inventory.nameOf(cluster, release);
    const stored = await cluster.api.get<V1ConfigMap>(cluster.path('configmaps', name), { signal });
    return new Inventory(cluster, name, release.name, release.form.release !== undefined).#holding(stored);
  }

  /** Those without a name of the user's, which belong to this checkout. */
  static async ofWorkspace(cluster: Cluster): Promise<Inventory[]> {
    const stored = await cluster.list<V1ConfigMap>('configmaps', { [LABEL.kind]: RELEASE_KIND });
    return stored.map((each) => {
      const { name = '', annotations } = each.metadata ?? {};
      return new Inventory(cluster, name, annotations?.[LABEL.name] ?? name, false).#holding(each);
    });
  }

  /** What its objects are annotated with. */
  get owner(): string {
    return `${this.cluster.namespace}/${this.name}`;
  }

  get labels(): Record<string, string> {
    return this.#stored?.metadata?.labels ?? {};
  }

  get exists(): boolean {
    return this.#stored !== undefined;
  }

  get lifetime(): 'run' | 'up' {
    return this.labels[LABEL.owner] ? 'run' : 'up';
  }

  /** Others may change a named release, so it is locked for the action, and read again first. */
  async locked<T>(action: () => Promise<T>, progress?: Progress): Promise<T> {
    if (!this.isNamed) return action();
    const { cluster, name } = this;
    const lock = await ReleaseLock.take(cluster, `${name}.lock`, progress);
    this.#lock = lock;
    try {
      this.#holding(await cluster.api.get(cluster.path('configmaps', name), { signal: progress?.signal }));
      return await action();
    } finally {
      await lock.release();
    }
  }

  /** Before each change to the release. */
  async confirmLock(): Promise<void> {
    await this.#lock?.confirm();
  }

  async save(contents: Contents, lifetime: 'run' | 'up'): Promise<void> {
    const { cluster, name } = this;
    // A named release is nobody's in particular, so its inventory says nothing of this checkout.
    const metadata = this.isNamed
      ? { name, labels: { [LABEL.kind]: RELEASE_KIND, 'app.kubernetes.io/managed-by': 'swage' } }
      : cluster.metadata(name, { kind: RELEASE_KIND, name: this.service, lifetime });
    const data = { inventory: JSON.stringify({ version: FORMAT, ...contents }) };
    if (isDeepStrictEqual([data, metadata.labels], [this.#stored?.data, this.labels])) return;
    await this.confirmLock();
    const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data };
    this.#holding(await cluster.inNamespace(() => cluster.api.apply(cluster.path('configmaps'), object)));
  }

  /** Its lock may have gone with the namespace, so this only makes sure that nobody else has written it. */
  async delete(): Promise<void> {
    if (!this.#stored) return;
    const { resourceVersion } = this.#stored.metadata ?? {};
    await deleteIf(this.cluster, this.cluster.path('configmaps', this.name), { resourceVersion });
  }

  #holding(stored: V1ConfigMap | undefined): this {
    this.#stored = stored;
    this.contents = stored ? decodeInventory(stored.data?.inventory ?? '', this.owner) : { isUp: false, objects: [] };
    return this;
  }
}

/** Going on without a list that cannot be read would lose track of its objects. */
function decodeInventory(text: string, owner: string): Contents {
  let stored: (Contents & { version: number }) | undefined;
  try {
    stored = JSON.parse(text);
  } catch {
    // Reported below.
  }
  if (stored?.version === FORMAT && Array.isArray(stored.objects))
    return { isUp: stored.isUp, objects: stored.objects, owesInit: stored.owesInit, chart: stored.chart };
  const cause =
    Number(stored?.version) > FORMAT
      ? 'was written by a later version of Swage'
      : 'is damaged. Delete it, and "swage up" writes it again';
  throw new TaskEnd('failed', `the inventory in the ConfigMap ${owner} ${cause}`);
}
