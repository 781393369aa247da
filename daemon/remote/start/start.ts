// Hands a run over to the cluster.

import fs from 'node:fs';
import path from 'node:path';
import { messageOf, UserError } from '../../../schema/errors';
import type { RunRequest } from '../../../schema/protocol';
import type { RemoteInfo, RunRecord } from '../../../schema/reports';
import { durationMs, sizeBytes } from '../../../schema/units';
import { WORKER_DEFAULTS } from '../../../schema/worker';
import { isPassed } from '../../analysis/variables/inherited';
import type { Engine } from '../../engine/engine';
import { isShown, type Plan } from '../../engine/plan/plan';
import { titleOf } from '../../engine/plan/requests';
import type { Progress } from '../../engine/runtime/progress';
import { type RemoteRuntime, WORKER } from '../../engine/runtime/remote';
import type { Target } from '../../engine/runtime/target';
import { ignore } from '../../system/async';
import { removeTree } from '../../system/files';
import { Git } from '../../system/git';
import { newStagingPath } from '../../system/staging';
import { BOOTSTRAP, type Order, packParcel } from '../parcel';
import { removeOldRecords } from '../retention';
import { admit, clusterOf, worksOf } from './admission';
import { packSources } from './pack-sources';
import { gatherSources } from './sources';
import { variablesToSend } from './variables';

/** A parcel lies in the cluster's own database. Larger sources go straight to the worker, once that has started. */
const MOST_PARCEL_BYTES = 16 * 2 ** 20;

export interface Starter {
  engine: Engine;
  bundleFolder: string;
  runtimeOf(target: Target): RemoteRuntime;
  /** Aborts when this process ends. */
  lifetime: AbortSignal;
}

/** When it resolves, the run needs nothing more of this machine. */
export async function startRemote(
  starter: Starter,
  request: RunRequest,
  progress: Progress,
): Promise<{ id: string; runtime: RemoteRuntime }> {
  const { engine, bundleFolder, lifetime } = starter;
  const uses = engine.plan(request);
  const { plan } = uses;
  const settings = engine.options.settings();
  admit(plan, settings);
  const cluster = clusterOf(plan.target);
  const worker = { ...WORKER_DEFAULTS, passEnv: [], ...cluster.worker };
  const runtime = starter.runtimeOf(plan.target);

  const [user, { storeId, sources: index }, sources, revision] = await Promise.all([
    runtime.user(),
    runtime.prepare(),
    gatherSources(uses, engine.project(request.caller.file).files),
    revisionOf(plan, progress.signal),
  ]);
  const secrets = await Promise.all(worksOf(plan).map((work) => uses.secrets.handOver(work, progress.signal)));
  const staging = newStagingPath(engine.options.stateFolder);
  try {
    const { archive, privateFiles } = await packSources(uses, sources, index, staging, progress);
    const hasLateSources = archive !== undefined && fs.statSync(archive).size > MOST_PARCEL_BYTES;
    const run = firstRecordOf(`r${engine.runs.newId()}`, plan, {
      namespace: runtime.namespace,
      user,
      project: request.project ?? path.basename(plan.workspace),
      ...revision,
    });
    const [deadlineAt, retentionMs] = [run.startedAt + durationMs(worker.timeout), durationMs(worker.retention)];
    const stored = {
      run,
      deadlineAt,
      expiresAt: deadlineAt + retentionMs,
      hasWorker: false,
      endedLogs: [],
      outputs: {},
    };
    const env = variablesToSend(plan, worker.passEnv);
    const isCredential = (name: string) =>
      name !== 'CI' && isPassed(name, { isContainer: true, passEnv: worker.passEnv });
    const order: Order = {
      stored,
      request: {
        ...request,
        caller: { ...request.caller, file: sources.placeOf(request.caller.file), home: WORKER.scratch, env },
        hasInput: false,
        isInputPiped: false,
      },
      settings,
      cluster,
      retentionMs,
      store: { id: storeId, bytes: sizeBytes(worker.storeSize) },
      ...sources.sent,
      privateFiles,
      secrets: secrets.flat(),
      credentials: Object.entries(env).flatMap(([name, value = '']) =>
        isCredential(name) && value.length >= 16 ? value : [],
      ),
      hasLateSources,
      isAwaited: !!request.foreground,
    };
    const usesS3 = [...plan.model.caches.values()].some(({ fields }) => fields.backend?.type.value === 's3');
    const parcel = await packParcel(
      bundleFolder,
      usesS3 ? ['s3'] : [],
      order,
      archive && !hasLateSources ? fs.readFileSync(archive) : Buffer.alloc(0),
    );
    progress.activity('');
    const isLeaving = !engine.options.isDaemon && !request.foreground;
    const launch = () =>
      runtime.launch(
        { stored, script: BOOTSTRAP, parcel, lateSources: hasLateSources ? archive : undefined, isLeaving },
        progress,
        lifetime,
      );
    await launch().catch((error) =>
      isFullOfRecords(error) ? removeOldRecords(runtime).then(launch).catch(adviseOnRecords) : Promise.reject(error),
    );
    return { id: run.id, runtime };
  } finally {
    await removeTree(staging);
  }
}

/** Only a worker removes expired records otherwise, and none can start. */
function isFullOfRecords(error: unknown): boolean {
  return /exceeded quota.*configmaps/.test(messageOf(error));
}

function adviseOnRecords(error: unknown): never {
  if (!isFullOfRecords(error)) throw error;
  throw new UserError(
    `${messageOf(error)}. Records and logs are ConfigMaps: raise the quota, or delete old ones with the label swage.dev/kind=remote-run`,
  );
}

function firstRecordOf(id: string, plan: Plan, remote: RemoteInfo): RunRecord {
  return {
    id,
    phase: 'pending',
    title: titleOf(plan),
    targets: plan.targets.map(({ name }) => name),
    environment: plan.target.environment.name,
    startedAt: Date.now(),
    durationMs: 0,
    remote,
    warnings: [],
    services: [],
    tasks: plan.tasks.filter(isShown).map(({ name }) => ({ name, phase: 'pending', durationMs: 0 })),
  };
}

async function revisionOf(
  { workspace, request }: Plan,
  signal: AbortSignal,
): Promise<Pick<RemoteInfo, 'commit' | 'isDirty'>> {
  const git = new Git(request.caller.env, signal);
  const [commit, status] = await Promise.all([
    git.commitOf(workspace, 'HEAD'),
    git.run(workspace, '--no-optional-locks', 'status', '--porcelain').catch(ignore),
  ]);
  return commit ? { commit, isDirty: status !== '' } : {};
}
