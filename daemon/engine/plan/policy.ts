import fs from 'node:fs';
import path from 'node:path';
import type { Settings } from '../../../schema/settings';
import { isWithin } from '../../analysis/paths';
import type { Task, Work } from '../../analysis/resolved';
import { imageOf } from '../../cache/key';
import { realPathOf } from '../../workspace/scan/links';
import { placementOf } from '../runtime/placement';
import { TaskEnd } from '../runtime/task-end';
import type { Need, Plan } from './plan';

type Permission = 'allowPrivileged' | 'allowDockerSocket' | 'allowCapAdd' | 'allowHostPaths';
type RequiredPermission = [setting: Permission, what: string];

const ENGINE_SOCKET = /(^|[\\/])((docker(\.raw)?|podman|containerd|crio|cri-dockerd)\.sock|docker_engine)$/;
const USUAL_SOCKETS = [
  '/var/run/docker.sock',
  '/run/docker.sock',
  '/run/podman/podman.sock',
  '/run/containerd/containerd.sock',
  '/var/run/containerd/containerd.sock',
];

/** Refuses work for another platform, or that asks for more than the user's settings allow. No build file can lift those. */
export function enforcePolicy(work: Work, plan: Plan, settings: Settings): void {
  const objection = work.kind === 'task' && platformObjection(work);
  if (objection) throw new TaskEnd('scheduling-failed', objection);
  refuseUnreachable(work, plan.needsOf(work), plan);
  const required = imageOf(work) ? permissionsForContainer(work, plan) : permissionsForBuild(work, plan);
  const refusal = refusalOf([...required], settings);
  if (refusal) throw new TaskEnd('scheduling-failed', refusal);
}

export function refuseUnreachable(work: Work, needs: Need[], { target }: Plan): void {
  const onHost = needs.find(({ service }) => service.form.type === 'host')?.service.name;
  if (onHost === undefined || target.environment.kind !== 'kubernetes' || !imageOf(work)) return;
  throw new TaskEnd(
    'scheduling-failed',
    `it needs ${onHost}, which runs on this machine, where a pod cannot reach it. Give ${onHost} an image, or run ${work.name} on Docker or on the host`,
  );
}

/** For the pods of manifests and charts, which would otherwise be a way round the policy. */
export function objectionToPod(podSpec: unknown, settings: Settings): string | undefined {
  return refusalOf([...permissionsIn(podSpec, 'its pod')], settings);
}

function refusalOf(required: RequiredPermission[], settings: Settings): string | undefined {
  const [setting, what] = required.find(([needed]) => !settings[needed]) ?? [];
  return setting && `${what} is not allowed. To allow it, set "${setting}: true" in settings.yaml in Swage's home`;
}

function outsideWorkspace(hostPath: string): RequiredPermission {
  return ['allowHostPaths', `the host path ${hostPath}, outside the workspace,`];
}

function* permissionsForContainer(work: Work, plan: Plan): Generator<RequiredPermission> {
  const { environment } = plan.target;
  yield* permissionsForWork(work, plan);
  if (environment.kind === 'kubernetes') yield* permissionsIn(placementOf(work, environment).podSpec, '"podSpec"');
}

function* permissionsForBuild(work: Work, plan: Plan): Generator<RequiredPermission> {
  const context = work.kind === 'task' && work.build?.context;
  if (context && !isWithin(realPathOf(plan.model.root.directory), context)) yield outsideWorkspace(context);
}

function* permissionsForWork(work: Work, plan: Plan): Generator<RequiredPermission> {
  if (work.privileged) yield ['allowPrivileged', '"privileged"'];
  yield* permissionsForCapabilities(work.capabilities, '"capAdd"');
  const workspace = realPathOf(plan.model.root.directory);
  const sockets = engineSockets(plan);
  // Sources and outputs are mounted for services and continuous tasks, so they count as much as mounts do.
  const files = plan
    .visibleTo(work)
    .flatMap((each) => [
      ...each.sources.includes.map(({ base, shown }) => ({ hostPath: base, shown })),
      ...(each.kind === 'task'
        ? each.outputs.map((output) => ({ hostPath: output.path, shown: output.pattern.shown }))
        : []),
    ]);
  for (const { hostPath, shown } of [...work.mounts, ...files]) {
    const [real, written] = [realPathOf(hostPath), shown ? `"${shown}"` : hostPath];
    if (ENGINE_SOCKET.test(real) || sockets.some((socket) => isWithin(real, socket)))
      yield ['allowDockerSocket', `mounting ${written}, which gives access to a container engine's socket,`];
    // Not the model's folders: a build file can add to those with a reference.
    if (!isWithin(workspace, real)) yield outsideWorkspace(written);
  }
}

/** Anywhere in an overlay, so that no container or volume of its own gets round the check. */
function* permissionsIn(value: unknown, where: string): Generator<RequiredPermission> {
  if (typeof value !== 'object' || value === null) return;
  for (const [key, inner] of Object.entries(value)) {
    if (['privileged', 'hostPID', 'hostIPC', 'hostNetwork', 'hostProcess'].includes(key) && inner)
      yield ['allowPrivileged', `"${key}" in ${where}`];
    if (key === 'capabilities' && Array.isArray(inner?.add))
      yield* permissionsForCapabilities(inner.add.map(String), `a capability in ${where}`);
    if (key === 'hostPath' && inner) {
      const target = path.posix.resolve('/', String(inner.path));
      if (
        ENGINE_SOCKET.test(target) ||
        USUAL_SOCKETS.some((socket) => `${socket}/`.startsWith(target.replace(/\/?$/, '/')))
      ) {
        yield [
          'allowDockerSocket',
          `the hostPath ${target} in ${where}, which gives access to a container engine's socket,`,
        ];
      }
      yield ['allowHostPaths', `the hostPath ${target} in ${where}`];
    }
    yield* permissionsIn(inner, where);
  }
}

function* permissionsForCapabilities(capabilities: string[], what: string): Generator<RequiredPermission> {
  if (capabilities.length) yield ['allowCapAdd', what];
  if (capabilities.some((name) => name.toUpperCase() === 'ALL')) yield ['allowPrivileged', `${what} with ALL`];
}

function engineSockets({ target: { environment, caller } }: Plan): string[] {
  const { env, home } = caller;
  const hosts = [environment.kind === 'docker' ? environment.host : undefined, env.DOCKER_HOST];
  const named = hosts.flatMap((host) => /^unix:\/\/(.+)/.exec(host ?? '')?.[1] ?? []);
  const rootless = env.XDG_RUNTIME_DIR
    ? ['docker.sock', 'podman/podman.sock'].map((name) => path.join(env.XDG_RUNTIME_DIR ?? '', name))
    : [];
  const ofUser = ['.docker/run/docker.sock', '.colima/default/docker.sock'].map((name) => path.join(home, name));
  return [...USUAL_SOCKETS, ...[...named, ...rootless, ...ofUser].filter((socket) => fs.existsSync(socket))].map(
    (socket) => realPathOf(socket),
  );
}

function platformObjection({ definition, image }: Task): string | undefined {
  const { os: wantedOs, arch } = definition.fields.platform ?? {};
  const hostOs = ({ win32: 'win', darwin: 'macos' } as Record<string, string>)[process.platform] ?? process.platform;
  if (image || ((wantedOs?.value ?? hostOs) === hostOs && (arch?.value ?? process.arch) === process.arch))
    return undefined;
  return `it runs only on the platform ${[wantedOs?.value, arch?.value].filter(Boolean).join(' ')}, and this is ${hostOs} ${process.arch}`;
}
