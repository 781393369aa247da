// How tasks and services differ in a lasting sandbox: they share nothing with this machine, or with other sandboxes.

import fs from 'node:fs';
import { UserError } from '../../../schema/errors';
import { literalPattern } from '../../analysis/patterns/sources';
import type { Service, Task, Work } from '../../analysis/resolved';
import type { Need, Plan } from '../plan/plan';
import { unexportedPaths } from '../plan/task-paths';
import { addressVariables } from '../plan/variables';
import type { ContainerRuntime, Runtimes } from '../runtime/runtime';
import type { SandboxSite } from '../runtime/sandboxes';
import type { ServiceDriver } from '../runtime/services';
import type { Spec } from '../runtime/spec';

const ELSEWHERE = { host: 'runs on the host', forward: 'is a port forward', release: 'is a release' };

/** A host task can read any file, and often declares few, so it gets all that git does not ignore. */
export function inImage(task: Task, image: string, plan: Plan): Task {
  if (task.image) return { ...task, image };
  const all = {
    ...literalPattern(task.directory, plan.workspace, task.definition.key.at),
    skips: plan.model.ignoreRules,
  };
  const addresses = plan.needsOf(task).flatMap((need) => addressesOf(need));
  const env = { ...Object.fromEntries(addresses), ...task.env };
  return { ...task, image, env, sources: { includes: [...task.sources.includes, all], excludes: [] } };
}

/** In a container, a service is reached by its name and its own ports. */
function addressesOf({ hostName, service }: Need): [string, string][] {
  const ports = service.ports.map(({ container }) => ({ host: container, container }));
  return addressVariables(hostName, hostName, ports);
}

/** Those that it needs, and those that their init tasks do. */
export function servicesFor(task: Task, plan: Plan): Service[] {
  const services = plan.servicesOf(task);
  for (const { name, form, definition } of services) {
    if (form.type !== 'container')
      throw new UserError(
        `${task.name} needs ${name}, which ${ELSEWHERE[form.type]}, so a sandbox cannot have one of its own`,
      );
    if (definition.init && !plan.work(definition.init.target).image)
      throw new UserError(
        `the init task of ${name} runs on the host, which cannot reach a sandbox's services. Give ${definition.init.target.name} an image`,
      );
  }
  return services;
}

/** Under these, all that a run starts in a container is the sandbox's, and stays when the run lets go of it. */
export function runtimesIn(
  site: SandboxSite,
  runtime: ContainerRuntime,
  { runtimes, workspace }: { runtimes: Runtimes; workspace: string },
): Runtimes {
  const own: Pick<ContainerRuntime, 'places' | 'services'> = {
    places: {
      open: ({ task, ...spec }, progress) => {
        // Its own `export: false` outputs are plain folders there, so that the task can run.
        const unexported = spec.unexportedPaths.filter((each) => !unexportedPaths(task).includes(each));
        const paths = [...spec.paths, workspace];
        return site.places.open({ ...spec, paths, unexportedPaths: unexported, task: madePrivate(task) }, progress);
      },
    },
    services: {
      removeUp: async () => [],
      find: async (spec, progress) => {
        const changed = { service: madePrivate(spec.service), environment: unrouted(spec), hasDependents: true };
        return leased(await site.services.find({ ...spec, ...changed }, progress));
      },
    },
  };
  const scoped = new Proxy(runtime, { get: (target, key) => Reflect.get(key in own ? own : target, key) });
  return { host: runtimes.host, close: () => runtimes.close(), containers: async () => scoped };
}

/** It publishes no port. Its mounts will be copies, and one that is missing is not made in the workspace. */
function madePrivate<W extends Work>(work: W): W {
  const mounts = work.mounts.filter(({ hostPath, text, shown = text }) => {
    const stats = fs.statSync(hostPath, { throwIfNoEntry: false });
    if ((stats && !stats.isFile() && !stats.isDirectory()) || hostPath.endsWith('.sock'))
      throw new UserError(`${work.name} mounts ${shown}, of which a sandbox can have no copy`);
    return stats;
  });
  return { ...work, mounts, ports: work.ports.map((port) => ({ ...port, host: undefined })) };
}

function unrouted({ environment }: Spec): Spec['environment'] {
  return environment.kind === 'kubernetes' ? { ...environment, routes: [] } : environment;
}

/** To the engine it is up. To its runtime it is a run's, which on a cluster has a deadline. */
function leased(driver: ServiceDriver): ServiceDriver {
  return {
    found: driver.found,
    create: () => driver.create('run'),
    untilReady: async (watcher) => ({ ...(await driver.untilReady(watcher)), forwarder: undefined }),
    markInitialised: () => driver.markInitialised(),
    detach: () => driver.detach(),
    remove: () => driver.remove(),
  };
}
