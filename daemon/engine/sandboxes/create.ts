import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { UserError } from '../../../schema/errors';
import type { Request } from '../../../schema/protocol';
import type { Settings } from '../../../schema/settings';
import { durationMs } from '../../../schema/units';
import { inOrder } from '../../analysis/graph';
import type { Model } from '../../analysis/model';
import { containerPathOf, isWithin, portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { findByName } from '../../analysis/select';
import { shownImageOf } from '../../analysis/shown';
import { refuseErrors } from '../../analysis/text/positions';
import { CleanupStack, logFailure } from '../../system/cleanup';
import { shortHash } from '../../system/hash';
import { SELF } from '../../system/owner';
import { ignoreRulesOf } from '../../workspace/scan/git-ignore';
import { Plan } from '../plan/plan';
import { enforcePolicy } from '../plan/policy';
import { defaultRequest } from '../plan/requests';
import { exportedPaths, unexportedPaths } from '../plan/task-paths';
import type { PlanFiles } from '../results/plan-files';
import type { RoundOptions } from '../run/watch';
import type { Progress } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';
import type { SandboxSite } from '../runtime/sandboxes';
import { TARGET_VARIABLES } from '../runtime/target';
import { type Holds, releaseAll } from '../services/service-leases';
import { ServicePool } from '../services/service-pool';
import { FORMAT, GAVE_UP, SandboxFolder, type SandboxRecord } from './folder';
import { openSandboxPlace, type Preparation, untilPrepared } from './place';
import { inImage, runtimesIn, servicesFor } from './private-work';
import { leaseMs } from './sandbox';
import { takeSnapshot } from './snapshot';

/** However short its idle time is, it must last until it is ready. */
const NOTING_MS = 600_000;

/** What a run for a sandbox has in place of the engine's own. */
export interface Apart {
  runtimes: Runtimes;
  pool: ServicePool;
}

export interface CreateUses {
  workspace: string;
  stateFolder: string;
  runtimes: Runtimes;
  settings(): Settings;
  onChange(): void;
  startRun(plan: Plan, options?: Partial<RoundOptions>, apart?: Apart): Preparation & { files: PlanFiles };
}

/** On failure or abort, nothing is left. Returns notes for the user. */
export async function createSandbox(
  uses: CreateUses,
  model: Model,
  request: Request<'sandbox.create'>,
  progress: Progress,
): Promise<string[]> {
  const { name, caller } = request;
  const folder = SandboxFolder.of(uses.stateFolder, name);
  refuseErrors(model, model.problems);
  const definition = findByName(model, 'task', request.task);
  const asked = { ...defaultRequest(caller), names: [`sandbox ${name}`], up: true };
  const plan = new Plan(
    model,
    asked,
    definition.needs.map(({ target }) => target),
  );
  const declared = plan.work(definition);
  refuseErrors(
    model,
    inOrder([definition]).flatMap((each) => plan.work(each).problems),
  );
  const image = request.image ?? declared.image;
  if (!image || declared.build)
    throw new UserError(
      declared.build
        ? `"${declared.name}" builds an image, so it has no container to make a sandbox of`
        : `"${declared.name}" runs on the host, so it has no image. Name one with --image, such as --image node:22`,
    );
  const task = inImage(declared, image, plan);
  const services = servicesFor(task, plan);
  enforcePolicy(task, plan, uses.settings());
  const idleMs = durationMs(request.idle ?? uses.settings().sandboxIdle);
  if (idleMs < 1000) throw new UserError("a sandbox's idle time must be a second or more");

  const runtime = await uses.runtimes.containers(plan.target);
  await runtime.check();
  const record: SandboxRecord = {
    version: FORMAT,
    id: `sandbox-${shortHash(randomUUID())}`,
    name,
    task: task.name,
    image: request.image ?? shownImageOf(definition) ?? image,
    environment: plan.target.environment,
    env: Object.fromEntries(Object.entries(caller.env).filter(([variable]) => TARGET_VARIABLES.test(variable))),
    runtime: runtime.id,
    directory: task.directory,
    shell: task.shell ?? '/bin/sh',
    services: services
      .filter(({ form }) => !(form.type === 'container' && form.options?.completes))
      .map((each) => each.name),
    secrets: {
      env: task.secrets.flatMap(({ env }) => env ?? []),
      files: task.secrets.flatMap((use) =>
        use.path ? path.posix.resolve(containerPathOf(task.directory), use.path) : [],
      ),
    },
    passedOver: [],
    idleMs,
    createdAt: Date.now(),
    creator: SELF,
  };
  const site = await runtime.sandbox(record.id);
  folder.claim(record);
  uses.onChange();
  try {
    const apart = { runtimes: runtimesIn(site, runtime, uses), pool: new ServicePool() };
    const files = await start(uses, { plan, task, apart }, progress);
    await site.keep(leaseMs(record) + NOTING_MS);
    progress.activity('noting its files');
    const passedOver = await noteBase(uses, { plan, task: declared, files, site, folder }, progress.signal);
    await site.renew(leaseMs(record));
    progress.signal.throwIfAborted();
    folder.noteUse();
    folder.save({ ...record, passedOver, creator: undefined });
    return declared.image || !services.length ? [] : [addressNote(task, plan)];
  } catch (error) {
    // If the engine does not answer, the record stays so that this is done later.
    await site.remove().then(
      () => folder.remove(),
      (failure) => logFailure(`removing the sandbox ${name}`)(failure) ?? folder.save({ ...record, creator: GAVE_UP }),
    );
    throw error;
  } finally {
    site.close();
    uses.onChange();
  }
}

/** The deps run as ever, and give their outputs to the workspace. All else starts in a second run, which is apart. */
async function start(
  { startRun }: CreateUses,
  { plan, task, apart }: { plan: Plan; task: Task; apart: Apart },
  progress: Progress,
): Promise<PlanFiles> {
  const deps = inOrder([task.definition]).filter((each) => each.kind === 'task' && each !== task.definition);
  const carried: RoundOptions['carried'] = new Map();
  const first = deps.length ? startRun(new Plan(plan.model, { ...plan.request, up: false }, deps)) : undefined;
  if (first) {
    progress.activity('bringing its deps up to date');
    await untilPrepared(first, progress.signal);
    for (const [{ kind, definition }, outcome] of first.scheduler.outcomes)
      if (kind === 'task') carried.set(plan.work(definition), outcome);
  }
  const holds: Holds = new Map();
  if (plan.targets.length) progress.activity('starting its services');
  const second = startRun(plan, { holds, carried }, apart);
  // An image that a dep has built is known by its result.
  for (const [work, outcome] of carried) {
    const { result } = await outcome;
    if (work.kind === 'task' && result) second.images.uses.results.set(work, result);
  }
  const held = new CleanupStack('a sandbox');
  try {
    (await openSandboxPlace(second, task, held, progress)).place.leave?.();
    return second.files;
  } catch (error) {
    await held.run();
    throw error;
  } finally {
    await releaseAll(holds);
    await apart.pool.close();
  }
}

/** Saves the files as the sandbox has got them. Returns the paths in which nothing counts as a change. */
async function noteBase(
  uses: CreateUses,
  {
    plan,
    task,
    files,
    site,
    folder,
  }: { plan: Plan; task: Task; files: PlanFiles; site: SandboxSite; folder: SandboxFolder },
  signal: AbortSignal,
): Promise<string[]> {
  const { workspace } = uses;
  const rules = ignoreRulesOf(workspace);
  const passedOver = [
    path.join(workspace, '.git'),
    ...task.secrets.flatMap((use) => (use.path ? path.resolve(task.directory, use.path) : [])),
  ];
  const sources = new Set<string>();
  for (const owner of plan.visibleTo(task)) {
    const own = (await files.wholeSources(owner)).items.map((item) => item.path);
    for (const source of own) sources.add(portablePath(workspace, source));
    if (owner.kind !== 'task') continue;
    const isOnlyMade = (output: string) => rules.ignores(output) && !own.some((source) => isWithin(output, source));
    passedOver.push(...unexportedPaths(owner), ...exportedPaths(owner).filter(isOnlyMade));
  }
  const saved = { latest: new Map(), ledger: new Map() };
  const base = await takeSnapshot({ ...uses, folder, files: site.files, passedOver }, saved, sources, signal);
  folder.saveFiles({ base, latest: base, ledger: saved.ledger });
  return passedOver;
}

function addressNote(task: Task, plan: Plan): string {
  const names = plan.needsOf(task).map(({ hostName }) => hostName);
  return `its services are not on localhost there. Reach them by name: ${names.join(', ')}`;
}
