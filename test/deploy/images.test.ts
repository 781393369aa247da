import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { tryOrUndefined } from '../../daemon/system/async';
import { clusterProject, succeed } from '../rigs/cluster';
import { docker, remoteEngine, silentImage } from '../rigs/docker';
import { project as anyProject, gate, phasesOf, until } from '../rigs/project';
import { guardedRegistry, manifestOf, newName, publishFor } from '../rigs/registry';
import { describeWith } from '../rigs/suites';

const filesIn = (image: string) => docker('run', '--rm', image, 'sh', '-c', 'cd /app; find . -type f | sort');
/** The testbed's processes are among this machine's. */
const isRunning = (mark: string) =>
  fs.readdirSync('/proc').some((pid) => tryOrUndefined(() => fs.readFileSync(`/proc/${pid}/cmdline`).includes(mark)));

/** Once with the user's buildx, and once with the engine's API whatever is installed. */
function describeBuilders(name: string, body: (project: typeof anyProject, usesBuildx: boolean) => void): void {
  const using =
    (DOCKER_BUILDKIT: string): typeof anyProject =>
    (files, options) =>
      anyProject(files, { ...options, env: { ...options?.env, DOCKER_BUILDKIT } });
  describeWith('docker', `${name} through the API`, () => body(using('0'), false));
  describeWith('buildx', `${name} with buildx`, () => body(using('1'), true));
}

