// What applying a manifest would do, found by asking the server for a dry run.
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../../../schema/errors';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import { shortHash } from '../../../system/hash';
import { LABEL } from '../../container/labels';
import { ApiError, hasStatus } from '../client/api';
import { declaredParts, fieldManagerOf, ownsOtherFields } from './declared-fields';
import type { Discovery } from './discovery';
import type { Inventory } from './inventory';
import { holdsBigint, jsonForYaml, jsonText } from './json-text';
import type { Manifest } from './manifests';
import {
  type AnyObject,
  DEFINITION,
  describeRef,
  groupOf,
  idOf,
  JOB,
  NAMESPACE,
  type ObjectRef,
  OWNER_ANNOTATION,
  podSpecOf,
  SECRET,
  stageOf,
  typeOf,
} from './objects';
import { refuse } from './render';
import { rolloutOf } from './rollout';

const REQUESTS_AT_ONCE = 10;

export interface Step extends Manifest {
  ref: ObjectRef;
  hash: string | undefined;
  /** `claim` changes no value, only which fields are ours. `replace` is for a Job, which cannot be changed or retried. */
  action: 'create' | 'update' | 'replace' | 'claim' | 'none' | 'refuse';
  live?: AnyObject;
  /** As the server would store it. */
  after?: AnyObject;
  /** Its definition is applied with it, so the server cannot judge it yet. */
  awaitsDefinition?: boolean;
}

export function isChange({ action }: Step): boolean {
  return action !== 'none' && action !== 'claim';
}

export class Planner {
  constructor(
    readonly spec: ReleaseSpec,
    readonly inventory: Inventory,
    readonly discovery: Discovery,
  ) {}

  /** Throws all problems at once, each with its place. */
  async plan(manifests: Manifest[]): Promise<Step[]> {
    const problems: string[] = [];
    const definitions = manifests.map(({ object }) => object).filter((object) => typeOf(object) === DEFINITION);
    const steps = new Map<string, Step>();
    for (const manifest of manifests) {
      const step = await this.#stepFor(manifest, definitions);
      const twin = typeof step === 'string' ? undefined : steps.get(idOf(step.ref));
      const objection = this.spec.objectionTo(podSpecOf(manifest.object));
      if (typeof step === 'string') problems.push(`${manifest.placeOf()}: ${step}`);
      else if (twin) problems.push(this.problemOf(step, `it is also at ${twin.placeOf()}`));
      else if (objection) problems.push(this.problemOf(step, objection));
      else steps.set(idOf(step.ref), step);
    }

    const all = [...steps.values()];
    const [first, rest] = [all.filter(({ ref }) => stageOf(ref) === 0), all.filter(({ ref }) => stageOf(ref) > 0)];
    problems.push(...(await this.check(first)));
    const changing = first.filter(isChange).map(({ object }) => object);
    for (const step of rest) step.awaitsDefinition = changing.some((definition) => defines(definition, step.object));
    refuse([...problems, ...(await this.check(rest))]);
    return all;
  }

