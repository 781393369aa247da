// A worker's home is its own, but for the cache, which is on the store.

import fs from 'node:fs';
import path from 'node:path';
import { type RemoteRuntime, WORKER } from '../../engine/runtime/remote';
import { tryOrUndefined } from '../../system/async';
import type { Order } from '../parcel';

export const WORKER_HOME = path.join(WORKER.scratch, 'home');
export const WORKER_KUBECONFIG = path.join(WORKER.scratch, 'kubeconfig');
/** The rest of the store is for sources, and for results that are being written. */
const CACHE_SHARE = 0.7;

export function makeHome({ settings, store, cluster: { context } }: Order): void {
  fs.mkdirSync(WORKER_HOME, { recursive: true });
  const cacheSize = `${Math.ceil((store.bytes * CACHE_SHARE) / 1024)}Ki`;
  fs.writeFileSync(path.join(WORKER_HOME, 'settings.yaml'), JSON.stringify({ ...settings, cacheSize }));

  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port } = process.env;
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  const kubeconfig = {
    clusters: [{ name: context, cluster: { server, 'certificate-authority': path.join(WORKER.account, 'ca.crt') } }],
    users: [{ name: context, user: { tokenFile: path.join(WORKER.account, 'token') } }],
    contexts: [{ name: context, context: { cluster: context, user: context } }],
  };
  fs.writeFileSync(WORKER_KUBECONFIG, JSON.stringify(kubeconfig));
}

export async function linkStore(runtime: RemoteRuntime, signal: AbortSignal): Promise<void> {
  const makeFolder = (name: string) =>
    fs.mkdirSync(path.join(WORKER.store, name), { recursive: true, mode: 0o700 }) ?? name;
  if (!tryOrUndefined(() => makeFolder('cache'))) await runtime.openStore(signal);
  for (const name of ['cache', 'images']) {
    makeFolder(name);
    fs.symlinkSync(path.join(WORKER.store, name), path.join(WORKER_HOME, name));
  }
}
