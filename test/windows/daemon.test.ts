import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { cmdTasks, describeOnWindows, holder, windowsProject } from './rig';

const STATUS = ['daemon', 'status'];
const FILES = { 'swage.yaml': { tasks: cmdTasks({ a: { cmds: ['echo a'] }, held: { cmds: ['node hold.js'] } }) } };

/** Serves a pipe, greets as the newest of daemons, and prints all that it is sent. */
const serving = (pipe: string) => `
  require('net').createServer((socket) => {
    require('readline').createInterface(socket.on('error', () => {})).on('error', () => {}).on('line', (line) => {
      const { id, method } = JSON.parse(line);
      console.log(method);
      socket.write(JSON.stringify({ jsonrpc: '2.0', id, result: { version: '99.0.0', builtAt: 1, pid: 1 } }) + '\\n');
    });
  }).on('error', function () {
    // Its last server has yet to end.
    setTimeout(() => this.listen(${JSON.stringify(pipe)}), 20);
  }).listen(${JSON.stringify(pipe)}, () => console.log('listening'));`;

const calling = (pipe: string, method: string, then = 'process.exit(0)') => `
  import { Connection } from '../../daemon/client/connection';
  new Connection(require('net').connect(${JSON.stringify(pipe)})).call('${method}', {}).then((result) => { ${then} });`;

describeOnWindows('the daemon on Windows', () => {
  it('serves commands that come together, and stops on request', async () => {
    const p = windowsProject(FILES);
    const runs = await Promise.all([p.swage(['a']), p.swage(['a']), p.swage(['a'])]);
    expect(runs).toMatchObject([{ code: 0 }, { code: 0 }, { code: 0 }]);
    expect(await p.json(STATUS)).toMatchObject({ running: true, socket: expect.stringContaining('\\\\.\\pipe\\') });
    await p.swage(['daemon', 'stop']);
    expect(await p.json(STATUS)).toMatchObject({ running: false });
  });

  it("tells nothing to a program that has taken a dead daemon's pipe", async () => {
    const p = windowsProject(FILES);
    await p.swage(['a']);
    const dead = await p.json(STATUS);
    await p.kill(dead.pid);
    const stranger = p.startScript(serving(dead.socket));
    await stranger.waitFor('listening');
    expect((await p.swage(['a'])).code).toBe(0);
    expect((await p.json(STATUS)).socket).not.toBe(dead.socket);
    stranger.child.kill('SIGKILL');
    expect(new Set((await stranger.done).stdout.trim().split('\n'))).toEqual(new Set(['listening', 'hello']));
  });

  it('asks the daemon of the first release to retire', async () => {
    const p = windowsProject(FILES);
    await p.swage(['a']);
    const pipe = `\\\\.\\pipe\\swage-${path.parse(p.pipeNote()).name}`;
    await p.swage(['daemon', 'stop']);
    const first = p.startScript(serving(pipe));
    await first.waitFor('listening');
    expect((await p.swage(['a'])).code).toBe(0);
    await first.waitFor('daemon.retire');
    first.child.kill('SIGKILL');
    expect((await first.done).stdout).toBe('listening\ndaemon.retire\n');
  });

  it('finishes its runs beside its successor when it has retired', async () => {
    const held = await holder();
    const p = windowsProject({ ...FILES, ...held.files });
    const run = p.start(['held']);
    await held.reached();
    const retired = await p.json(STATUS);
    await p.startScript(calling(retired.socket, 'daemon.retire')).done;
    expect((await p.swage(['a'])).code).toBe(0);
    const { socket } = await p.json(STATUS);
    expect(socket).not.toBe(retired.socket);
    held.release();
    expect((await run.done).code).toBe(0);
    expect(await p.json(STATUS)).toMatchObject({ running: true, socket });
  });

  it('can be found again when its note is deleted during a run', async () => {
    const held = await holder();
    const p = windowsProject({ ...FILES, ...held.files });
    const run = p.start(['held']);
    await held.reached();
    const note = p.pipeNote();
    fs.rmSync(note);
    await expect.poll(() => fs.statSync(note).size, { timeout: 60_000 }).toBeGreaterThan(0);
    await p.swage(['cancel']);
    expect((await run.done).output).toContain('aborted');
  });

  it('serves the language server on a pipe of its own', async () => {
    const p = windowsProject(FILES);
    await p.swage(['a']);
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params: { capabilities: {} } });
    const greet = `const stream = require('net').connect(result.socket).on('data', (data) => process.stdout.write(data));
      stream.write(${JSON.stringify(`Content-Length: ${body.length}\r\n\r\n${body}`)});`;
    await p.startScript(calling((await p.json(STATUS)).socket, 'lsp.open', greet)).waitFor('hoverProvider');
  });
});
