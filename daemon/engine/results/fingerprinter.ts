import type { Service, Task, Work } from '../../analysis/resolved';
import { shownImageOf } from '../../analysis/shown';
import type { Ingredients } from '../../cache/key';
import { digestsOf, imageOf, keyOf } from '../../cache/key';
import { sha256 } from '../../system/hash';
import type { Snapshot } from '../../workspace/scan/snapshot';
import { isInteractive } from '../plan/connection';
import type { Plan } from '../plan/plan';
import type { Progress } from '../runtime/progress';
import type { SecretFetcher } from '../secrets/fetcher';
import type { PlanImages } from './images';
import type { PlanFiles } from './plan-files';
import { NO_FILES } from './plan-files';
import type { Provenance } from './provenance';
import type { Fingerprint, TaskResults } from './task-result';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  images: PlanImages;
  results: TaskResults;
  provenance: Provenance;
  secrets: SecretFetcher;
  /** Told of every scan of sources that a result rests on. */
  onScan?(work: Work, sources: Snapshot): void;
}

interface Options {
  /** A scan that is recent enough to be used again. */
  sources?: Snapshot;
  /** Scan the deps' outputs again, since time has passed since they were made. */
  afresh?: boolean;
  /** With `afresh`: a scan of a moment ago will do. */
  isRecent?: boolean;
  /** Without it, as in `explain`, the secrets that count in the key are not fetched. */
  progress?: Pick<Progress, 'signal'>;
}

export interface ServiceIdentity {
  whole: string;
  /** Leaves out the files that can be changed in a running container. */
  shape: string;
}

/** Makes the cache keys of one plan's tasks, and the identities of its services. */
export class Fingerprinter {
  readonly #serviceSources = new Map<Service, Snapshot>();

  constructor(readonly uses: Uses) {}

  async of(task: Task, options: Options = {}): Promise<Fingerprint> {
    const sources = options.sources ?? (await this.uses.files.sources(task));
    const depOutputs = new Map<Task, Snapshot>();
    const ingredients = await this.#ingredients(task, sources, { ...options, depOutputs });
    return this.withSources(task, { ingredients, depOutputs }, sources);
  }

  withSources(
    task: Task,
    { ingredients: others, depOutputs }: Pick<Fingerprint, 'ingredients' | 'depOutputs'>,
    sources: Snapshot,
  ): Fingerprint {
    this.uses.onScan?.(task, sources);
    const ingredients = { ...others, sources: sources.digest };
    return {
      key: keyOf(ingredients),
      ingredients,
      shownImage: shownImageOf(task.definition),
      sources,
      depOutputs,
      alwaysRunsBecause: this.#alwaysRunsBecause(task, sources),
    };
  }

  /** Once its deps are done. It starts nothing, so a cached dependent never launches the service. */
  async scanService(service: Service, sources?: Snapshot): Promise<void> {
    const scanned = sources ?? (await this.uses.files.sources(service));
    this.uses.onScan?.(service, scanned);
    this.#serviceSources.set(service, scanned);
  }

  /** Equal for as long as a running instance may be kept. The runtime adds what only it knows, such as the image's id. */
  async identityOf(service: Service, progress: Pick<Progress, 'signal'>): Promise<ServiceIdentity> {
    const scanned = this.#serviceSources.get(service) ?? NO_FILES;
    const { definition, sources, deps, secrets } = await this.#ingredients(service, scanned, { progress });
    // A continuous service follows its own files.
    const built = this.uses.images.imageTaskFor(service, imageOf(service) ?? '')?.image;
    const form = service.form.type === 'release' ? { ...service.form, sync: undefined } : service.form;
    const rules = service.form.type === 'release' ? service.form.sync.map(({ text }) => text) : [];
    const hash = (files: unknown[]) =>
      sha256(JSON.stringify([definition, files, secrets, form, service.placement, service.mounts, ...rules]));
    const withoutFiles = hash(built ? [built.id] : []);
    const whole = service.continuous ? withoutFiles : hash([sources, deps]);
    return { whole, shape: form.type === 'container' ? withoutFiles : whole };
  }

