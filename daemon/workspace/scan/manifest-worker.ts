// A thread that keeps some manifests and follows them again on request.
import { parentPort } from 'node:worker_threads';
import { isUnchanged, type StatManifest } from './stat-manifest';

/** Without `reply` the answer is not wanted: following a new manifest once gets this code compiled before it matters. */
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
