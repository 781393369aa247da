import type { Service, Task, Work } from '../../analysis/resolved';
import type { SourcePattern } from '../../analysis/sources';
import { digestsOf, type Ingredients, imageOf, keyOf } from '../../cache/key';
import type { BuiltImage } from '../../cache/task-states';
import { ignore } from '../../system/async';
import { sha256 } from '../../system/hash';
import { Snapshot } from '../../workspace/scan/snapshot';
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import type { SecretFetcher } from '../secrets/fetcher';
import { imageTaskFor } from './images';

/** What a task's inputs are at one moment. */
export interface Fingerprint {
  key: string;
  ingredients: Ingredients;
  sources: Snapshot;
  /** Why no earlier result will do, whatever the key. */
  alwaysRunsBecause?: string;
}

/** What a finished task hands to its dependents. */
export interface TaskResult {
  key: string;
  sources: Snapshot;
  outputs: Snapshot;
  /** Stands for its `export: false` outputs. */
  keptExecution?: string;
  image?: BuiltImage;
  alwaysRuns: boolean;
}

const NOTHING = new Snapshot('', []);

/** Looks at the files of one plan, and makes keys from what it sees. */
export class Fingerprinter {
  readonly facts = new Map<Task, TaskResult>();
  readonly #ahead = new Map<Task, Promise<Snapshot | undefined>>();
  readonly #serviceSources = new Map<Service, Snapshot>();

  constructor(
    readonly parts: Parts,
    readonly plan: Plan,
    /** Told of every look at sources that a result rests on. */
    readonly onLook?: (work: Work, sources: Snapshot) => void,
    /** Absent where nothing may be fetched, as in `explain`. */
    readonly secrets?: SecretFetcher,
  ) {}

  async sources({ kind, name, directory, sources }: Work): Promise<Snapshot> {
    return sources.includes.length ? this.parts.scanner.sources(`${kind} ${name}`, directory, sources) : NOTHING;
  }

  /** Starts the looks that no task of the plan can affect, so that they proceed side by side and not layer by layer. */
  lookAhead(tasks: Task[]): void {
    const isUntouched = ({ base }: SourcePattern) =>
      !this.plan.isAboveOutput(base) && !this.plan.writersOf(base).length;
    for (const task of tasks) {
      if (!this.parts.scanner.isCheap(`task ${task.name}`) || !task.sources.includes.every(isUntouched)) continue;
      this.#ahead.set(task, this.sources(task).catch(ignore));
    }
  }

  /** From `lookAhead`. It will not do after a command has run, since that may write more than it declares. */
  sourcesSeenAhead(task: Task): Promise<Snapshot | undefined> | undefined {
    return this.#ahead.get(task);
  }

  async outputs(task: Task): Promise<Snapshot> {
    const paths = exportedPaths(task);
    return paths.length ? this.parts.scanner.trees(`outputs ${task.name}`, task.directory, paths) : NOTHING;
  }

  /** A task makes the folders above its outputs, so one that appears among the sources is no edit. */
  isFolderForOutput(path: string, sources: Snapshot): boolean {
    return sources.get(path)?.kind === 'folder' && this.plan.isAboveOutput(path);
  }

  /** With `afresh`, the deps' outputs are looked at again too: time has passed since they were made. */
  async look(
    task: Task,
    { afresh = false, sources }: { afresh?: boolean; sources?: Snapshot } = {},
  ): Promise<Fingerprint> {
    const seen = sources ?? (await this.sources(task));
    this.onLook?.(task, seen);
    const ingredients = await this.#ingredients(task, seen, afresh);
    return { key: keyOf(ingredients), ingredients, sources: seen, alwaysRunsBecause: this.#volatility(task, seen) };
  }

  /** Once its deps are done. It starts nothing, so a cached dependent never launches the service. */
  async lookAtService(service: Service, sources?: Snapshot): Promise<void> {
    const seen = sources ?? (await this.sources(service));
    this.onLook?.(service, seen);
    this.#serviceSources.set(service, seen);
  }

  /** Equal for as long as a running instance may be kept. The runtime compares images itself. */
  async identityOf(service: Service): Promise<string> {
    const { definition, sources, deps, secrets } = await this.#ingredients(
      service,
      this.#serviceSources.get(service) ?? NOTHING,
      false,
    );
    // A continuous service follows its own files.
    const built = imageTaskFor(this, service, imageOf(service) ?? '')?.image;
    const files = service.continuous ? (built ? [built.id] : []) : [sources, deps];
    return sha256(JSON.stringify([definition, files, secrets, service.form, service.placement, service.mounts]));
  }

