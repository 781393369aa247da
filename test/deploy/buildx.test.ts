// What only buildx can build, and the logins that pulls and pushes use.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { credentialsFor } from '../../daemon/system/docker-logins';
import { analysed } from '../rigs/analysis';
import { succeed } from '../rigs/cluster';
import { docker, remoteEngine } from '../rigs/docker';
import { writeFiles } from '../rigs/files';
import { findProgram } from '../rigs/programs';
import { phasesOf, project, tempFolder } from '../rigs/project';
import { guardedRegistry, manifestOf, newName, publishFor } from '../rigs/registry';
import { describeWith } from '../rigs/suites';

const secrets = [
  { from: 'env:TOKEN', env: 'TOKEN' },
  { from: 'file:key', path: '/run/secrets/a,"key' },
];

it.each([
  [{ build: { platforms: ['linux/amd64', 'linux/arm/v7,linux/386'] }, secrets }, []],
  [{ build: { platforms: 'linux amd64' } }, ['error invalid-value']],
  [{ build: {}, secrets: [secrets[0], { from: 'env:B', path: 'x/TOKEN' }] }, ['error conflict']],
])('the image task %j has the problems %j', (a, codes) => {
  expect(analysed({ tasks: { a } }).codes()).toEqual(codes);
});

it("a Compose service's build has its secrets, and the platform that it runs on", () => {
  const build = (...platforms: string[]) => ({ secrets: [{ source: 'token', target: 'npm' }], platforms });
  const services = {
    one: { build: build('linux/arm64') },
    own: { build: build('linux/arm64', 'linux/amd64') },
    chosen: { build: build('linux/arm64', 'linux/386'), platform: 'linux/386' },
  };
  const compose = { services, secrets: { token: { environment: 'TOKEN' } } };
  const { task, service, codes } = analysed({ imports: ['compose.yaml'] }, { 'compose.yaml': compose });
  const platforms = Object.keys(services).map((name) => task(`${name}:image`).build.platforms);
  expect([platforms, codes(), service('one').secrets]).toEqual([[['linux/arm64'], [], ['linux/386']], [], []]);
  expect(task('one:image').secrets).toMatchObject([{ provider: 'env', reference: 'TOKEN', path: '/run/secrets/npm' }]);
});

