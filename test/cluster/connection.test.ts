import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { apiProxy, type Faults } from '../rigs/api-proxy';
import { clusterProject, linesOf, namespace, podGate, succeed } from '../rigs/cluster';
import { until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { clientOf, SIZE } from '../rigs/terminals';

const image = 'busybox';
const [STDIN, STDOUT] = [0, 1];
const COPY = { image, src: ['in'], generates: ['out'], cmds: ['cp in out'] };

async function behindProxy(faults: Faults, a: object = COPY) {
  const ns = namespace();
  const proxy = await apiProxy(ns, faults);
  const p = clusterProject({ 'swage.yaml': { tasks: { a } }, in: randomBytes(300_000) }, { ns });
  const isCopied = () => fs.readFileSync(path.join(p.dir, 'in')).equals(fs.readFileSync(path.join(p.dir, 'out')));
  return { p, proxy, isCopied };
}

/** Lets a fault strike the first `count` large messages of one channel of the commands that hold `part`. */
function strike(fault: 'drop' | 'cut', part: string, channel: number, count = 1) {
  const state = { left: count };
  const message: Faults['message'] = (command, data) => {
    if (!command.includes(part) || data[0] !== channel || data.length < 2000 || !state.left) return undefined;
    state.left--;
    return fault;
  };
  return Object.assign(state, { message });
}

describeWith('cluster', 'a bad connection to the cluster', () => {
  it('loses and repeats no line of a task or its service, and runs a command once', async () => {
    const cuts = strike('cut', 'status', STDOUT, 4);
    const { p, proxy } = await behindProxy({ message: cuts.message });
    const [service, task] = [podGate(p.ns), podGate(p.ns)];
    const db = { image, shell: 'sh', cmd: `trap exit TERM; seq 3; ${service.hold}; seq 4 6; sleep 300 & wait` };
    const cmds = [`echo x >> out; seq 30000; ${task.hold}; seq 30001 40000`];
    p.define({ services: { db }, tasks: { a: { image, needs: ['db'], generates: ['out'], cmds } } });
    const run = p.start(['a', '--verbose']);
    await run.waitFor('| 30000\n');
    proxy.cutAll();
    await service.release();
    await run.waitFor(/^db +\| 6$/m);
    proxy.cutAll();
    await task.release();
    const { code, output, stdout, stderr } = await run.done;
    expect(code, stderr).toBe(0);
    const lines = stdout.match(/(?<=^a +\| ).*/gm);
    expect([lines.length, lines.find((line, index) => line !== `${index + 1}`)]).toEqual([40_000, undefined]);
    expect(output.match(/(?<=^db +\| ).*/gm)).toEqual(['1', '2', '3', '4', '5', '6']);
    expect([p.read('out'), cuts.left]).toEqual(['x\n', 0]);
  });

  it("loses and repeats nothing of a task's terminal or its input", async () => {
    const [down, up] = [strike('cut', 'status', STDOUT, 2), strike('cut', 'part.', STDIN, 2)];
    const message: Faults['message'] = (...both) => down.message(...both) ?? up.message(...both);
    const { p, proxy, isCopied } = await behindProxy({ message });
    const ask = { image, cmds: ['seq 30000; read x; seq $x 40000; exit 3'] };
    p.define({ tasks: { ask, pipe: { image, generates: ['out'], cmds: ['cat > out'] } } });
    const { run } = await clientOf(p);
    const asking = await run('ask', { terminal: SIZE, interactive: true });
    await asking.shows('30000\r\n');
    await asking.type('300');
    await asking.shows('30000\r\n300');
    proxy.cutAll();
    await asking.type('02\r');
    const { exitCode, screen } = await asking.ended();
    const lines = Array.from({ length: 40_000 }, (_, index) => `${index + 1}\r\n`).with(30_000, '30002\r\n');
    expect([exitCode, screen === lines.join('')]).toEqual([3, true]);

    const piping = await run('pipe', { interactive: true });
    await piping.type(fs.readFileSync(path.join(p.dir, 'in')), { end: true });
    expect([(await piping.ended()).phase, isCopied(), down.left, up.left]).toEqual(['succeeded', true, 0, 0]);
  });

  it('is borne when it throttles, fails, forgets a watch and speaks only v4', async () => {
    const statuses = [429, 500, 503];
    const refused = new Set<string>();
    let expired = 0;
    const answer: Faults['answer'] = ({ method, url }, response) => {
      if (url.includes('watch=true')) {
        if (expired++ > 1) return false;
        response.end(`${JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 410 } })}\n`);
        return true;
      }
      if (refused.has(method + url)) return false;
      refused.add(method + url);
      response.writeHead(statuses[refused.size % statuses.length]).end('busy');
      return true;
    };
    const { p, proxy, isCopied } = await behindProxy({ answer, isV4Only: true });
    await succeed(p, 'a', '--no-daemon');
    expect([isCopied(), expired > 2, [...proxy.protocols]]).toEqual([true, true, ['v4.channel.k8s.io']]);
    expect(await p.ns.objects()).toEqual([]);
  });

  it('repeats a transfer that was cut, and fails on one that is short', async () => {
    const [up, down] = [strike('cut', 'tar -xf', STDIN), strike('cut', 'tar -cf', STDOUT)];
    const { p, proxy, isCopied } = await behindProxy({ message: (...m) => up.message(...m) ?? down.message(...m) });
    await succeed(p, 'a');
    expect([isCopied(), up.left, down.left]).toEqual([true, 0, 0]);

    for (const [part, channel] of [
      ['tar -cf', STDOUT],
      ['tar -xf', STDIN],
    ] as const) {
      const before = p.read('out');
      p.write('in', randomBytes(300_000));
      proxy.faults.message = strike('drop', part, channel, Number.POSITIVE_INFINITY).message;
      const [task] = (await p.json(['a'])).tasks;
      expect(task, part).toMatchObject({ phase: 'failed' });
      expect(p.read('out') === before).toBe(true);
      proxy.faults.message = undefined;
      expect((await p.json(['a'])).tasks).toMatchObject([{ phase: 'succeeded' }]);
      expect(isCopied()).toBe(true);
    }
  });

  it('fails an upload that is short where v4 cannot end the input, and makes up for a failed removal', async () => {
    const { message } = strike('drop', 'tar -xf', STDIN, Number.POSITIVE_INFINITY);
    const answer: Faults['answer'] = ({ method }, response) => method === 'DELETE' && !!response.writeHead(409).end();
    const { p, proxy } = await behindProxy({ message, answer, isV4Only: true });
    const [task] = (await p.json(['a'])).tasks;
    expect(task).toMatchObject({ phase: 'failed', error: expect.stringContaining('not all that was sent arrived') });
    expect([p.exists('out'), (await p.ns.objects()).length]).toEqual([false, 2]);
    proxy.faults.answer = undefined;
    await until(async () => !(await p.ns.objects()).length);
  });

  it('renews a token that ends in the middle of a task', async () => {
    const { p, proxy } = await behindProxy({});
    const held = podGate(p.ns);
    p.define({ tasks: { a: { image, generates: ['out'], cmds: [held.hold, 'echo done | tee out'] } } });
    const credential = (token: string) =>
      JSON.stringify({ apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', status: { token } });
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'cat', args: [path.join(p.dir, 'token')] };
    p.write('token', credential(p.ns.token));
    p.ns.writeKubeconfig({ cluster: proxy.cluster, user: { exec } });
    const run = p.start(['a']);
    await held.reached();

    const next = (await p.ns.kubectl('create', 'token', 'user')).trim();
    p.write('token', credential(next));
    let isRenewed = false;
    proxy.faults.answer = ({ headers }, response) => {
      if (headers.authorization !== `Bearer ${next}`) return Boolean(response.writeHead(401).end());
      isRenewed = true;
      return false;
    };
    proxy.cutAll();
    await until(() => isRenewed);
    await held.release();
    const { code, stdout } = await run.done;
    expect([code, linesOf(stdout), p.read('out')]).toEqual([0, ['done'], 'done\n']);
  });
});
