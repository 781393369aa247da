import { once } from 'node:events';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import type { DebugTarget } from '../../schema/debug';
import { hasEnded } from '../../schema/reports';
import { describeContainers, describeEverywhere, HOST, type RuntimeRig } from '../rigs/contract';
import { freePort, isListening, project, until } from '../rigs/project';

const nodeOn = ({ kind }: RuntimeRig) => (kind === 'host' ? {} : { image: 'node:20' });

/** Starts a debug run, as the editor does. */
async function debug(p: ReturnType<typeof project>, request: object) {
  await p.swage(['ls']);
  const { connection } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  const caller = { file: path.join(p.dir, 'swage.yaml'), env: p.env, home: p.home };
  const { id } = await connection.call('run.start', { caller, debug: true, foreground: true, ...request });
  const record = () => connection.call('run.get', { id });
  const seen = new Set<string>();
  return {
    record,
    cancel: () => connection.call('run.cancel', { id }),
    ended: () => until(() => record().then((run) => hasEnded(run.phase) && run), 'the end of the run'),
    async nextTarget(): Promise<DebugTarget> {
      const target = await until(async () => {
        const run = await record();
        if (hasEnded(run.phase)) throw new Error(JSON.stringify(run, null, 1));
        return run.debug.find((each) => !seen.has(each.id));
      }, 'a debug target');
      seen.add(target.id);
      return target;
    },
  };
}

/** Attaches to a process that waits for it, with a breakpoint on a line of `script`, counted from 1. */
async function attach(url: string, script: string, line: number) {
  const socket = new WebSocket(url).on('error', () => {});
  const messages = [];
  socket.on('message', (data) => {
    messages.push(JSON.parse(String(data)));
    // Node does not exit while it has a debugger.
    if (messages.at(-1).method === 'NodeRuntime.waitingForDisconnect') socket.close();
  });
  await once(socket, 'open');
  let count = 0;
  const call = (method: string, params = {}) => {
    const id = ++count;
    socket.send(JSON.stringify({ id, method, params }));
    return until(() => messages.find((message) => message.id === id)?.result, method);
  };
  await call('Debugger.enable');
  await call('NodeRuntime.notifyWhenWaitingForDisconnect', { enabled: true });
  await call('Debugger.setBreakpointByUrl', { url: `file://${script}`, lineNumber: line - 1 });
  await call('Runtime.runIfWaitingForDebugger');
  return {
    resume: () => socket.send(JSON.stringify({ id: 0, method: 'Debugger.resume' })),
    async atBreakpoint(expression: string) {
      const paused = await until(() => messages.find(({ params }) => params?.hitBreakpoints?.length), 'a pause');
      const [{ callFrameId }] = paused.params.callFrames;
      return (await call('Debugger.evaluateOnCallFrame', { callFrameId, expression })).result.value;
    },
  };
}

const WRITE = "let word = 'plain';\nrequire('fs').writeFileSync('out', word);\n";
const MANAGER = "require('child_process').execSync('node write.js');\n";

describeEverywhere('A debug run of a task', (on) => {
  it('stops at the first lines of a child process, outlasts the timeout, and leaves the cache as it was', async () => {
    const write = { ...nodeOn(on), src: ['*.js'], generates: ['out'], cmds: ['node npm-cli.js'] };
    const p = on.project({ 'swage.yaml': { tasks: { write } }, 'npm-cli.js': MANAGER, 'write.js': WRITE });
    await p.swage(['write']);

    const run = await debug(p, { names: ['write'], timeout: '1ms' });
    const target = await run.nextTarget();
    expect(target).toMatchObject({ title: 'write.js', localRoot: p.dir, remoteRoot: p.dir });
    expect(target.url).toContain(`ws://127.0.0.1:${target.port}/`);
    const session = await attach(target.url, `${p.dir}/write.js`, 2);
    expect(await session.atBreakpoint('require("inspector").url()')).toMatch(/^ws:\/\/127\.0\.0\.1:/);
    await session.atBreakpoint('word = "tampered"');
    session.resume();
    expect(await run.ended()).toMatchObject({ phase: 'succeeded', debug: [] });
    expect(p.read('out')).toBe('tampered');
    expect(await isListening(target.port)).toBe(false);

    expect((await p.json(['write'])).tasks[0].phase).toBe('cached');
    expect(p.read('out')).toBe('plain');
  });

  it("reaches another debugger's port, and stops with the run", async () => {
    const port = await freePort();
    const cmd = 'node --inspect-brk=$SWAGE_DEBUG_ADDRESS write.js';
    const write = { ...nodeOn(on), src: ['*.js'], cmds: ['false'], debug: { cmd, port, launch: { type: 'other' } } };
    const p = on.project({ 'swage.yaml': { tasks: { write } }, 'write.js': WRITE });
    const run = await debug(p, { names: ['write'] });
    const target = await run.nextTarget();
    expect(target.launch).toEqual({ type: 'other' });
    const [{ url }] = await (await fetch(`http://127.0.0.1:${target.port}/json/list`)).json();
    expect(url).toContain('write.js');
    await run.cancel();
    expect((await run.ended()).phase).toBe('aborted');
    await until(async () => !(await p.leftovers()).length, 'all to be gone');
  });
});

