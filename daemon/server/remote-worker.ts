// A remote run's worker is a server without a socket.

import path from 'node:path';
import { addressOf } from '../client/address';
import { WORKER } from '../engine/runtime/remote';
import { unpackParcel } from '../remote/parcel';
import { makeHome, WORKER_HOME, WORKER_KUBECONFIG } from '../remote/worker/home';
import { Worker } from '../remote/worker/worker';
import { orTimeout } from '../system/async';
import { Server } from './server';

/** Less than the pod's grace period. */
const LEAVE_MS = 3000;

export async function runWorker(parcel: Buffer): Promise<never> {
  const { order, sources } = unpackParcel(parcel);
  const { caller } = order.request;
  const { id, remote } = order.stored.run;
  makeHome(order);
  const address = addressOf(path.dirname(caller.file), {
    SWAGE_HOME: WORKER_HOME,
    SWAGE_RUNTIME_DIR: path.join(WORKER.scratch, 'run'),
  });
  const { SWAGE_JOB: job = '', SWAGE_JOB_UID: uid = '' } = process.env;
  // As in a daemon, a pod may serve one task after another.
  const { engine, runtimes } = new Server(address, __dirname, undefined, {
    workspaceId: id,
    isDaemon: true,
    worker: { job, uid },
  });
  const cluster = { ...order.cluster, namespace: remote?.namespace, kubeconfig: WORKER_KUBECONFIG };
  const runtime = runtimes.remote({ caller, environment: { kind: 'kubernetes', cluster, routes: [] } });
  const worker = new Worker(engine, runtime, order);

  process.on('uncaughtException', (error) => console.error(engine.runs.masks.hide(String(error?.stack ?? error))));
  process.on('SIGTERM', () => void orTimeout(LEAVE_MS, worker.leave()).then(() => process.exit(1)));
  process.exit(await worker.work(sources).catch((error) => console.error(engine.runs.masks.hide(String(error))) ?? 1));
}
