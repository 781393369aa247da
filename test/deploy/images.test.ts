import { randomUUID } from 'node:crypto';
import { expect, it } from 'vitest';
import { clusterProject, succeed } from '../rigs/cluster';
import { docker } from '../rigs/docker';
import { gate, phasesOf, project } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const newName = () => `127.0.0.1:5000/test/${randomUUID()}`;
const filesIn = (image: string) => docker('run', '--rm', image, 'sh', '-c', 'cd /app; find . -type f | sort');

describeWith('docker', 'image tasks', () => {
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
});
