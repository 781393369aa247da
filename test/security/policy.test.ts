import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { clusterProject, namespace, succeed } from '../rigs/cluster';
import { tempFolder, writeFiles } from '../rigs/files';
import { project } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const STRICT = { allowCapAdd: false, allowHostPaths: false };
const task = (keys: object) => ({ image: 'busybox', cmds: ['true'], ...keys });

/** Its engine and cluster do not exist, so a refusal that fails still hands nothing to a container. */
function withoutEngines(settings: object, build: (outside: string) => object) {
  const [outside, sockets] = [tempFolder(), tempFolder()];
  const kubeconfig = path.join(sockets, 'kubeconfig');
  writeFiles(sockets, {
    engine: '',
    kubeconfig: {
      clusters: [{ name: 'none', cluster: { server: 'https://127.0.0.1:1' } }],
      users: [{ name: 'none', user: { token: 'none' } }],
      contexts: [{ name: 'none', context: { cluster: 'none', user: 'none' } }],
    },
  });
  const env = { DOCKER_HOST: `unix://${sockets}/engine`, KUBECONFIG: kubeconfig };
  const p = project({ 'swage.yaml': build(outside) }, { env, usesDocker: false });
  writeFiles(p.home, { 'settings.yaml': settings });
  const link = (name: string, target: string) => fs.symlinkSync(target, path.join(p.dir, name));

  /** The setting that each task's or service's error names. */
  async function refusals() {
    const { tasks, services } = await p.json(['run', '--all', '--keep-going']);
    const named = (error = '') => /is not allowed.*"(\w+): true" in settings\.yaml/.exec(error)?.[1];
    return Object.fromEntries([...tasks, ...services].map(({ name, error }) => [name, named(error)]));
  }
  return { ...p, outside, sockets, link, refusals };
}

describe("the user's policy", () => {
  it('by default refuses only privileges and engine sockets, by any path', async () => {
    const p = withoutEngines({}, (outside) => ({
      tasks: {
        privileged: task({ privileged: true }),
        all: task({ capAdd: ['cap_all'] }),
        socket: task({ mounts: [`${outside}/docker.sock:/s`] }),
        linked: task({ mounts: ['to-engine:/s'] }),
        folder: task({ mounts: ['to-folder:/s'] }),
        capability: task({ capAdd: ['IPC_LOCK'] }),
        outside: task({ mounts: [`${outside}:/o`] }),
      },
    }));
    p.link('to-engine', `${p.sockets}/engine`);
    p.link('to-folder', p.sockets);
    expect(await p.refusals()).toEqual({
      privileged: 'allowPrivileged',
      all: 'allowPrivileged',
      socket: 'allowDockerSocket',
      linked: 'allowDockerSocket',
      folder: 'allowDockerSocket',
    });
  });

  it('can refuse capabilities and host paths, also behind links and in a sandbox', async () => {
    const p = withoutEngines(STRICT, (outside) => ({
      tasks: {
        capability: task({ capAdd: ['IPC_LOCK'] }),
        mount: task({ mounts: [`${outside}:/o`] }),
        parent: task({ mounts: ['..:/o'] }),
        linked: task({ mounts: ['out:/o'] }),
        below: task({ mounts: ['out/not/yet:/o'] }),
        dangling: task({ mounts: ['new.txt:/o'] }),
        source: task({ src: [`${outside}/a`] }),
        output: task({ generates: ['out/made'] }),
        inside: task({ mounts: ['data:/o'], src: ['src'], generates: ['built'] }),
      },
    }));
    p.link('out', p.outside);
    p.link('new.txt', `${p.outside}/new.txt`);
    const paths = ['mount', 'parent', 'linked', 'below', 'dangling', 'source', 'output'];
    expect(await p.refusals()).toEqual({
      capability: 'allowCapAdd',
      ...Object.fromEntries(paths.map((name) => [name, 'allowHostPaths'])),
    });
    expect(fs.readdirSync(p.outside)).toEqual([]);
    const sandbox = await p.swage(['shell', 'linked', '--sandbox', '--', 'true']);
    expect(sandbox).toMatchObject({ code: 1, stderr: expect.stringContaining('"allowHostPaths: true"') });
  });

  it('holds for services', async () => {
    const p = withoutEngines({}, () => ({ services: { db: { image: 'busybox', privileged: true } } }));
    expect(await p.swage(['up'])).toMatchObject({ code: 1, output: expect.stringContaining('allowPrivileged') });
  });

  it("holds for a task's and an environment's podSpec", async () => {
    const side = (securityContext: object) => ({ podSpec: { initContainers: [{ name: 'side', securityContext }] } });
    const volume = (path: string) => ({ podSpec: { volumes: [{ name: 'v', hostPath: { path } }] } });
    const p = withoutEngines(STRICT, (outside) => ({
      environments: { default: { kubernetes: { context: 'none', podSpec: { hostIPC: true } } } },
      tasks: {
        inherited: task({}),
        privileged: task(side({ privileged: true })),
        capability: task(side({ capabilities: { add: ['IPC_LOCK'] } })),
        socket: task(volume(`${outside}/docker.sock`)),
        path: task(volume(outside)),
      },
    }));
    expect(await p.refusals()).toEqual({
      inherited: 'allowPrivileged',
      privileged: 'allowPrivileged',
      capability: 'allowCapAdd',
      socket: 'allowDockerSocket',
      path: 'allowHostPaths',
    });
  });
});

for (const need of ['docker', 'cluster'] as const) {
  describeWith(need, `capAdd on ${need}`, () => {
    it('reaches the container that asks for it', async () => {
      const IPC_LOCK_BIT = 14;
      const show = (name: string) => [
        `echo ${name} $((0x$(grep CapBnd /proc/self/status | cut -f2) >> ${IPC_LOCK_BIT} & 1))`,
      ];
      const tasks = { a: task({ capAdd: ['IPC_LOCK'], cmds: show('with') }), b: task({ cmds: show('without') }) };
      const files = { 'swage.yaml': { tasks } };
      const p = need === 'docker' ? project(files) : clusterProject(files, { ns: namespace({ level: 'privileged' }) });
      expect((await succeed(p, 'a', 'b')).sort()).toEqual(['with 1', 'without 0']);
    });
  });
}