  /** Fills in each step's action. Returns the problems. */
  async check(steps: Step[]): Promise<string[]> {
    const problems: string[] = [];
    for (let start = 0; start < steps.length; start += REQUESTS_AT_ONCE) {
      const batch = steps.slice(start, start + REQUESTS_AT_ONCE).map((step) =>
        this.#check(step).then(
          () => [],
          (error) => (error instanceof ApiError ? [this.problemOf(step, error)] : Promise.reject(error)),
        ),
      );
      problems.push(...(await Promise.all(batch)).flat());
    }
    return problems;
  }

  problemOf({ placeOf, ref }: Step, cause: unknown): string {
    let text = (cause instanceof ApiError && cause.status !== 401 ? cause.said : messageOf(cause))
      .replace(/^failed to create typed patch object \(.*?\): /, '')
      .replace(/^failed to convert new object .*, Kind=\w+: (error decoding from json: )?/, '')
      .replace(/&value\.valueUnstructured\{Value:(.*?)\}/g, '$1')
      .replace(/^.*? is invalid: /, '');
    if (hasStatus(cause, 409) && text.includes(OWNER_ANNOTATION)) text = 'another release has made it meanwhile';
    // The server quotes the value that it does not like.
    if (typeOf(ref) === SECRET) text = text.replace(/, got .*|(?<=Invalid value): ".*/s, '');
    return `${placeOf(text)}: ${describeRef(ref, this.inventory.cluster.namespace)}: ${text}`;
  }

  /** Or why there can be none. */
  async #stepFor({ object: written, placeOf }: Manifest, definitions: AnyObject[]): Promise<Step | string> {
    const { apiVersion, kind, metadata } = written;
    const definition = definitions.find((each) => defines(each, written));
    const isNamespaced = definition
      ? definition.spec.scope === 'Namespaced'
      : (await this.discovery.resourceOf(written))?.namespaced;
    if (isNamespaced === undefined) return `the cluster serves no kind ${kind} in ${apiVersion}`;
    const namespace = isNamespaced ? metadata?.namespace || this.inventory.cluster.namespace : undefined;
    const object = { ...written, metadata: { ...metadata, namespace } };
    // Anyone who may read the inventory could check a guess at a Secret against its hash.
    const hash = typeOf(object) === SECRET ? undefined : shortHash(jsonText(object));
    return {
      object,
      placeOf,
      ref: { apiVersion, kind, namespace, name: metadata?.name ?? '' },
      hash,
      action: 'create',
    };
  }

  async #check(step: Step): Promise<void> {
    const { api, signal } = this.discovery;
    const path = await this.discovery.pathOf(step.ref);
    const live = path === undefined ? undefined : await api.get<AnyObject>(path, { signal });
    step.live = live;
    step.action = live ? 'update' : this.#hasCleanedItselfUp(step) ? 'none' : 'create';
    if (live && !this.#isOurs(live) && !this.spec.takeOver) step.action = 'refuse';
    const collection = await this.discovery.collectionOf(step.ref);
    if (step.action === 'refuse' || step.action === 'none' || step.awaitsDefinition || !collection) return;
    try {
      step.after = await api.apply(collection, step.object, {
        body: jsonForYaml(step.object),
        query: { dryRun: 'All', fieldManager: fieldManagerOf(step.object) },
        signal,
      });
    } catch (error) {
      return this.#judge(step, error);
    }
    if (live && typeOf(live) === JOB && rolloutOf(live).state === 'failed') step.action = 'replace';
    else if (live && isDeepStrictEqual(...declaredParts(live, step.after)) && !this.#mayDifferUnseen(step))
      step.action = ownsOtherFields(live, step.after) ? 'claim' : 'none';
  }

  /** A dry run also fails for want of something that an earlier stage will make. Only other failures count. */
  async #judge(step: Step, error: unknown): Promise<void> {
    const said = error instanceof ApiError ? error.said : '';
    if (typeOf(step.ref) === JOB && said.includes('field is immutable')) step.action = 'replace';
    else if (!/ not found/.test(said) || hasStatus(error, 400, 422)) throw error;
    else if (/^namespaces /.test(said)) {
      const standIn = { ...step.object, metadata: { ...step.object.metadata, namespace: 'default' } };
      const collection = await this.discovery.collectionOf({ ...step.ref, namespace: 'default' });
      await this.discovery.api
        .call(collection ?? '', { method: 'POST', body: jsonText(standIn), query: { dryRun: 'All', fieldValidation: 'Strict' } })
        .catch((refusal) => hasStatus(refusal, 400, 422) && Promise.reject(refusal));
    }
  }

  #isOurs(live: AnyObject): boolean {
    const { annotations, labels } = live.metadata ?? {};
    const owner = annotations?.[OWNER_ANNOTATION];
    // This checkout may have made a missing namespace by itself, for a task or for the inventory.
    const isHome =
      typeOf(live) === NAMESPACE && labels?.[LABEL.workspace] === this.inventory.cluster.context.workspaceId;
    return owner === undefined ? isHome : owner === this.inventory.owner;
  }

  #hasCleanedItselfUp(step: Step): boolean {
    return this.#isAsListed(step) && typeOf(step.ref) === JOB && step.object.spec?.ttlSecondsAfterFinished !== undefined;
  }

  /** The server's answers are read with their large integers rounded. */
  #mayDifferUnseen(step: Step): boolean {
    return holdsBigint(step.object) && !this.#isAsListed(step);
  }

  #isAsListed({ ref, hash }: Step): boolean {
    const { isUp, objects } = this.inventory.contents;
    return isUp && objects.some((listed) => idOf(listed.ref) === idOf(ref) && listed.hash === hash);
  }
}

function defines({ spec }: AnyObject, { apiVersion, kind }: AnyObject): boolean {
  return (
    spec?.group === groupOf(apiVersion) &&
    spec.names?.kind === kind &&
    Array.isArray(spec.versions) &&
    spec.versions.some((version: { name?: string } | null) => apiVersion.endsWith(`/${version?.name}`))
  );
}