it.each([
  [`read host; echo '{"Username": "'$host'", "Secret": "b"}'`, { username: 'example.com', password: 'b' }, ''],
  [`echo '{"Username": "<token>", "Secret": "b"}'`, { identitytoken: 'b' }, ''],
  ['echo credentials not found in native keychain; exit 1', undefined, ''],
  ['echo the keychain is locked; exit 1', undefined, 'failed: the keychain is locked'],
  [`echo '{"Secret": "b"}'; exit 2`, undefined, 'failed: it ended with 2'],
  ['echo password', undefined, 'failed: its answer is not JSON'],
  [undefined, undefined, 'was not found'],
])('a credential helper that does %s gives %j', async (script, login, why) => {
  const folder = tempFolder();
  writeFiles(folder, { 'config.json': '{"credsStore": "test"}' });
  if (script) fs.writeFileSync(path.join(folder, 'docker-credential-test'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  expect(await credentialsFor('example.com/a', folder, { PATH: folder })).toEqual({
    authconfig: login && { serveraddress: 'example.com', ...login },
    remark: why && ` without the login of docker-credential-test, which ${why}`,
  });
});

describeWith('docker', 'a missing program', () => {
  it('buildx: what needs it is refused with the remedy, and the rest is built', async () => {
    const tasks = { secret: { build: {}, secrets }, two: { build: { platforms: ['linux/amd64', 'linux/arm64'] } } };
    const files = { Dockerfile: 'FROM scratch\nCOPY key /\n', key: 'dummy' };
    const p = project({ 'swage.yaml': { tasks: { ...tasks, plain: { build: {} } } }, ...files });
    const run = await p.json(['secret', 'two', 'plain', '--keep-going'], {
      env: { PATH: tempFolder(), TOKEN: 'dummy' },
    });
    expect(phasesOf(run)).toEqual({ secret: 'scheduling-failed', two: 'scheduling-failed', plain: 'succeeded' });
    const remedy = process.env.SWAGE_TEST_ENGINE?.startsWith('podman') ? 'This engine has no BuildKit' : 'Install it';
    expect(run.tasks.flatMap(({ error }) => error ?? [])).toEqual(
      Array(2).fill(expect.stringContaining(`need Docker's buildx. ${remedy}`)),
    );
  });

  it('a credential helper: a public image is pulled, and a private one fails, each with its name', async () => {
    const [open, closed] = [newName(), `${(await guardedRegistry()).host}/library/busybox`];
    await publishFor(open, await docker('version', '--format', '{{.Server.Arch}}'));
    const p = project({
      'swage.yaml': { tasks: { open: { build: {} }, closed: { image: closed, cmds: ['true'] } } },
      Dockerfile: `FROM ${open}\nLABEL a=b\n`,
    });
    p.write(`${p.env.DOCKER_CONFIG}/config.json`, '{"credsStore": "absent"}');
    const remark = 'without the login of docker-credential-absent, which was not found';
    expect(await p.swage(['open'])).toMatchObject({ code: 0, output: expect.stringContaining(remark) });
    expect((await p.json(['closed'])).tasks[0].error).toContain(remark);
  });
});

describeWith('buildx', 'buildx', () => {
  it('as a plug-in gives a step its secrets, which show nowhere, and builds anew when one that counts changes', async () => {
    const [tags, first, second, key] = [newName(), randomUUID(), randomUUID(), randomUUID()];
    const task = {
      build: { context: 'app', tags },
      secrets: [
        { ...secrets[0], cache: true },
        { ...secrets[1], path: 'my.key' },
      ],
    };
    const step = 'cat /run/secrets/*; cat /run/secrets/TOKEN /run/secrets/my.key | cut -c1-4,37-40 > /seen';
    const p = project({
      'swage.yaml': { tasks: { image: task, odd: { build: { context: 'app', target: 'base' }, secrets } } },
      'app/Dockerfile': `FROM busybox AS base\nFROM base\nRUN --mount=type=secret,id=TOKEN --mount=type=secret,id=my.key ${step}\n`,
      key,
      // It notes its arguments, and is the only one within reach.
      'bin/docker': `#!/bin/sh\necho "$@" >> "$0.log"\nexec ${findProgram('docker')} "$@"\n`,
    });
    fs.chmodSync(`${p.dir}/bin/docker`, 0o755);
    fs.mkdirSync(`${p.env.DOCKER_CONFIG}/cli-plugins`, { recursive: true });
    fs.symlinkSync(findProgram('docker-buildx'), `${p.env.DOCKER_CONFIG}/cli-plugins/docker-buildx`);
    for (const TOKEN of [first, second]) {
      const { code, output } = await p.swage(['image', 'odd', '--no-daemon'], { env: { TOKEN, PATH: `${p.dir}/bin` } });
      expect([code, output]).toEqual([0, expect.stringContaining('***')]);
      expect(await docker('run', '--rm', tags, 'cat', '/seen')).toEqual([TOKEN.slice(0, 4) + key.slice(0, 4)]);
      const kept = [p.home, p.env.SWAGE_RUNTIME_DIR, p.env.DOCKER_CONFIG]
        .flatMap((folder) => fs.readdirSync(folder, { recursive: true, withFileTypes: true }))
        .flatMap((entry) => (entry.isFile() ? fs.readFileSync(path.join(entry.parentPath, entry.name)) : []));
      const everything = [output, p.read('bin/docker.log'), await docker('history', '--no-trunc', tags), kept];
      expect(String(everything).match(`${TOKEN}|${key}`)?.[0]).toBeUndefined();
    }
  });

  it("builds on the environment's engine, only the stages that are needed, and from files as they are", async () => {
    const tags = newName();
    const p = project({
      'swage.yaml': {
        environments: { default: { docker: { host: await remoteEngine() } } },
        tasks: { image: { build: { tags, target: 'app' } } },
      },
      Dockerfile: `FROM ${newName()}\nRUN false\nFROM busybox AS app\nCOPY . /app\n`,
      '.dockerignore': 'text\n',
      'Dockerfile.dockerignore': '*\n!text\n!link\n',
    });
    fs.symlinkSync('text', `${p.dir}/link`);
    const env = {
      DOCKER_HOST: `unix://${p.dir}/absent`,
      BUILDX_BUILDER: 'absent',
      DOCKER_DEFAULT_PLATFORM: 'linux/s390x',
    };
    for (const text of ['one', 'two']) {
      p.write('text', text);
      fs.chmodSync(`${p.dir}/text`, 0o751);
      fs.utimesSync(`${p.dir}/text`, 1000, 1000);
      expect(await p.swage(['image'], { env })).toMatchObject({ code: 0 });
      const look = 'cd /app; ls -A; readlink link; stat -c "%a %u %Y" text; cat text';
      expect(await docker('run', '--rm', tags, 'sh', '-c', look)).toEqual(['link', 'text', 'text', '751 0 1000', text]);
    }
  });

  it("builds and pushes for several platforms, each from its dep's image for that platform", async () => {
    const [{ host, password }, origin, base, tag] = [await guardedRegistry(), newName(), newName(), `${newName()}:1`];
    const [own] = await docker('version', '--format', '{{.Server.Arch}}');
    await publishFor(origin, [own, 's390x']);
    const platforms = ['linux/s390x', `linux/${own}`];
    const login = [{ registry: host, user: 'me', password: { from: 'env:PASSWORD' } }];
    const tags = [tag, newName().replace('127.0.0.1:5000', host)];
    const files = {
      'swage.yaml': {
        tasks: {
          base: { build: { context: 'base', tags: base, platforms } },
          app: { deps: ['base'], build: { context: 'app', tags, platforms, push: true, login, digest: 'digest' } },
          use: { deps: ['app'], image: tag, cmds: ['cat /arch'] },
        },
      },
      'base/Dockerfile': `FROM --platform=$BUILDPLATFORM busybox AS tools
        ARG TARGETARCH\nRUN echo $TARGETARCH > /arch
        FROM ${origin}\nARG TARGETARCH\nLABEL for=$TARGETARCH\nCOPY --from=tools / /\n`,
      'app/Dockerfile': `FROM ${base}\nCOPY . /app\n`,
    };
    const p = project(files, { env: { PASSWORD: password } });
    expect((await succeed(p, 'use')).at(-1)).toBe(own);
    const { digest, manifests } = await manifestOf(tag);
    const repository = tag.replace(/:1$/, '');
    expect(p.read('digest')).toBe(`${repository}@${digest}\n`);
    const labels = {};
    for (const { platform, digest } of manifests) {
      const { config } = await manifestOf(`${repository}@${digest}`);
      const response = await fetch(`http://${repository.replace('/', '/v2/')}/blobs/${config.digest}`);
      labels[platform.architecture] = (await response.json()).config.Labels.for;
    }
    expect(labels).toEqual({ s390x: 's390x', [own]: own });
    expect(phasesOf(await p.json(['use']))).toMatchObject({ base: 'cached', app: 'cached' });
    expect(String(await docker('images', 'swage-dep'))).not.toContain(base.split('/')[2].slice(0, 8));
  });
});
