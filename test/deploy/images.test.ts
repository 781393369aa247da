import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { gzipSync } from 'node:zlib';
import { expect, it, onTestFinished } from 'vitest';
import { readDockerfile } from '../../daemon/runtimes/docker/images/dockerfile';
import { clusterProject, succeed } from '../rigs/cluster';
import { docker, silentImage } from '../rigs/docker';
import { gate, phasesOf, project } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const newName = () => `127.0.0.1:5000/test/${randomUUID()}`;
const filesIn = (image: string) => docker('run', '--rm', image, 'sh', '-c', 'cd /app; find . -type f | sort');

/** Publishes an empty image for each of these architectures, under one name. */
async function publishFor(name: string, architectures: string[]): Promise<void> {
  const api = `http://${name.replace('/', '/v2/')}`;
  const digestOf = (body: Buffer | string) => `sha256:${createHash('sha256').update(body).digest('hex')}`;
  const put = async (url: string, type: string, body: Buffer | string) => {
    const mediaType = `application/vnd.docker.${type}`;
    expect((await fetch(url, { method: 'PUT', body, headers: { 'content-type': mediaType } })).status).toBe(201);
    return { mediaType, size: body.length, digest: digestOf(body) };
  };
  const blob = async (type: string, body: Buffer | string) => {
    const { headers } = await fetch(`${api}/blobs/uploads/`, { method: 'POST' });
    return put(`${headers.get('location')}&digest=${digestOf(body)}`, type, body);
  };
  const manifest = (tag: string, kind: string, fields: object) => {
    const type = `distribution.${kind}.v2+json`;
    const body = JSON.stringify({ schemaVersion: 2, mediaType: `application/vnd.docker.${type}`, ...fields });
    return put(`${api}/manifests/${tag}`, type, body);
  };
  const tar = Buffer.alloc(1024);
  const layers = [await blob('image.rootfs.diff.tar.gzip', gzipSync(tar))];
  const manifests = [];
  for (const architecture of architectures) {
    const platform = { os: 'linux', architecture };
    const about = { ...platform, config: { Labels: { name } }, rootfs: { type: 'layers', diff_ids: [digestOf(tar)] } };
    const config = await blob('container.image.v1+json', JSON.stringify(about));
    manifests.push({ ...(await manifest(architecture, 'manifest', { config, layers })), platform });
  }
  await manifest('latest', 'manifest.list', { manifests });
}

it.each([
  ['RUN \\\n  --mount=type=cache,target=/c true', true],
  ['COPY --chown=1 \\\n  --link a b', true],
  ['add \\\n  --chmod=755 a b', true],
  ['ONBUILD RUN --network=none true', true],
  ['RUN \\\n  cat <<END\ntext\nEND', true],
  ['ARG TARGETARCH', true],
  ['FROM --platform=linux/arm64 other', true],
  ['COPY --from=other --chown=1 a b\nRUN ls --all\nHEALTHCHECK --interval=1s CMD true\n# RUN --mount', false],
])('whether %j needs BuildKit is %s', (text, expected) => {
  expect(readDockerfile(`FROM busybox\n${text}\n`, {}).needsBuildKit).toBe(expected);
  expect(readDockerfile(`# syntax=docker/dockerfile:1\nFROM busybox\n${text}\n`, {}).needsBuildKit).toBe(true);
});

it('the bases of a Dockerfile can be given other names', () => {
  const text = (a: string, b: string) => `ARG V=1\r\nFROM ${a} AS one\nFROM one\nCOPY --chown=1 --from=${b} a b\n`;
  const names = new Map(Object.entries({ 'a:1': 'first', b: 'second', one: 'stage' }));
  expect(readDockerfile(text('a:$V', 'b'), {}).withBases(names)).toBe(text('first', 'second'));
});

describeWith('docker', 'image tasks', () => {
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
    const password = randomUUID();
    const guard = http.createServer((request, response) => {
      const { url: path, method, headers } = request;
      if (headers.authorization !== `Basic ${btoa(`me:${password}`)}`)
        return void response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end();
      const passed = http.request({ host: '127.0.0.1', port: 5000, path, method, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      );
      request.pipe(passed);
    });
    await once(guard.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => guard.close().closeAllConnections());
    const tags = newName().replace('5000', guard.address().port);
    const login = [{ registry: tags.split('/')[0], user: 'me', password: { from: 'env:PASSWORD' } }];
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
    expect((await running).filter((line) => !/^(Step|Tagged|Succ|Remov| --->)/.test(line))).toEqual(['built', 'built']);
  });

  it('use BuildKit for a Dockerfile that needs it, and show why a build fails', async () => {
    const p = project({
      'swage.yaml': { tasks: { image: { build: {} }, missing: { build: { dockerfile: 'nope' } } } },
      Dockerfile: `FROM busybox\nRUN --mount=type=tmpfs,target=/scratch echo ${randomUUID()} from a step\n`,
    });
    expect(await succeed(p, 'image')).toContainEqual(expect.stringMatching(/^\S+ from a step$/));
    p.write('Dockerfile', 'FROM busybox\nRUN echo the cause; exit 3\n');
    const { code, stdout, stderr } = await p.swage(['image', 'missing', '--keep-going']);
    expect([code, stdout]).toEqual([1, expect.stringContaining('| the cause')]);
    expect(stderr).toMatch(/the build failed: .*code: 3[\s\S]*its Dockerfile is not at nope/);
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

describeWith('docker', 'package', () => {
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
