// What applying a manifest would do, found by asking the server for a dry run.
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../../../schema/errors';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import type { Progress } from '../../../engine/runtime/progress';
import { sleep } from '../../../system/async';
import { shortHash } from '../../../system/hash';
import { LABEL } from '../../container/labels';
import { ApiError, hasStatus } from '../client/api';
import { hooksAt, isDeletedOn, runsToEnd } from './charts/hooks';
import { Lookups } from './charts/lookups';
import { declaredParts, fieldManagerOf, ownsOtherFields } from './declared-fields';
import type { Discovery } from './discovery';
import type { Inventory } from './inventory';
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
import { holdsBigint, jsonForYaml, jsonText } from './reading/json-text';
import type { Manifest } from './reading/manifests';
import { refuse } from './render';
import { rolloutOf } from './rollout';
import { asApplied, droppedFields, type FieldPath, rivalFields, withoutFields } from './stale-fields';

const REQUESTS_AT_ONCE = 10;
const POLL_MS = 250;
/** How long a new definition may take to be served, and a changed one to take effect. */
const SERVED_TIMEOUT_MS = 30_000;
const CHANGED_DEFINITION_MS = 3000;
const IMMUTABLE = /immutable|(updates to|may not change|cannot change) /;

export interface Step extends Manifest {
  /** As it was given, without the namespace filled in. */
  source: Manifest;
  ref: ObjectRef;
  hash: string | undefined;
  /** `claim` changes no value, only which fields are ours. `replace` is for a hook, and for a Job, which cannot be changed or retried. */
  action: 'create' | 'update' | 'replace' | 'claim' | 'none' | 'refuse';
  live?: AnyObject;
  /** As the server would store it. */
  after?: AnyObject;
  /** Its definition is applied with it, so the server cannot judge it yet. */
  awaitsDefinition?: boolean;
  /** A hook runs before it, and may delete what cannot be changed. */
  awaitsHook?: boolean;
  /** Fields that have to go, and are not ours alone. */
  stale?: FieldPath[];
}

export function isChange({ action }: Step): boolean {
  return action !== 'none' && action !== 'claim';
}

export class Planner {
  readonly lookups: Lookups;

  constructor(
    readonly spec: Pick<ReleaseSpec, 'objectionTo' | 'takeOver'>,
    readonly inventory: Inventory,
    readonly discovery: Discovery,
  ) {
    this.lookups = new Lookups(discovery.api, discovery.signal);
  }

