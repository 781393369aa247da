import { randomUUID } from 'node:crypto';
import { extendAll } from '../../../analysis/extension';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { objectName } from '../../container/labels';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import { LeasedJob } from '../pods/leased-job';
import { basePodSpec, finished, helperContainer, MAIN, unprivilegedUser } from '../pods/pod-spec';
import { statusesOf } from '../pods/pod-status';
import { removeTaskUnit } from '../pods/removal';
import { awaitStartup } from '../pods/startup';
import type { ServiceParts } from './service-objects';

/**
 * The variables that add to the image's values, made complete. A cluster tells nothing about an image, not even the
 * entrypoint that a shell could be put in front of, so a short-lived pod is asked.
 */
export async function askImageForVariables(
  cluster: Cluster,
  { spec: { service, extensions }, form, placement, pull }: ServiceParts,
  start: Progress & { makeRoom(): boolean },
): Promise<Record<string, string>> {
  const names = Object.keys(extensions);
  if (!names.length) return {};
  const script = `printf '%s\\0' ${names.map((name) => `"$${name}"`).join(' ')} end >/dev/termination-log`;
  const helper = helperContainer(form.image, script, []);
  const container = { ...helper, name: MAIN, imagePullPolicy: pull ? 'Always' : 'IfNotPresent' };
  const base = basePodSpec({ needs: [] }, { ...placement, claims: [] }, { volumes: [], mounts: [] });
  // Of the overlay, only what decides where the pod may run and pull.
  const { nodeSelector, tolerations, imagePullSecrets, serviceAccountName } = placement.podSpec ?? {};
  const overlay = JSON.parse(JSON.stringify({ nodeSelector, tolerations, imagePullSecrets, serviceAccountName }));
  const spec = finished({ ...base, restartPolicy: 'Never', containers: [container] }, overlay, unprivilegedUser());

  const unit = objectName(service.name, randomUUID());
  const metadata = cluster.metadata(unit, { kind: 'task', name: service.name, lifetime: 'run' });
  const job = new LeasedJob(cluster, metadata);
  const pods = () => cluster.pods.all.filter((pod) => pod.metadata?.labels?.[UNIT_LABEL] === unit);
  try {
    await job.create({ metadata: { labels: { ...placement.podLabels, ...metadata.labels } }, spec }, 1);
    const { message = '' } = await withSignals([start.signal], async (signal) => {
      await cluster.pods.listen(() => {}, signal);
      const result = () =>
        pods()
          .flatMap(statusesOf)
          .find(({ state }) => state?.terminated)?.state?.terminated;
      return awaitStartup(cluster, { ...start, signal, owner: { resource: 'jobs', name: unit }, pods, result });
    });
    const values = message.split('\0');
    if (values[names.length] !== 'end') {
      const why = `the image's ${names.join(' and ')} cannot be read. On Kubernetes that takes an image with sh`;
      throw new TaskEnd('failed', `${why}, and values of 4 KiB at most. Write out the whole value instead`);
    }
    return extendAll(extensions, Object.fromEntries(names.map((name, index) => [name, values[index]])));
  } finally {
    job.stopRenewing();
    if (job.wasSent)
      await cluster.pendingRemovals.attempt(() => removeTaskUnit(cluster, unit)).catch(logFailure('removing a pod'));
  }
}
