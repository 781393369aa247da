import { once } from 'node:events';
import http from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { leftovers, silentImage } from '../rigs/docker';
import { editorOn } from '../rigs/editor';
import { example, freePort, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

describeWith(['editor', 'docker'], 'clicking Run', () => {
  it('runs a container task beside its service, streams the log and brings the output back; shows a pull and an upload', async () => {
    const p = project(example('services'));
    const vs = await editorOn(p);
    await vs.openFile('swage.yaml');
    await vs.openView('Swage');
    await vs.clickLens('Run');

    expect(await vs.waitForTerminal('Visit 1')).toContain('service redis: ready');
    await vs.waitForTerminal('1 task: 1 succeeded');
    expect(p.read('out/visits.txt').trim()).toBe('5');
    await until(async () => /\d(ms|s)/.test(await vs.row('Tasks', 'visit').innerText()), 'the result in the tree');
    await vs.page.locator('.codelens-decoration a', { hasText: '✓ up to date' }).waitFor();
    await vs.shoot('run');
    expect(await leftovers(p.dir)).toEqual([]);

    p.write('swage.yaml', `${p.read('swage.yaml')}  other:\n    deps: [vist]\n`);
    await until(async () => (await vs.problems()).some((row) => row.includes('Did you mean "visit"?')), 'the problem');
    await vs.row('Tasks', 'other').waitFor();

    const image = await silentImage();
    p.write('swage.yaml', { tasks: { pull: { image, cmds: ['true'] } } });
    await vs.inline('Tasks', 'pull', 'Run Task', () => vs.status(`pull: pulling ${image}`).waitFor());
    await vs.inline('Tasks', 'pull', 'Stop', () => vs.status('pulling').waitFor({ state: 'detached' }));

    let holdsUploads = true;
    const server = http.createServer(async (request, response) => {
      request.resume();
      if (request.method === 'PUT') await until(() => !holdsUploads, 'the upload to be shown');
      response.writeHead(request.method === 'PUT' ? 200 : 404).end();
    });
    onTestFinished(() => server.close().closeAllConnections());
    const port = await freePort();
    await once(server.listen(port, '127.0.0.1'), 'listening');
    p.write('swage.yaml', {
      caches: { default: { backend: { type: 's3', bucket: 'results', endpoint: `http://127.0.0.1:${port}` } } },
      tasks: { copy: { src: ['swage.yaml'], generates: ['copy'], cmds: ['cp swage.yaml copy'] } },
    });
    await vs.inline('Tasks', 'copy', 'Run Task', () => vs.status('copy: uploading').waitFor());
    holdsUploads = false;
    await vs.status('uploading').waitFor({ state: 'detached' });
    await vs.command('Clean', 'copy');
    await until(() => !p.exists('copy'), 'the clean');
  });
});