  /** Throws all problems at once, each with its place. */
  async plan(manifests: Manifest[]): Promise<Step[]> {
    const problems: string[] = [];
    const definitions = manifests.map(({ object }) => object).filter((object) => typeOf(object) === DEFINITION);
    const all: Step[] = [];
    // A hook may share its name with another, or with the object that follows it.
    const plain = new Map<string, Step>();
    for (const manifest of manifests) {
      const step = await this.#stepFor(manifest, definitions);
      const twin = typeof step === 'string' || step.hook ? undefined : plain.get(idOf(step.ref));
      const objection = this.spec.objectionTo(podSpecOf(manifest.object));
      if (typeof step === 'string') problems.push(`${manifest.placeOf()}: ${step}`);
      else if (twin) problems.push(this.problemOf(step, `it is also at ${twin.placeOf()}`));
      else if (objection) problems.push(this.problemOf(step, objection));
      else {
        all.push(step);
        if (!step.hook) plain.set(idOf(step.ref), step);
      }
    }

    const awaitsHook = hooksAt('pre-upgrade', all).some(({ object }) => runsToEnd(object));
    for (const step of all) step.awaitsHook = awaitsHook;
    const [first, rest] = [all.filter(({ ref }) => stageOf(ref) === 0), all.filter(({ ref }) => stageOf(ref) > 0)];
    problems.push(...(await this.#checkAll(first)));
    const changing = first.filter(isChange).map(({ object }) => object);
    for (const step of rest) step.awaitsDefinition = changing.some((definition) => defines(definition, step.object));
    refuse([...problems, ...(await this.#checkAll(rest))]);
    return all;
  }

  /** When what the steps awaited has happened. Throws their problems. */
  async checkAgain(steps: Step[], { activity, signal }: Progress): Promise<void> {
    const startedAt = Date.now();
    const custom = steps.filter(({ awaitsDefinition }) => awaitsDefinition);
    for (const step of custom) {
      while (!(await this.discovery.resourceOf(step.ref))) {
        activity(`waiting for the cluster to serve ${step.ref.kind}`);
        if (Date.now() - startedAt > SERVED_TIMEOUT_MS) refuse([this.problemOf(step, 'its kind is still not served')]);
        await sleep(POLL_MS, signal);
        this.discovery.forget();
      }
    }
    for (const step of steps) [step.awaitsDefinition, step.awaitsHook] = [false, false];
    let problems = await this.#checkAll(steps);
    for (const until = Date.now() + CHANGED_DEFINITION_MS; custom.length && problems.length && Date.now() < until; ) {
      await sleep(POLL_MS, signal);
      problems = await this.#checkAll(steps);
    }
    refuse(problems);
    this.refuseForeign(steps);
  }

  refuseForeign(steps: Step[]): void {
    const problems = steps
      .filter(({ action }) => action === 'refuse')
      .map((step) => {
        const owner = step.live?.metadata?.annotations?.[OWNER_ANNOTATION];
        const cause = owner ? `it belongs to another release, ${owner}` : 'it exists and is not part of this release';
        const remedy = step.hook?.events.every((event) => event.endsWith('-delete'))
          ? ''
          : '. "swage up --take-over" takes it';
        return this.problemOf(step, cause + remedy);
      });
    refuse(problems);
  }

  /** Whether a manifest is of this object. */
  isOf(ref: ObjectRef, { object }: Manifest): boolean {
    const namespace = ref.namespace && (object.metadata?.namespace || this.inventory.cluster.namespace);
    return idOf(ref) === idOf({ ...object, namespace, name: object.metadata?.name ?? '' });
  }

  /** Fills in each step's action. Returns the problems. */
  async #checkAll(steps: Step[]): Promise<string[]> {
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
    return `${placeOf(text)}: ${describeRef(ref, this.inventory.cluster.namespace)}: ${this.lookups.secrets.hide(text)}`;
  }

  /** Or why there can be none. */
  async #stepFor(source: Manifest, definitions: AnyObject[]): Promise<Step | string> {
    const { object: written } = source;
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
      ...source,
      source,
      object,
      ref: { apiVersion, kind, namespace, name: metadata?.name ?? '' },
      hash,
      action: 'create',
    };
  }

  async #check(step: Step): Promise<void> {
    const { api, signal } = this.discovery;
    const path = await this.discovery.pathOf(step.ref);
    const live = path === undefined ? undefined : await api.get<AnyObject>(path, { signal });
    [step.live, step.after, step.stale] = [live, undefined, live && droppedFields(live, step.object)];
    step.action = live ? 'update' : this.#hasCleanedItselfUp(step) ? 'none' : 'create';
    if (live && !this.#isOurs(live) && !this.spec.takeOver) step.action = 'refuse';
    const collection = await this.discovery.collectionOf(step.ref);
    if (step.action === 'refuse' || step.action === 'none' || step.awaitsDefinition || !collection) return;
    if (live && step.hook && isDeletedOn('before-hook-creation', step)) {
      step.action = 'replace';
      return this.#checkAsNew(step);
    }
    try {
      const after = await api.apply(collection, step.object, {
        body: jsonForYaml(asApplied(step.object, live)),
        query: { dryRun: 'All', fieldManager: fieldManagerOf(step.object) },
        signal,
      });
      step.after = step.stale?.length ? withoutFields(after, step.stale) : after;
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
    else if (step.live && hasStatus(error, 422)) {
      if (IMMUTABLE.test(said) && step.awaitsHook) return;
      step.stale = [...(step.stale ?? []), ...rivalFields(step.live, step.object)];
      if (IMMUTABLE.test(said) || !step.stale.length) throw error;
      // No dry run can leave out the stale fields, so the manifest is judged by itself.
      await this.#checkAsNew(step);
    } else if (!/ not found/.test(said) || hasStatus(error, 400, 422)) throw error;
    else if (/^namespaces /.test(said)) await this.#checkAsNew(step, 'default');
  }

  /** The server validates an object before it sees that the name is taken. */
  async #checkAsNew({ object, ref }: Step, namespace = ref.namespace): Promise<void> {
    const { api, signal } = this.discovery;
    const body = jsonText({ ...object, metadata: { ...object.metadata, namespace } });
    const collection = (await this.discovery.collectionOf({ ...ref, namespace })) ?? '';
    await api
      .call(collection, { method: 'POST', body, query: { dryRun: 'All', fieldValidation: 'Strict' }, signal })
      .catch(
        (refusal) => hasStatus(refusal, 400, 422) && !/already allocated/.test(refusal.said) && Promise.reject(refusal),
      );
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
    return (
      !step.hook &&
      this.#isAsListed(step) &&
      typeOf(step.ref) === JOB &&
      step.object.spec?.ttlSecondsAfterFinished !== undefined
    );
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

export function defines({ spec }: AnyObject, { apiVersion, kind }: AnyObject): boolean {
  return (
    spec?.group === groupOf(apiVersion) &&
    spec.names?.kind === kind &&
    Array.isArray(spec.versions) &&
    spec.versions.some((version: { name?: string } | null) => apiVersion.endsWith(`/${version?.name}`))
  );
}