  imageDigest(name: string): string | undefined {
    return this.parts.images.get(this.#imageRecord(name));
  }

  noteImage(name: string, digest: string): void {
    if (this.imageDigest(name) !== digest) this.parts.images.set(this.#imageRecord(name), digest);
  }

  /** Services that a task or service needs, however indirectly, each after its own needs. */
  servicesOf(work: Work): Service[] {
    const reached = new Set<Work>([work]);
    for (const current of reached) {
      for (const next of this.plan.prerequisitesOf(current)) if (next.kind === 'service') reached.add(next);
    }
    return [...reached].slice(1).reverse() as Service[];
  }

  #runsOn(work: Work): string {
    const image = imageOf(work);
    if (!image) return `${process.platform} ${process.arch}`;
    const maker = imageTaskFor(this, work, image);
    return (maker ? maker.image?.id : this.imageDigest(image)) ?? 'not seen yet';
  }

  /** Kept apart by engine, since one name may be another image, or another architecture, on a cluster. */
  #imageRecord(name: string): string {
    const { environment } = this.plan.target;
    return JSON.stringify([
      name,
      environment.kind,
      environment.kind === 'docker' ? environment.host : environment.cluster.context,
    ]);
  }

  async #ingredients(
    work: Work,
    sources: Snapshot,
    afresh: boolean,
    serviceKeys = new Map<Service, string>(),
  ): Promise<Ingredients> {
    const ingredients: Ingredients = {
      definition: digestsOf(work, this.parts.workspace),
      runsOn: this.#runsOn(work),
      sources: sources.digest,
      deps: {},
      needs: {},
    };
    const secrets = await this.secrets?.digestsOf(work);
    if (secrets) ingredients.secrets = secrets;
    for (const dep of this.plan.depsOf(work)) {
      const facts = this.facts.get(dep);
      // What another task wrote over since is what this one will read. Its own outputs are another matter.
      const isOverwritten = () => this.plan.sharersOf(dep).length > 0;
      const isRewrittenByWork = work.kind === 'task' && this.plan.sharersOf(dep).includes(work);
      const outputs = (afresh || isOverwritten()) && !isRewrittenByWork ? await this.outputs(dep) : facts?.outputs;
      ingredients.deps[dep.name] = {
        key: facts?.key ?? '',
        outputs: `${outputs?.digest}${facts?.keptExecution ?? facts?.image?.id ?? ''}`,
      };
    }
    for (const { hostName, service } of this.plan.needsOf(work)) {
      ingredients.needs[hostName] = await this.#serviceKey(service, serviceKeys);
    }
    return ingredients;
  }

  async #serviceKey(service: Service, known: Map<Service, string>): Promise<string> {
    let key = known.get(service);
    if (key === undefined) {
      // An init task may need the service that it belongs to.
      known.set(service, '');
      const ingredients = await this.#ingredients(service, this.#serviceSources.get(service) ?? NOTHING, false, known);
      const init = service.definition.init && this.plan.work(service.definition.init.target);
      if (init)
        ingredients.needs[' init'] = keyOf(await this.#ingredients(init, await this.sources(init), false, known));
      key = keyOf(ingredients);
      known.set(service, key);
    }
    return key;
  }

  #volatility(task: Task, sources: Snapshot): string | undefined {
    if (!task.isGroup) {
      const { cache } = this.plan.request;
      if (task.cache.method === 'none') return 'it has "cache: none"';
      if (cache === 'none' && !task.cache.method) return '--cache none was given';
      if (task.continuous) return 'it is continuous';
      if (!task.sources.includes.length) return 'it has no src';
      if (!sources.hasFiles) return 'its src matches no file';
    }
    const deps = [task, ...this.servicesOf(task)].flatMap((work) => this.plan.depsOf(work));
    const volatile = deps.find((dep) => this.facts.get(dep)?.alwaysRuns);
    return volatile && `its dep ${volatile.name} always runs`;
  }
}

export function exportedPaths(task: Task): string[] {
  return task.outputs.filter((output) => output.export !== false).map(({ path }) => path);
}

export function unexportedPaths(task: Task): string[] {
  return task.outputs.filter((output) => output.export === false).map(({ path }) => path);
}

/** Whether its result is on an engine, wholly or in part, and so can be neither stored nor restored. */
export function staysOnEngine(task: Task): boolean {
  return task.build !== undefined || unexportedPaths(task).length > 0;
}
