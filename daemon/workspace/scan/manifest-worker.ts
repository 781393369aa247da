// A thread that keeps some manifests and checks them against the disk on request.
import { parentPort } from 'node:worker_threads';
import { isUnchanged, type StatManifest } from './stat-manifest';

/** Without `reply` the check is a warm-up, which gets this code compiled before the next scan. */
export interface ManifestRequest {
  id: string;
  manifest?: StatManifest;
  reply: boolean;
}

const manifests = new Map<string, StatManifest>();

parentPort?.on('message', ({ id, manifest, reply }: ManifestRequest) => {
  if (manifest) manifests.set(id, manifest);
  const known = manifests.get(id);
  const answer = known !== undefined && isUnchanged(known);
  if (reply) parentPort?.postMessage(answer);
});
