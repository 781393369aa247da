// What has to be remembered of a chart's hooks, whose objects may be gone or not made yet.

import type { V1Secret } from '@kubernetes/client-node';
import { shortHash } from '../../../../system/hash';
import type { HookRecord, Inventory } from '../inventory';
import { type ObjectRef, OWNER_ANNOTATION, SECRET, typeOf } from '../objects';
import { jsonForYaml, jsonText } from '../reading/json-text';
import { type Manifest, parseManifests } from '../reading/manifests';
import { refuse } from '../render';
import { hookOf, isHookOf } from './hooks';
import type { SecretValues } from './secret-values';

export function hashOfHook({ object }: Manifest): string {
  return shortHash(jsonText(object));
}

/** A record that tells of a Secret or its values is kept in one, since more people may read the inventory. */
export class NewHookRecord {
  readonly #record: HookRecord;
  readonly secret: ObjectRef | undefined;

  constructor(
    readonly inventory: Inventory,
    upgrade: Manifest[],
    current: Manifest[],
    timeoutMs: number,
    secrets: SecretValues,
  ) {
    const removal = current.filter((each) => isHookOf(each, 'delete'));
    const text = removal.map(({ object }) => jsonForYaml(object)).join('\n---\n');
    this.#record = { upgrade: upgrade.map(hashOfHook), removal: text, timeoutMs };
    if ([...upgrade, ...removal].some(({ object }) => typeOf(object) === SECRET || secrets.areIn(object)))
      this.secret = secretOf(inventory);
  }

  /** Takes the upgrade hooks from a later rendering. */
  renew(upgrade: Manifest[]): void {
    this.#record.upgrade = upgrade.map(hashOfHook);
  }

  /** Returns what the inventory is to hold. */
  async store(): Promise<HookRecord | 'secret'> {
    if (!this.secret) return this.#record;
    const { cluster, owner } = this.inventory;
    const { apiVersion, kind, name } = this.secret;
    const metadata = { name, annotations: { [OWNER_ANNOTATION]: owner } };
    const data = { hooks: Buffer.from(JSON.stringify(this.#record)).toString('base64') };
    await this.inventory.confirmLock();
    await cluster.api.apply<V1Secret>(cluster.path('secrets'), { apiVersion, kind, metadata, data });
    return 'secret';
  }
}

export async function hookRecordOf(inventory: Inventory, signal?: AbortSignal): Promise<HookRecord | undefined> {
  const { cluster, contents } = inventory;
  if (contents.chart?.hooks !== 'secret') return contents.chart?.hooks;
  const secret = await cluster.api.get<V1Secret>(cluster.path('secrets', secretOf(inventory).name), { signal });
  return secret?.data?.hooks ? JSON.parse(Buffer.from(secret.data.hooks, 'base64').toString()) : undefined;
}

export function deleteHooksIn({ removal }: HookRecord): Manifest[] {
  const problems: string[] = [];
  const manifests = parseManifests('its delete hooks', removal, problems);
  refuse(problems);
  return manifests.map(({ object }) => ({ object, hook: hookOf(object), placeOf: () => 'as last deployed' }));
}

function secretOf({ cluster, name }: Inventory): ObjectRef {
  return { apiVersion: 'v1', kind: SECRET, namespace: cluster.namespace, name: `${name}.hooks` };
}
