import type { Api } from '../client/api';
import { groupOf, type ObjectRef } from './objects';

export interface ServedKind {
  name: string;
  kind: string;
  namespaced: boolean;
}

type Kind = Pick<ObjectRef, 'apiVersion' | 'kind'>;

/** Where the server serves each kind. It is asked anew for each deployment, since definitions come and go. */
export class Discovery {
  readonly #lists = new Map<string, Promise<ServedKind[]>>();

  constructor(
    readonly api: Api,
    readonly signal?: AbortSignal,
  ) {}

  async resourceOf({ apiVersion, kind }: Kind): Promise<ServedKind | undefined> {
    if (!/^([\w-][\w.-]*\/)?\w+$/.test(apiVersion)) return undefined;
    const list =
      this.#lists.get(apiVersion) ??
      this.api
        .get<{ resources?: ServedKind[] }>(rootOf(apiVersion), { signal: this.signal })
        .then((found) => found?.resources ?? []);
    this.#lists.set(apiVersion, list);
    return (await list).find((resource) => resource.kind === kind && !resource.name.includes('/'));
  }

  async collectionOf(ref: ObjectRef): Promise<string | undefined> {
    const resource = await this.resourceOf(ref);
    const within = ref.namespace ? `/namespaces/${encodeURIComponent(ref.namespace)}` : '';
    return resource && `${rootOf(ref.apiVersion)}${within}/${resource.name}`;
  }

  /** In any version: an inventory may name one that is no longer served. */
  async pathOf(ref: ObjectRef): Promise<string | undefined> {
    let collection = await this.collectionOf(ref);
    if (!collection) {
      const group = await this.api.get<{ versions?: { groupVersion: string }[] }>(`/apis/${groupOf(ref.apiVersion)}`);
      for (const { groupVersion } of group?.versions ?? [])
        collection ??= await this.collectionOf({ ...ref, apiVersion: groupVersion });
    }
    return collection && `${collection}/${encodeURIComponent(ref.name)}`;
  }

  forget(): void {
    this.#lists.clear();
  }
}

export function rootOf(apiVersion: string): string {
  return `${groupOf(apiVersion) ? '/apis' : '/api'}/${apiVersion}`;
}