  #runsOn(work: Work): string {
    const { images } = this.uses;
    const image = imageOf(work);
    if (!image) return `${process.platform} ${process.arch}`;
    const built = images.imageTaskFor(work, image);
    return (built ? built.image?.id : images.digestOf(image)) ?? 'not seen yet';
  }

  async #ingredients(
    work: Work,
    sources: Snapshot,
    { afresh, isRecent, progress, depOutputs }: Options & Partial<Pick<Fingerprint, 'depOutputs'>>,
    serviceKeys = new Map<Service, string>(),
  ): Promise<Ingredients> {
    const { plan, files, results, provenance } = this.uses;
    const ingredients: Ingredients = {
      definition: digestsOf(work, plan.workspace),
      runsOn: this.#runsOn(work),
      sources: sources.digest,
      // Without a prototype, so that a task may be called `__proto__`.
      deps: Object.create(null),
      needs: Object.create(null),
    };
    const secrets = progress && (await this.uses.secrets.digestsOf(work, progress));
    if (secrets) ingredients.secrets = secrets;
    // Another task of the plan may have written to a dep's outputs since, and that is what this one will read.
    const isShared = (dep: Task) => plan.paths.sharersOf(dep).length > 0;
    const rescan = async (dep: Task) => {
      const outputs = await (isRecent ? files.recentOutputs(dep) : files.outputs(dep));
      depOutputs?.set(dep, outputs);
      return outputs;
    };
    const outputsOf = async (dep: Task) => (!afresh && !isShared(dep) && results.get(dep)?.outputs) || rescan(dep);
    const direct = plan.keyedDepsOf(work);
    for (const dep of direct) {
      const result = results.get(dep);
      // What is installed differs from one hand-made install to the next, and the lock file speaks for it.
      if (dep.definition.imported?.install) {
        ingredients.deps[dep.name] = { key: result?.key ?? '', outputs: '' };
        continue;
      }
      const outputs = (afresh && !result?.isDeferred) || isShared(dep) ? await rescan(dep) : result?.outputs;
      const digest = outputs && provenance.seenBy(work, dep, outputs).digest;
      ingredients.deps[dep.name] = {
        key: result?.key ?? '',
        outputs: `${digest}${result?.unexportedExecution ?? result?.image?.id ?? ''}`,
      };
    }
    // By the project and not the plan, so that a key does not depend on what else was asked for.
    const contested = direct.length ? plan.projectPaths.contested : undefined;
    const indirect = contested?.size ? plan.keyedInheritedBy(work).filter((dep) => !direct.includes(dep)) : [];
    for (const dep of indirect.filter(({ definition }) => contested?.has(definition))) {
      const { digest } = provenance.seenBy(work, dep, await outputsOf(dep));
      ingredients.sharedOutputs = [...(ingredients.sharedOutputs ?? []), `${results.get(dep)?.key} ${digest}`].sort();
    }
    for (const { hostName, service } of plan.needsOf(work))
      ingredients.needs[hostName] = await this.#serviceKey(service, { progress }, serviceKeys);
    return ingredients;
  }

  async #serviceKey(service: Service, options: Options, known: Map<Service, string>): Promise<string> {
    const { plan, files } = this.uses;
    let key = known.get(service);
    if (key === undefined) {
      // An init task may need the service that it belongs to.
      known.set(service, '');
      const ingredients = await this.#ingredients(
        service,
        this.#serviceSources.get(service) ?? NO_FILES,
        options,
        known,
      );
      const init = service.definition.init && plan.work(service.definition.init.target);
      if (init)
        ingredients.needs[' init'] = keyOf(await this.#ingredients(init, await files.sources(init), options, known));
      key = keyOf(ingredients);
      known.set(service, key);
    }
    return key;
  }

  #alwaysRunsBecause(task: Task, sources: Snapshot): string | undefined {
    const { plan, results } = this.uses;
    if (!task.isGroup) {
      if (plan.isDebugged(task)) return 'it is being debugged';
      if (task.definition.imported?.uncachedBecause) return task.definition.imported.uncachedBecause;
      if (task.cache.method === 'none') return 'it has "cache: none"';
      if (plan.request.cache === 'none' && !task.cache.method) return '--cache none was given';
      if (task.continuous) return 'it is continuous';
      if (isInteractive(task, plan)) return 'it is interactive';
      if (!task.sources.includes.length) return 'it has no src';
      if (!sources.hasFiles) return 'its src matches no file';
    }
    const deps = [task, ...plan.servicesOf(task)].flatMap((work) => plan.keyedDepsOf(work));
    const uncached = deps.find((dep) => results.get(dep)?.alwaysRuns && !dep.definition.imported?.isRepeatable);
    return uncached && `its dep ${uncached.name} always runs`;
  }
}