describeEverywhere('A debug run of a service', (on) => {
  it('takes the place of one that is up, has no health deadline, serves other runs, and ends it', async () => {
    const port = await freePort();
    const api = {
      ...nodeOn(on),
      src: ['*.js'],
      cmd: 'node --watch api.js',
      ports: [`${port}`],
      healthcheck: { cmd: 'node check.js', timeout: '60s' },
    };
    const tasks = {
      ask: {
        needs: ['api'],
        cmds: [`node -e "fetch('http://127.0.0.1:${port}').then((r) => r.text()).then(console.log)"`],
      },
    };
    const files = {
      'swage.yaml': { services: { api }, tasks },
      'api.js': `let word = 'plain';\nrequire('http').createServer((_, answer) => answer.end(word)).listen(${port});\n`,
      'check.js': `require('net').connect(${port}, '127.0.0.1', () => process.exit());\n`,
    };
    const p = on.project(files, { claims: 2 });
    expect((await p.swage(['up'])).code).toBe(0);
    p.write('swage.yaml', p.read('swage.yaml').replace('60s', '1ms'));

    const run = await debug(p, { names: ['api'], up: true });
    const session = await attach((await run.nextTarget()).url, `${p.dir}/api.js`, 2);
    await session.atBreakpoint('word = "debugged"');
    session.resume();
    expect((await p.swage(['ask'])).stdout).toContain('debugged');
    expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe('debugged');
    expect((await p.swage(['restart', 'api'])).stderr).toContain('api is being debugged');
    expect((await run.record()).debug).toHaveLength(1);

    await run.cancel();
    expect(await run.ended()).toMatchObject({ phase: 'canceled', services: [{ phase: 'stopped' }] });
    expect(await isListening(port)).toBe(false);
    await until(async () => !(await p.leftovers()).length, 'all to be gone');
  });

  it("reaches another debugger's port while the program waits, and so is not healthy", async () => {
    const port = await freePort();
    const debugged = { cmd: 'node --inspect-brk=$SWAGE_DEBUG_ADDRESS write.js', port, launch: { type: 'other' } };
    const api = {
      ...nodeOn(on),
      src: ['*.js'],
      cmd: 'false',
      healthcheck: { port: await freePort() },
      debug: debugged,
    };
    const p = on.project({ 'swage.yaml': { services: { api } }, 'write.js': WRITE }, { claims: 1 });
    const run = await debug(p, { names: ['api'], up: true });
    const [{ url }] = await (await fetch(`http://127.0.0.1:${(await run.nextTarget()).port}/json/list`)).json();
    expect(url).toContain('write.js');
    await run.cancel();
    await run.ended();
  });
});

describeContainers('A debug run of a container', (on) => {
  it('says so if the container has no Node', async () => {
    const p = on.project({ 'swage.yaml': { services: { idle: { image: 'busybox', cmd: 'httpd -f -p 8080' } } } });
    const { phase, services } = await (await debug(p, { names: ['idle'], up: true })).ended();
    expect([phase, services[0].error]).toEqual(['failed', expect.stringContaining('its container has no node')]);
  });
});

describe('A debug run', () => {
  it('does not let a paused program run on when it is stopped', async () => {
    const script = `process.on('SIGTERM', () => {});\n${WRITE}`;
    const p = HOST.project({ 'swage.yaml': { tasks: { write: { cmds: ['node write.js'] } } }, 'write.js': script });
    const run = await debug(p, { names: ['write'] });
    await (await attach((await run.nextTarget()).url, `${p.dir}/write.js`, 3)).atBreakpoint('word');
    await run.cancel();
    await run.ended();
    expect([p.exists('out'), await p.leftovers()]).toEqual([false, []]);
  });

  it('says why there is nothing to debug', async () => {
    const p = project({ 'swage.yaml': { tasks: { all: { deps: ['say'] }, say: { cmds: ['echo'] } } } });
    await expect(debug(p, { names: ['all'] })).rejects.toThrow('all cannot be debugged, because it has no commands');
    await expect(debug(p, { names: ['all', 'say'] })).rejects.toThrow('name one task or service to debug');
    const { tasks } = await (await debug(p, { names: ['say'] })).ended();
    expect(tasks[0].notes).toEqual([expect.stringContaining('it ran no Node script')]);
  });
});
