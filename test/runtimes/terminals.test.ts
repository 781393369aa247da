import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { MAIN } from '../../daemon/runtimes/kubernetes/pods/pod-spec';
import { CLUSTER, describeContainers, describeEverywhere, HOST, type RuntimeRig } from '../rigs/contract';
import { describeWith } from '../rigs/suites';
import { clientOf, SIZE } from '../rigs/terminals';

const KEYBOARD = { terminal: SIZE, interactive: true };
const STREAMS = 'for fd in 0 1 2; do if [ -t $fd ]; then printf t; else printf _; fi; done; echo';
const WAIT = 'while :; do sleep 0.05; done';

async function task(on: RuntimeRig, fields: object, files = {}) {
  const p = on.project({ ...files, 'swage.yaml': { tasks: { a: { ...on.where, ...fields } } } });
  const client = await clientOf(p);
  return { p, ...client, run: (request?: object) => client.run('a', request) };
}

describeEverywhere('a task on a terminal', (on) => {
  it('prints to one, finds nothing to read or wait for, and keeps its exit code', async () => {
    const reads = 'read x || echo no input; head -c 1 <&2 2>&- || echo no keys; (: </dev/tty) 2>&- || echo no tty';
    const bytes = "printf 'a\\tb\\377\\377\\0c\\n' >&2";
    const { run } = await task(on, { cmds: [STREAMS, reads, bytes, 'seq 20000; exit 7'] });
    const lines = Array.from({ length: 20_000 }, (_, index) => index + 1);
    const rest = ['no input', 'no keys', 'no tty', 'a\tb\xff\xff\0c', ...lines, ''];
    for (const [request, streams, end] of [
      [{ terminal: SIZE }, '_tt', '\r\n'],
      [{}, '___', '\n'],
    ] as const) {
      const { phase, exitCode, screen } = await (await run(request)).ended();
      const expected = [streams, ...rest].join(end);
      expect([phase, exitCode, screen.slice(0, 100)]).toEqual(['failed', 7, expected.slice(0, 100)]);
      expect(screen === expected).toBe(true);
    }
  });

  it('shows half a line at once, hears of each size, and is stopped gently with nothing left', async () => {
    const traps = `trap 'stty size <&1' WINCH; trap 'sleep 0.2; echo tidied; exit' TERM`;
    const { p, run } = await task(on, { cmds: ['sleep 300 &', `${traps}; stty size <&1; printf half; ${WAIT}`] });
    p.write(path.join(p.home, 'settings.yaml'), { stopGrace: '10m' });
    const a = await run();
    await a.shows('30 100\r\nhalf');
    await Promise.all([a.resize(50, 10), a.resize(60, 20), a.resize(120, 40)]);
    await a.shows('40 120');
    await expect(a.type('x')).rejects.toThrow('takes no input');
    await a.cancel();
    expect(await a.ended()).toMatchObject({ phase: 'aborted', screen: expect.stringMatching(/tidied\r\n$/) });
    expect(await p.leftovers()).toEqual([]);
  });

  it('takes the keyboard: a prompt, a new size, Ctrl-D, raw keys and Ctrl-C', async () => {
    const ask = `${STREAMS}; stty size; printf 'name? '; read x </dev/tty; echo "hello $x"; cat`;
    const raw = 'stty raw -echo; printf keys:; dd bs=1 count=7 2>&- | od -An -tx1; stty sane';
    const { run } = await task(on, { cmds: [ask, raw, `trap 'stty size' WINCH; echo waiting; ${WAIT}`] });
    const a = await run(KEYBOARD);
    await a.shows('ttt\r\n30 100\r\nname? ');
    await a.type('you\r');
    await a.shows('name? you\r\nhello you\r\n');
    await a.type('\x04');
    await a.shows('keys:');
    await a.type(Buffer.of(0x10, 0x11, 0xff, 0x0d, 0x0a, 3, 0));
    await a.shows('10 11 ff 0d 0a 03 00');
    await a.shows('waiting');
    await a.resize(120, 40);
    await a.shows('40 120');
    await a.type('\x03');
    expect(await a.ended()).toMatchObject({ phase: 'failed', exitCode: 130 });
  });

  it('keeps what a command left in the background, also with the keyboard, until a gentle stop', async () => {
    const first = '(until [ -e go ]; do sleep 0.05; done; echo late && : > printed) &';
    const second = `: > go; until [ -e printed ]; do sleep 0.05; done; rm go printed; trap 'echo tidied; exit' TERM; echo on; ${WAIT}`;
    const { p, run } = await task(on, { cmds: [first, second] });
    p.write(path.join(p.home, 'settings.yaml'), { stopGrace: '10m' });
    for (const request of [{ terminal: SIZE }, KEYBOARD]) {
      const a = await run(request);
      await a.shows('on\r\n');
      await a.cancel();
      expect((await a.ended()).screen).toMatch(/tidied\r\n$/);
    }
    expect(await p.leftovers()).toEqual([]);
  });

  it('has its secrets masked, over several lines and between writes', async () => {
    const secrets = [{ from: 'file:key', env: 'KEY' }];
    const cmds = ['echo "<$KEY>"', `printf '<%.4s' "$KEY"; sleep 0.2; echo "\${KEY#????}>"`];
    const { run } = await task(on, { secrets, cmds }, { key: 'one\ntwo\nsix' });
    expect((await (await run()).ended()).screen).toBe('<***>\r\n<***>\r\n');
  });
});

