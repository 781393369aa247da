import { randomUUID } from 'node:crypto';
import type { ContainerForm } from '../../../analysis/resolved';
import { extendAll } from '../../../analysis/variables/extension';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { quoteForShell } from '../../../system/quote';
import { objectName } from '../../container/labels';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import { rulesOf } from '../client/namespace-rules';
import { companionPod } from '../pods/companion';
import { LeasedJob } from '../pods/leased-job';
import { helperContainer, MAIN } from '../pods/pod-spec';
import { statusesOf } from '../pods/pod-status';
import { removeTaskUnit } from '../pods/removal';
import { awaitStartup } from '../pods/startup';
import type { ServiceParts } from './service-objects';

type Start = Progress & { makeRoom(): boolean };

/** The variables that add to the image's values, made complete. */
export async function askImageForVariables(
  cluster: Cluster,
  parts: ServiceParts,
  start: Start,
): Promise<Record<string, string>> {
  const { extensions } = parts.spec;
  const names = Object.keys(extensions);
  if (!names.length) return {};
  const values = await askImage(
    cluster,
    parts,
    names.map((name) => `"$${name}"`),
    start,
  );
  if (!values) {
    const why = `the image's ${names.join(' and ')} cannot be read. On Kubernetes that takes an image with sh`;
    throw new TaskEnd('failed', `${why}, and values of 4 KiB at most. Write out the whole value instead`);
  }
  return extendAll(extensions, Object.fromEntries(names.map((name, index) => [name, values[index]])));
}

/** The service's form with its `user` in numbers, which is all that a cluster takes. */
export async function askImageForUser(cluster: Cluster, parts: ServiceParts, start: Start): Promise<ContainerForm> {
  const { form } = parts;
  const [user, group] = form.options?.user?.split(':') ?? [];
  if (!user || /^\d+(:\d+)?$/.test(form.options?.user ?? '')) return form;
  const field = (file: string, name: string, variable: string) =>
    /^\d+$/.test(name)
      ? name
      : `"$(while IFS=: read -r name _ id group _; do [ "$name" != ${quoteForShell(name)} ] || echo "$${variable}"; done </etc/${file})"`;
  const words = [field('passwd', user, 'id'), group ? field('group', group, 'id') : field('passwd', user, 'group')];
  const ids = (await askImage(cluster, parts, words, start))?.join(':') ?? '';
  if (!/^\d+:\d+$/.test(ids))
    throw new TaskEnd('failed', 'its "user" cannot be found in its image. Write it in numbers, as in "999:999"');
  return { ...form, options: { ...form.options, user: ids } };
}

/**
 * What the image's shell makes of some words; undefined if it cannot tell. A cluster tells nothing about an image, not
 * even the entrypoint that a shell could be put in front of, so a short-lived pod is asked.
 */
async function askImage(
  cluster: Cluster,
  { spec: { service }, form, placement, pull }: ServiceParts,
  words: string[],
  start: Start,
): Promise<string[] | undefined> {
  const script = `printf '%s\\0' ${words.join(' ')} end >/dev/termination-log`;
  const container = { ...helperContainer(form.image, script, []), imagePullPolicy: pull ? 'Always' : 'IfNotPresent' };
  const rules = await rulesOf(cluster, start.signal);

  const unit = objectName(service.name, randomUUID());
  const metadata = cluster.metadata(unit, { kind: 'task', name: service.name, lifetime: 'run' });
  const job = new LeasedJob(cluster, metadata);
  const pods = () => cluster.pods.all.filter((pod) => pod.metadata?.labels?.[UNIT_LABEL] === unit);
  try {
    await job.create(companionPod(container, metadata, placement, rules), 1);
    const { message = '' } = await withSignals([start.signal], async (signal) => {
      await cluster.pods.listen(() => {}, signal);
      const result = () =>
        pods()
          .flatMap(statusesOf)
          .find(({ name, state }) => name === MAIN && state?.terminated)?.state?.terminated;
      return awaitStartup(cluster, { ...start, signal, owner: { resource: 'jobs', name: unit }, pods, result });
    });
    const values = message.split('\0');
    return values[words.length] === 'end' ? values.slice(0, words.length) : undefined;
  } finally {
    job.stopRenewing();
    if (job.wasSent)
      await cluster.pendingRemovals.attempt(() => removeTaskUnit(cluster, unit)).catch(logFailure('removing a pod'));
  }
}
