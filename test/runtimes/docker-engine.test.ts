import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { REDIS } from '../rigs/cluster';
import { containersOf, docker, leftovers } from '../rigs/docker';
import { gate, phasesOf, project, STACK_TRACE } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const task = (fields: object, root = {}) =>
  project({ 'swage.yaml': { ...root, tasks: { a: { image: 'busybox', cmds: ['true'], ...fields } } } });

describeWith('docker', 'the Docker engine', () => {
  it('pulls an image that it lacks, and says so', async () => {
    // No other test uses this name, so removing it disturbs none.
    const image = '127.0.0.1:5000/library/pause:1';
    await docker('rmi', image).catch(() => {});
    const { code, output } = await task({ image }).swage(['a']);
    expect([code, output]).toEqual([0, expect.stringMatching(/pull/i)]);
  });

  it('names an image that cannot be pulled', async () => {
    const p = task({ image: '127.0.0.1:5000/no-such-image:1' });
    const { code, stdout, stderr } = await p.swage(['a', '--json']);
    expect(JSON.parse(stdout).tasks).toMatchObject([
      { phase: 'scheduling-failed', error: expect.stringContaining('no-such-image:1') },
    ]);
    expect(stderr).not.toMatch(STACK_TRACE);
    expect([code, await leftovers(p.dir)]).toEqual([1, []]);
  });

  it("pulls with the user's registry credentials", async () => {
    const offered = new Set();
    const registry = http.createServer((request, response) => {
      offered.add(request.headers.authorization);
      response.writeHead(request.headers.authorization ? 404 : 401, { 'www-authenticate': 'Basic realm="test"' }).end();
    });
    await once(registry.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void registry.close());
    const host = `127.0.0.1:${registry.address().port}`;
    const auth = Buffer.from('user:dummy').toString('base64');
    const p = task({ image: `${host}/private:1` });
    p.write(path.join(p.env.DOCKER_CONFIG, 'config.json'), JSON.stringify({ auths: { [host]: { auth } } }));
    await p.swage(['a']);
    expect([...offered]).toContain(`Basic ${auth}`);
  });

  it('is found through the active Docker context', async () => {
    const held = gate();
    const p = task({ mounts: [held.mount], cmds: [held.hold] });
    const folder = path.join(p.env.DOCKER_CONFIG, 'contexts/meta', createHash('sha256').update('vm').digest('hex'));
    const meta = { Name: 'vm', Metadata: {}, Endpoints: { docker: { Host: process.env.DOCKER_HOST } } };
    p.write(path.join(folder, 'meta.json'), JSON.stringify(meta));
    p.write(path.join(p.env.DOCKER_CONFIG, 'config.json'), JSON.stringify({ currentContext: 'vm' }));
    p.start(['a'], { env: { DOCKER_HOST: undefined } });
    await held.reached();
    expect(await containersOf(p.dir)).not.toEqual([]);
  });

  it("is found through an environment's host", async () => {
    const p = task({}, { environments: { other: { docker: { host: process.env.DOCKER_HOST } } } });
    const env = { DOCKER_HOST: `unix://${p.dir}/absent.sock` };
    expect((await p.json(['a', '--env', 'other'], { env })).phase).toBe('succeeded');
  });

  it('applies CPU and memory limits, and shows the task in ps', async () => {
    const held = gate();
    const p = task({ resources: { cpus: '500m', memory: '64Mi' }, mounts: [held.mount], cmds: [held.hold] });
    p.start(['a']);
    await held.reached();
    const format = '{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}}';
    expect(await docker('inspect', '--format', format, ...(await containersOf(p.dir)))).toContain('500000000 67108864');
    expect((await p.json(['ps'])).workloads).toMatchObject([{ kind: 'task', name: 'a' }]);
  });

  it('names an out-of-memory kill', async () => {
    const { tasks } = await task({
      resources: { memory: '64Mi' },
      cmds: ['dd if=/dev/zero of=/dev/null bs=256M count=1'],
    }).json(['a']);
    expect(tasks).toMatchObject([{ phase: 'failed', error: expect.stringMatching(/memory/i) }]);
  });

  it.each([
    ['daemon', []],
    ['--no-daemon run', ['--no-daemon']],
  ])('is swept by the next command of what a killed %s left', async (_, flags) => {
    const held = gate();
    const limits = { network: { allow: ['example.test'] }, secrets: [{ from: 'env:PATH', env: 'S' }] };
    const p = task({ ...limits, needs: ['db'], mounts: [held.mount], cmds: [held.hold] }, { services: { db: REDIS } });
    const secrets = () =>
      fs.readdirSync(p.env.SWAGE_RUNTIME_DIR, { recursive: true }).filter((name) => /secrets_/.test(name));
    const run = p.start(['a', ...flags]);
    await held.reached();
    process.kill(flags.length ? run.child.pid : (await p.json(['daemon', 'status'])).pid, 'SIGKILL');
    await run.done;
    expect([(await leftovers(p.dir)).length, secrets().length]).toEqual([5, 2]);
    await p.swage(['ls', ...flags]);
    expect([await leftovers(p.dir), secrets()]).toEqual([[], []]);
    expect(phasesOf((await p.json(['runs', ...flags])).runs[0])).toEqual({ a: 'unknown' });
    held.release();
    expect((await p.swage(['a', ...flags])).code).toBe(0);
  });
});