describeEverywhere('the input of a task', (on) => {
  it('is piped whole, from one command to the next, and ends', async () => {
    const cmds = ['read x; echo "first $x"', 'cat > out', 'cat; echo ended'];
    const { p, run } = await task(on, { generates: ['out'], cmds });
    const bytes = randomBytes(3_000_000);
    const a = await run({ interactive: true });
    await a.type(Buffer.concat([Buffer.from('line\n'), bytes.subarray(0, 1_500_000)]));
    await a.type(bytes.subarray(1_500_000), { end: true });
    expect(await a.ended()).toMatchObject({ phase: 'succeeded', screen: 'first line\nended\n' });
    expect(fs.readFileSync(path.join(p.dir, 'out')).equals(bytes)).toBe(true);
  });

  it('need not be read', async () => {
    const { p, run } = await task(on, { cmds: ['head -c 1'] });
    const a = await run({ interactive: true });
    await a.type(Buffer.alloc(3_000_000, 'x'));
    expect(await a.ended()).toMatchObject({ phase: 'succeeded', screen: 'x' });
    const again = await run({ interactive: true });
    await again.type('y');
    expect((await again.ended()).screen).toBe('y');
    expect(await p.leftovers()).toEqual([]);
  });

  it('stays open if the task is continuous', async () => {
    const { run } = await task(on, { continuous: true, cmds: [`${STREAMS}; while read x; do echo "got $x"; done`] });
    for (const [request, streams] of [
      [{}, '___'],
      [{ terminal: SIZE }, 'ttt'],
    ] as const) {
      const a = await run(request);
      await a.shows(streams);
      await a.type('one\n', { end: true });
      await a.type('two\n');
      await a.shows('got two');
      await a.cancel();
      expect((await a.ended()).phase).toBe('aborted');
    }
  });
});

describeContainers('terminals and input', (on) => {
  it.each(['shell-only', 'uid1000'])('work in the image %s', async (image) => {
    const { run } = await task(on, { image, cmds: [`${STREAMS}; read x; echo "got $x."`] });
    expect((await (await run()).ended()).screen).toBe('_tt\r\ngot .\r\n');
    for (const [request, streams] of [
      [KEYBOARD, 'ttt'],
      [{ interactive: true }, '___'],
    ] as const) {
      const a = await run(request);
      await a.shows(streams);
      await a.type('it\n');
      expect(await a.ended()).toMatchObject({ phase: 'succeeded', screen: expect.stringContaining('got it.') });
    }
  });

  it('end with a task that kills every process', async () => {
    const { run } = await task(on, { cmds: ['kill -KILL -1; kill -KILL $$'] });
    for (const request of [{ terminal: SIZE }, KEYBOARD])
      expect((await (await run(request)).ended()).phase).toMatch(/failed|unknown/);
  });
});

describeWith('cluster', 'a warm pod', () => {
  it('serves runs with a terminal and without, and each has its own variables', async () => {
    const { run } = await task(CLUSTER, { cmds: ['echo "$(hostname) $GIT_PAGER."'] });
    const first = (await (await run()).ended()).screen;
    expect(first).toMatch(/ cat\.\r\n$/);
    expect((await (await run({})).ended()).screen).toBe(first.replace('cat.\r', '.'));
    expect((await (await run()).ended()).screen).toBe(first);
  });
});

describeWith('cluster', 'a pod in which no terminal can be made', () => {
  it('gives its task pipes and its input, and says why', async () => {
    const podSpec = {
      volumes: [{ name: 'none', emptyDir: {} }],
      containers: [{ name: MAIN, volumeMounts: [{ name: 'none', mountPath: '/dev/pts' }] }],
    };
    const { run } = await task(CLUSTER, { podSpec, cmds: [`${STREAMS}; head -n 1`] });
    const a = await run(KEYBOARD);
    await a.type('it\n');
    const notes = [expect.stringContaining('it had pipes in place of a terminal')];
    expect(await a.ended()).toMatchObject({ phase: 'succeeded', screen: '___\nit\n', notes });
  });
});

describe('swage shell for a host task', () => {
  it("opens a terminal in the task's folder, with its variables", async () => {
    const { p, connection, caller, screenOf } = await task(HOST, {
      envs: { WHO: 'me', SHELL: '/bin/sh' },
      cmds: ['false'],
    });
    const { id, log } = await connection.call('stream.shell', { caller, name: 'a', terminal: SIZE });
    const type = (text: string) => connection.call('stream.write', { id, data: btoa(text) });
    await type('echo "$WHO in $PWD, $(stty size)"; sleep 300 &\r');
    await screenOf(log).shows(`me in ${p.dir}, 30 100`);
    await connection.call('stream.close', { id });
    expect(await p.leftovers()).toEqual([]);
    const piped = await p.swage(['shell', 'a', '--', 'sh', '-c', 'cat; exit 3'], { input: 'piped' });
    expect(piped).toMatchObject({ code: 3, stdout: 'piped' });
  });
});
