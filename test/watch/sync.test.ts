import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { apiProxy } from '../rigs/api-proxy';
import { clusterProject, namespace } from '../rigs/cluster';
import { containersOf, docker, remoteEngine } from '../rigs/docker';
import { writeFiles } from '../rigs/files';
import { freePort, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const FILES = {
  'src/main.js': `console.log('says', require('./word.js'), require('../dist/lib.js')); setInterval(() => {}, 1e6);`,
  'src/word.js': 'module.exports = 1',
  'lib/index.js': 'module.exports = "a"',
  'conf/level': 'low',
};
const LIB = { src: ['lib'], generates: ['dist'], cmds: ['mkdir -p dist; cp lib/index.js dist/lib.js'] };
const NODE = { image: 'node:20', src: ['src'], deps: ['lib'], mounts: ['conf:/etc/app'] };
const DEV = { ...NODE, continuous: true, cmds: ['echo own > src/own; node --watch src/main.js'] };
const SERVER = { ...NODE, cmd: 'node src/main.js', healthcheck: { log: 'says' } };
const CHECKSUM = 'find src/burst -type f | sort | xargs md5sum | md5sum';

type Project = ReturnType<typeof project>;
type Watch = ReturnType<Project['start']>;
type Exec = (script: string) => Promise<string>;

/** `node --watch` follows a file and not its path, so it is the later edits of one file that it may miss. */
async function editThrice(p: Project, watch: Watch, exec: Exec): Promise<void> {
  await watch.waitFor('says 1 a');
  for (const word of [2, 3]) {
    p.write('src/word.js', `module.exports = ${word}`);
    await watch.waitFor(`says ${word} a`);
  }
  p.write('lib/index.js', 'module.exports = "b"');
  await watch.waitFor('says 3 b');
  p.write('conf/level', 'high');
  await until(async () => (await exec('cat /etc/app/level')) === 'high');
}

async function stop(watch: Watch): Promise<void> {
  watch.child.kill('SIGINT');
  await watch.done;
}

function inPod(p: ReturnType<typeof clusterProject>) {
  const pods = async () => (await p.ns.get('pods')).filter(({ metadata }) => !metadata.deletionTimestamp);
  const exec: Exec = async (script) => {
    const [{ metadata }] = await pods();
    return p.ns.kubectl('exec', metadata.name, '-c', 'main', '--', 'sh', '-c', `cd ${p.dir} 2>/dev/null; ${script}`);
  };
  return { pods, exec: (script: string) => exec(script).catch(() => '') };
}

describeWith('cluster', 'live sync on a cluster', () => {
  it('keeps a continuous task current, through a burst of 5,000 files and a cut connection', async () => {
    const p = clusterProject({ ...FILES, 'swage.yaml': { tasks: { lib: LIB, dev: DEV } } });
    const { faults } = await apiProxy(p.ns);
    const { exec } = inPod(p);
    const watch = p.start(['dev', '--watch']);
    await editThrice(p, watch, exec);

    const names = Array.from({ length: 5000 }, (_, index) => `src/burst/${index % 50}/${index}.js`);
    writeFiles(p.dir, Object.fromEntries(names.map((name) => [name, `// ${name}\n`.repeat(20)])));
    const wanted = execFileSync('sh', ['-c', CHECKSUM], { cwd: p.dir, env: { ...p.env, LC_ALL: 'C' } }).toString();
    await until(async () => (await exec(CHECKSUM)) === wanted);

    faults.message = (command) => (command.includes('.swage-') ? 'cut' : undefined);
    p.write('src/word.js', 'module.exports = 4');
    await watch.waitFor('dev is out of sync: the connection to the pod was cut');
    faults.message = undefined;
    await watch.waitFor(/says 4 b/);
    await watch.waitFor('dev is in sync again');

    p.remove('src/burst');
    await until(async () => (await exec('ls -A src')) === 'main.js\nown\nword.js\n');
    await stop(watch);
  });

  it("restarts a service's program in the same pod, and follows it into a new one", async () => {
    const p = clusterProject(
      { ...FILES, 'swage.yaml': { tasks: { lib: LIB }, services: { server: SERVER } } },
      { claims: 1 },
    );
    const { pods, exec } = inPod(p);
    const watch = p.start(['up', 'server', '--watch']);
    await watch.waitFor('Watching');
    const [{ metadata }] = await pods();
    await exec('echo own > src/own');
    await editThrice(p, watch, exec);
    expect((await pods()).map((pod) => pod.metadata.uid)).toEqual([metadata.uid]);
    await until(async () => (await p.json(['ps'])).services[0].state === 'ready');

    await p.ns.kubectl('delete', 'pod', metadata.name, '--wait=false');
    p.write('src/word.js', 'module.exports = 4');
    await watch.waitFor('says 4 b');
    expect([await exec('cat src/own'), watch.output()]).toEqual([
      'own\n',
      expect.not.stringMatching(/replaced|failed/),
    ]);
    await stop(watch);
  });

  it('syncs a continuous service, whose ports a second watch opens', async () => {
    const port = await freePort();
    const server = { ...NODE, continuous: true, cmd: 'node --watch src/serve.js', ports: [`${port}:3000`] };
    const serve = `require('http').createServer((_, answer) => answer.end('word ' + require('./word.js'))).listen(3000);`;
    const build = {
      tasks: { lib: LIB, use: { image: 'busybox', needs: ['server'], cmds: ['true'] } },
      services: { server },
    };
    const p = clusterProject({ ...FILES, 'src/serve.js': serve, 'swage.yaml': build }, { claims: 1 });
    const answer = () =>
      fetch(`http://127.0.0.1:${port}`)
        .then((response) => response.text())
        .catch(() => '');
    const first = p.start(['use', '--watch']);
    await first.waitFor('Watching');
    const second = p.start(['up', '--watch']);
    await until(async () => (await answer()) === 'word 1');
    await stop(first);
    p.write('src/word.js', 'module.exports = 2');
    await until(async () => (await answer()) === 'word 2');
    await stop(second);
  });

  it("copies folders into a release's containers with no new image, also into a new pod", async () => {
    const ns = namespace({ level: 'baseline' });
    const image = `127.0.0.1:5000/${ns.name}:dev`;
    const labels = { app: 'web' };
    const spec = { terminationGracePeriodSeconds: 1, containers: [{ name: 'main', image, command: ['sleep', '1d'] }] };
    const define = (container: string) => ({
      tasks: { image: { build: { context: 'app', tags: image, push: true } } },
      services: {
        app: {
          manifests: ['k8s'],
          deps: ['image'],
          sync: [{ path: 'app/site', to: '/site', container, exclude: ['*.psd'] }],
        },
      },
    });
    const p = clusterProject(
      {
        'swage.yaml': define('mian'),
        'app/Dockerfile': 'FROM busybox\nCOPY site /site\n',
        'app/site/a': 'a1',
        'app/site/b': 'b1',
        'k8s/web.yaml': stringify({
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name: 'web' },
          spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
        }),
      },
      { ns },
    );
    fs.copyFileSync(process.env.KUBECONFIG, ns.kubeconfig);
    const { pods, exec } = inPod(p);
    const watch = p.start(['up', 'app', '--watch']);
    await watch.waitFor(/swage.yaml:\d+:\d+: "sync" names the container "mian", but the release has "main" in web/);
    p.define(define('main'));
    await watch.waitFor(/service app: ready[\s\S]*Watching/);

    p.write('app/site/a', 'a2');
    p.remove('app/site/b');
    await until(async () => (await exec('cat /site/*')) === 'a2');
    const [{ metadata }] = await pods();
    await ns.kubectl('delete', 'pod', metadata.name);
    await until(async () => (await exec('cat /site/*')) === 'a2');
    expect((await ns.get('deployments'))[0].metadata.generation).toBe(1);

    p.write('app/site/c.psd', 'c1');
    await until(async () => (await exec('cat /site/*')) === 'a2c1');
    expect((await ns.get('deployments'))[0].metadata.generation).toBe(2);
    await stop(watch);
  });
});

describeWith('docker', 'live sync on a remote engine', () => {
  it.each([
    ['a continuous task', ['dev'], { tasks: { lib: LIB, dev: DEV } }],
    ['a service, which restarts', ['up'], { tasks: { lib: LIB }, services: { server: SERVER } }],
  ])('keeps %s current in the same container', async (_, command, build) => {
    const p = project({ ...FILES, 'swage.yaml': build }, { env: { DOCKER_HOST: await remoteEngine() } });
    const watch = p.start([...command, '--watch']);
    await watch.waitFor('says 1 a');
    const before = await containersOf(p.dir);
    await editThrice(p, watch, async (script) =>
      (await docker('exec', before[0], 'sh', '-c', script).catch(() => [])).join(),
    );
    expect([await containersOf(p.dir), watch.output().match(/says 1/g)]).toEqual([before, ['says 1']]);
    await stop(watch);
  });
});