describeBuilders('image tasks', (project, usesBuildx) => {
  it("build for another platform without moving their base's tag", async () => {
    const [base, old, kit] = [newName(), newName(), newName()];
    const [own] = await docker('version', '--format', '{{.Server.Arch}}');
    await publishFor(base, [own, 's390x', 'ppc64le']);
    const image = (tags: string, arch: string) => ({ build: { context: arch, tags, platforms: `linux/${arch}` } });
    const p = project({
      'swage.yaml': { tasks: { old: image(old, 's390x'), kit: image(kit, 'ppc64le') } },
      's390x/Dockerfile': `FROM ${base}\nCOPY . /\n`,
      'ppc64le/Dockerfile': `FROM ${base}\nCOPY --chmod=600 . /\n`,
    });
    await succeed(p, 'old');
    expect(await docker('images', '--quiet', base)).toEqual([]);
    await docker('pull', base);
    expect(phasesOf(await p.json(['old', 'kit']))).toEqual({ old: 'cached', kit: 'succeeded' });
    expect(await docker('inspect', '--format', '{{.Architecture}}', base, old, kit)).toEqual([own, 's390x', 'ppc64le']);
  });

  it('push with their login', async () => {
    const { host, password } = await guardedRegistry();
    const tags = newName().replace('127.0.0.1:5000', host);
    const login = [{ registry: host, user: 'me', password: { from: 'env:PASSWORD' } }];
    const build = { tags, push: true, login };
    const p = project({ 'swage.yaml': { tasks: { image: { build } } }, Dockerfile: 'FROM scratch\nCOPY . /\n' });
    const { code, output } = await p.swage(['image'], { env: { PASSWORD: password } });
    expect([code, output]).toEqual([0, expect.stringContaining(`Pushed ${tags}`)]);
  });

  it('honour .dockerignore, are cached on the context, and notice that their image is gone', async () => {
    const tag = newName();
    const p = project({
      'swage.yaml': { tasks: { image: { envs: { WORD: 'a b' }, build: { tags: tag, push: true, digest: 'digest' } } } },
      Dockerfile: 'FROM busybox\nARG WORD\nCOPY . /app\nRUN touch "/app/$WORD"\n',
      '.dockerignore': '*\n!src\n!docs/keep.md\n**/*.log\nsrc/(c++)\n',
      'src/a': '1',
      'src/(c++)/b': '',
      'src/debug.log': '',
      'docs/keep.md': '',
      'docs/drop.md': '',
    });
    const run = async () => (await p.json(['image'])).tasks[0];
    expect((await run()).phase).toBe('succeeded');
    expect(await filesIn(p.read('digest').trim())).toEqual(['./a b', './docs/keep.md', './src/a']);

    p.write('src/debug.log', 'more');
    p.write('docs/drop.md', 'more');
    expect((await run()).phase).toBe('cached');
    p.write('src/a', '2');
    expect(await run()).toMatchObject({ phase: 'succeeded', reason: 'src/a changed' });
    await docker('rmi', tag);
    expect(await run()).toMatchObject({ phase: 'succeeded', reason: expect.stringContaining('its image is gone') });
    p.write('.dockerignore', '*\n!docs\n');
    await run();
    expect(await filesIn(tag)).toEqual(['./a b', './docs/drop.md', './docs/keep.md']);
  });

  it('give a dependent exactly their image, in its own directory, whatever becomes of the tag', async () => {
    const [tag, held] = [newName(), gate()];
    const p = project({
      'swage.yaml': {
        services: { web: { image: tag, deps: ['image'], healthcheck: { cmd: 'pidof httpd' } } },
        tasks: {
          image: { build: { context: 'app', dockerfile: 'app.Dockerfile', tags: [tag] } },
          pause: { deps: ['image'], cmds: [held.hold] },
          use: { image: tag, deps: ['pause'], needs: ['web'], cmds: ['cat /app/text; wget -qO- web/text; ls -A'] },
        },
      },
      'app.Dockerfile': 'FROM busybox\nWORKDIR /app\nCOPY . .\nCMD trap exit TERM; httpd -f & wait\n',
      'app/text': 'built\n',
    });
    const running = succeed(p, 'use');
    await held.reached();
    await docker('tag', 'busybox', tag);
    held.release();
    expect((await running).join('\n')).toMatch(/^Tagged .*\nbuilt\nbuilt$(?!\n)/m);
  });

  it("start from the very image of a dep, whatever its tag or the registry's stands for", async () => {
    const [base, app, held] = [newName(), newName(), gate()];
    await docker('run', '--rm', 'busybox', 'true');
    await docker('tag', 'busybox', base);
    await docker('push', base);
    const p = project({
      'swage.yaml': {
        tasks: {
          base: { build: { context: 'base', tags: base } },
          pause: { deps: ['base'], cmds: [held.hold] },
          app: { deps: ['pause'], build: { context: 'app', tags: app } },
          use: { deps: ['app'], image: base, cmds: ['cat /app/text'] },
        },
      },
      'base/Dockerfile': 'FROM busybox\nCOPY text /app/\n',
      'base/text': `${base}\n`,
      'app/Dockerfile': `FROM ${base}\nCOPY --from=${base} /app/text /app/copy\nCOPY . /app\n`,
    });
    const running = succeed(p, 'use');
    await held.reached();
    await docker('tag', 'busybox', base);
    held.release();
    const lines = await running;
    expect([lines.at(-1), lines.some((line) => line.startsWith('#1 '))]).toEqual([base, usesBuildx]);
    expect(await filesIn(app)).toEqual(['./Dockerfile', './copy', './text']);
  });

  it("get the proxies of Docker's config.json, which are in no key and no history", async () => {
    const tags = newName();
    const p = project({
      'swage.yaml': { tasks: { image: { build: { tags } } } },
      Dockerfile: `FROM busybox\nRUN echo "$HTTPS_PROXY" > /seen # ${tags}\n`,
    });
    const useProxy = (httpsProxy: string) =>
      p.write(`${p.env.DOCKER_CONFIG}/config.json`, JSON.stringify({ proxies: { default: { httpsProxy } } }));
    useProxy('http://one.invalid');
    await succeed(p, 'image');
    expect(await docker('run', '--rm', tags, 'cat', '/seen')).toEqual(['http://one.invalid']);
    expect(String(await docker('history', '--no-trunc', tags))).not.toContain('one.invalid');
    useProxy('http://two.invalid');
    expect(phasesOf(await p.json(['image']))).toEqual({ image: 'cached' });
  });

  it('end their step when they are cancelled', async () => {
    const mark = randomUUID();
    const p = project({
      'swage.yaml': { tasks: { image: { build: {} } } },
      Dockerfile: `FROM busybox\nRUN echo step$((1+1)); sleep 600; : ${mark}\n`,
    });
    const run = p.start(['image']);
    await run.waitFor('step2');
    expect(isRunning(mark)).toBe(true);
    await p.swage(['cancel']);
    await run.done;
    await until(() => !isRunning(mark), 'the step to end');
    const [workspace] = fs.readdirSync(`${p.home}/workspaces`);
    await until(() => !fs.readdirSync(`${p.home}/workspaces/${workspace}/staging`).length, 'the context to go');
  });

  it('use BuildKit for a Dockerfile that needs it, and show why a build fails', async () => {
    const p = project({
      'swage.yaml': { tasks: { image: { build: {} }, missing: { build: { dockerfile: 'nope' } } } },
      Dockerfile: `FROM busybox\nRUN --mount=type=tmpfs,target=/scratch echo ${randomUUID()} from a step\n`,
    });
    expect(await succeed(p, 'image')).toContainEqual(expect.stringMatching(/^(#\d+ [\d.]+ )?\S+ from a step$/));
    p.write('Dockerfile', 'FROM busybox\nRUN echo the cause; exit 3\n');
    const { code, stdout, stderr } = await p.swage(['image', 'missing', '--keep-going']);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/\| (#\d+ [\d.]+ )?the cause/)]);
    expect(stderr).toMatch(/the build failed: .*(code:|status) 3[\s\S]*its Dockerfile is not at nope/);
  });
});

describeWith('docker', 'a push', () => {
  it('gives the digest that the registry has, and fails if another image took the tag first', async () => {
    const [kept, taken] = [`${newName()}:1`, newName()];
    const DOCKER_HOST = await remoteEngine((request) => {
      if (request.includes(`${taken}/push`)) execFileSync('docker', ['tag', kept, taken]);
      return request;
    });
    const p = anyProject({
      'swage.yaml': {
        tasks: {
          kept: { build: { context: 'a', tags: kept, push: true, digest: 'digest' } },
          taken: { deps: ['kept'], build: { context: 'b', tags: taken, push: true } },
        },
      },
      'a/Dockerfile': `FROM scratch\nCOPY . /a\nLABEL a=${kept}\n`,
      'b/Dockerfile': `FROM scratch\nCOPY . /b\nLABEL b=${taken}\n`,
    });
    const { tasks } = await p.json(['taken'], { env: { DOCKER_HOST } });
    expect(tasks).toMatchObject([{ phase: 'succeeded' }, { error: expect.stringContaining('the tag was moved') }]);
    expect(p.read('digest').trim().split('@')[1]).toBe((await manifestOf(kept)).digest);
  });
});

describeWith('cluster', 'image tasks for a cluster', () => {
  it('need a push, and are then run by digest', async () => {
    const tag = newName();
    const tasks = (push: boolean) => ({
      image: { build: { context: 'app', tags: tag, push } },
      use: { image: tag, deps: ['image'], src: ['swage.yaml'], cmds: ['cat /text'] },
    });
    const files = { 'app/Dockerfile': 'FROM busybox\nCOPY text /\n', 'app/text': 'one\n' };
    const p = clusterProject({ 'swage.yaml': { tasks: tasks(false) }, ...files });
    expect((await p.swage(['use'])).stderr).toContain('Add "push: true" to the "build" of image');
    p.define({ tasks: tasks(true) });
    expect((await succeed(p, 'use')).at(-1)).toBe('one');
    p.write('app/text', 'two\n');
    expect((await succeed(p, 'use')).at(-1)).toBe('two');
    expect(phasesOf(await p.json(['use']))).toEqual({ image: 'cached', use: 'cached' });
  });
});

describeBuilders('package', (project) => {
  it("makes an image that runs alone, with its deps' outputs and no value from outside", async () => {
    const registry = newName();
    const odd = 'a "b" $c \\\nRUN false';
    const web = {
      image: 'busybox',
      deps: ['make'],
      src: ['src'],
      envs: { ODD: odd, TOKEN: '$TOKEN' },
      volumes: ['data:/my data'],
      shell: 'sh',
      cmd: 'cat src/a out/b; id -u; touch out/c "/my data/d" && echo "$ODD[$TOKEN]"',
    };
    const p = project(
      {
        'swage.yaml': {
          services: { web, other: { context: 'x', selector: { type: 'pod', name: 'x' } } },
          tasks: { make: { generates: ['out/'], cmds: ['echo made > out/b'] } },
        },
        'src/a': 'source\n',
      },
      { env: { TOKEN: 'hush' } },
    );
    const run = await p.json(['package', registry, '--push', '--build-override-user']);
    expect(phasesOf(run)).toEqual({ make: 'succeeded', 'package web': 'succeeded' });
    await docker('rmi', `${registry}/web`);
    expect(await docker('run', '--rm', `${registry}/web`)).toEqual([
      'source',
      'made',
      '1000',
      ...`${odd}[]`.split('\n'),
    ]);
  });

  it('ends at --timeout', async () => {
    const p = project({ 'swage.yaml': { services: { web: { image: await silentImage() } } } });
    const { tasks } = await p.json(['package', newName(), '--timeout', '1s']);
    expect(tasks).toMatchObject([{ name: 'package web', phase: 'timed-out', error: 'it timed out after 1s' }]);
  });
});
