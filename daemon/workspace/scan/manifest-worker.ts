// A thread that keeps some trails and follows them again on request.
import { parentPort } from 'node:worker_threads';
import { isUnchanged, type Trail } from './stat-manifest';

/** Without `reply` the answer is not wanted: following a new trail once gets this code compiled before it matters. */
export interface TrailRequest {
  id: string;
  trail?: Trail;
  reply: boolean;
}

const trails = new Map<string, Trail>();

parentPort?.on('message', ({ id, trail, reply }: TrailRequest) => {
  if (trail) trails.set(id, trail);
  const known = trails.get(id);
  const answer = known !== undefined && isUnchanged(known);
  if (reply) parentPort?.postMessage(answer);
});
