import fs from 'node:fs';
import path from 'node:path';
import type { Settings } from '../../schema/settings';
import { ancestorsOf, isWithin } from '../analysis/paths';
import type { Work } from '../analysis/resolved';
import { imageOf } from '../cache/key';
import { placementOf } from './placement';
import type { Plan } from './plan';
import { TaskEnd } from './runtime';

type Permission = 'allowPrivileged' | 'allowDockerSocket' | 'allowCapAdd' | 'allowHostPaths';
type Wish = [setting: Permission, what: string];

const MOST_LINKS = 40;
const ENGINE_SOCKET = /(^|[\\/])((docker(\.raw)?|podman|containerd|crio|cri-dockerd)\.sock|docker_engine)$/;
const USUAL_SOCKETS = [
  '/var/run/docker.sock',
  '/run/docker.sock',
  '/run/podman/podman.sock',
  '/run/containerd/containerd.sock',
  '/var/run/containerd/containerd.sock',
];

/** Refuses a container that asks for more than the user's own settings allow. No build file has a say in those. */
export function enforcePolicy(work: Work, plan: Plan, settings: Settings): void {
  if (!imageOf(work)) return;
  const { podSpec } = plan.target.environment.kind === 'kubernetes' ? placementOf(work, plan.target.environment) : {};
  const refused = [...wishesOf(work, plan), ...wishesIn(podSpec)].find(([setting]) => !settings[setting]);
  if (refused)
    throw new TaskEnd(
      'scheduling-failed',
      `${refused[1]} is not allowed. To allow it, set "${refused[0]}: true" in settings.yaml in Swage's home`,
    );
}

function* wishesOf(work: Work, plan: Plan): Generator<Wish> {
  if (work.privileged) yield ['allowPrivileged', '"privileged"'];
  yield* capabilityWishes(work.capabilities, '"capAdd"');
  const workspace = realPathOf(plan.model.root.directory);
  const sockets = engineSockets(plan);
  // Sources and outputs are mounted for services and continuous tasks, so they count as much as mounts do.
  const files = [work, ...plan.inheritedBy(work)].flatMap((each) => [
    ...each.sources.includes.map(({ base }) => base),
    ...(each.kind === 'task' ? each.outputs.map((output) => output.path) : []),
  ]);
  for (const written of [...work.mounts.map(({ hostPath }) => hostPath), ...files]) {
    const real = realPathOf(written);
    if (ENGINE_SOCKET.test(real) || sockets.some((socket) => isWithin(real, socket)))
      yield ['allowDockerSocket', `mounting ${written}, which gives access to a container engine's socket,`];
    // Not the model's folders: a build file can add to those with a reference.
    if (!isWithin(workspace, real)) yield ['allowHostPaths', `the host path ${written}, outside the workspace,`];
  }
}

/** Anywhere in an overlay, so that no container or volume of its own gets round the check. */
function* wishesIn(value: unknown): Generator<Wish> {
  if (typeof value !== 'object' || value === null) return;
  for (const [key, inner] of Object.entries(value)) {
    if (['privileged', 'hostPID', 'hostIPC', 'hostNetwork', 'hostProcess'].includes(key) && inner)
      yield ['allowPrivileged', `"${key}" in "podSpec"`];
    if (key === 'capabilities' && Array.isArray(inner?.add))
      yield* capabilityWishes(inner.add.map(String), 'a capability in "podSpec"');
    if (key === 'hostPath' && inner) {
      const target = path.posix.resolve('/', String(inner.path));
      if (
        ENGINE_SOCKET.test(target) ||
        USUAL_SOCKETS.some((socket) => `${socket}/`.startsWith(target.replace(/\/?$/, '/')))
      ) {
        yield [
          'allowDockerSocket',
          `the hostPath ${target} in "podSpec", which gives access to a container engine's socket,`,
        ];
      }
      yield ['allowHostPaths', `the hostPath ${target} in "podSpec"`];
    }
    yield* wishesIn(inner);
  }
}

function* capabilityWishes(capabilities: string[], what: string): Generator<Wish> {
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

/** Also of a path that does not exist yet, which may be a link or lie below one: making it would follow that. */
function realPathOf(target: string, hops = 0): string {
  for (const candidate of [target, ...ancestorsOf(target)]) {
    const rest = path.relative(candidate, target);
    if (fs.existsSync(candidate)) return path.join(fs.realpathSync.native(candidate), rest);
    const link = linkAt(candidate);
    if (link && hops < MOST_LINKS)
      return realPathOf(path.resolve(realPathOf(path.dirname(candidate)), link, rest), hops + 1);
  }
  return target;
}

function linkAt(file: string): string | undefined {
  try {
    return fs.readlinkSync(file);
  } catch {
    return undefined;
  }
}
