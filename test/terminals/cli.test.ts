// The CLI in a real terminal.
import { execFileSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { HOST } from '../rigs/contract';
import { freePort, gate, isListening, project, until } from '../rigs/project';
import { terminalIn } from '../rigs/terminal';

const CTRL_C = '\x03';
const tasks = (definitions: object, files = {}) => HOST.project({ 'swage.yaml': { tasks: definitions }, ...files });
const SERVER = `
const [, , name, port] = process.argv;
const size = () => console.log(name, 'has', process.stdout.columns, 'columns');
process.stdout.on('resize', size);
process.stdin.setRawMode(true).on('data', (key) => {
  if (key == 'x') console.log(name, 'gives up'), process.exit(3);
  console.log(name, 'got', String(key));
});
require('net').createServer().listen(port, '127.0.0.1', size);`;

describe.runIf(process.platform === 'linux')('in a terminal', () => {
  it('a task prints to a terminal, reads end-of-file, and leaves a readable log', async () => {
    const held = gate();
    const print = `test -t 1 && printf '\\033[32mgreen\\033[0m\\n10%%\\r20%%'; ${held.hold}; printf '\\r100%%\\n'`;
    const cmds = [print, 'read x || echo "no input, pager $PAGER"', '(: </dev/tty) 2>/dev/null || echo no prompts'];
    const p = tasks({ dep: { src: ['in'], cmds }, a: { deps: ['dep'], cmds: ['stty size <&1'] } }, { in: '' });
    const terminal = terminalIn(p);
    const run = await terminal.run('swage a');
    await terminal.waitFor(/^dep \| 20%$/m);
    held.release();
    expect(await run.ended()).toBe(0);
    const lines = 'green\n100%\nno input, pager cat\nno prompts\n';
    expect(terminal.text()).toContain(`${lines.replace(/^(?=.)/gm, 'dep | ')}a\n30 100\n`);
    expect(terminal.bytes()).toContain('\x1b[32mgreen');
    expect((await p.swage(['logs', 'dep'])).stdout).toBe(lines);
    expect((await p.swage(['dep', '--replay', 'all'])).stdout).toBe(lines.replace(/^(?=.)/gm, 'dep | '));
  });

  it('a task has pipes when the output is piped, and in CI', async () => {
    const terminal = terminalIn(tasks({ a: { cmds: ['test -t 1 || echo "pipes $CI"'] } }));
    await (await terminal.run('swage a | cat; CI=true swage a')).ended();
    expect(terminal.text()).toMatch(/a \| pipes\s*\n[\s\S]*a \| pipes true/);
  });

  it('an interactive task has the keyboard, Ctrl-C too, or what is piped in', async () => {
    const held = gate();
    const ask = { interactive: true, cmds: ['printf "Name? "; read x </dev/tty; echo "hello $x"', held.hold] };
    const terminal = terminalIn(tasks({ ask, upper: { cmds: ['tr a-z A-Z'] } }));
    const run = await terminal.run('swage ask');
    await terminal.waitFor('Name?');
    terminal.type('you\r');
    await terminal.waitFor('Name? you\nhello you');
    await held.reached();
    expect(terminal.bytes()).toContain('hello you\r\n');
    terminal.type(CTRL_C);
    expect(await run.ended()).toBe(130);
    expect(await (await terminal.run('echo piped | swage run -i upper')).ended()).toBe(0);
    expect(terminal.text()).toMatch(/^PIPED$/m);
  });

  it('a job in the background leaves the keyboard alone', async () => {
    const terminal = terminalIn(tasks({ dev: { continuous: true, cmds: ['echo "work"ed'] } }));
    expect(await (await terminal.run('swage dev & wait $!')).ended()).toBe(0);
    expect(terminal.text()).toContain('worked');
  });

  it('attach joins a detached task, and leaves it running', async () => {
    const p = tasks({ dev: { continuous: true, cmds: ['node server.js dev 0'] } }, { 'server.js': SERVER });
    const terminal = terminalIn(p);
    await (await terminal.run('swage dev -d')).ended();
    await until(async () => (await p.swage(['logs', 'dev'])).stdout.includes('columns'), 'it to start');
    terminal.resize(70, 30);
    const run = await terminal.run('swage attach dev');
    await terminal.waitFor('dev has 70 columns');
    terminal.type('k');
    await terminal.waitFor('dev got k');
    terminal.type(CTRL_C);
    expect(await run.ended()).toBe(0);
    expect((await p.json(['runs'])).runs[0].phase).toBe('running');
    expect(await p.swage(['attach', 'other'])).toMatchObject({
      code: 127,
      stderr: expect.stringContaining('These are: dev'),
    });
  });

  async function twoServers() {
    const ports = [await freePort(), await freePort()];
    const server = (name: string, port: number) => ({ continuous: true, cmds: [`node server.js ${name} ${port}`] });
    const p = tasks({ api: server('api', ports[0]), web: server('web', ports[1]) }, { 'server.js': SERVER });
    const terminal = terminalIn(p);
    const settings = () => execFileSync('stty', ['-g', '-F', terminal.device], { encoding: 'utf8' });
    const before = settings();
    const run = await terminal.run('swage api web --watch');
    await terminal.waitFor(/› api +running │.*\n› web +running │[\s\S]* has 73 columns/);

    await terminal.waitFor('api has 73 columns');
    await until(() => isListening(ports[1]), 'the second server');
    const isAsBefore = () => terminal.screen.buffer.active.type === 'normal' && settings() === before;
    const isAllGone = async () => !(await p.leftovers()).some((command) => command.includes('server.js'));
    return { terminal, run, ports, isAsBefore, isAllGone };
  }

  it('several servers get a list, with keys to switch, type, restart, stop and quit', async () => {
    const { terminal, run, ports, isAsBefore, isAllGone } = await twoServers();
    terminal.type('\x1b[B\rq');
    expect(await terminal.waitFor('web got q')).not.toContain('api has');
    terminal.resize(120, 30);
    await terminal.waitFor('web has 88 columns');
    terminal.type('x');
    await terminal.waitFor(/✗ web +failed/);
    terminal.type('\x1ar');
    await terminal.waitFor(/› web +running[\s\S]*web gives up[\s\S]*started again[\s\S]*columns/);
    terminal.type('\rx');
    await terminal.waitFor(/✗ web +failed/);
    terminal.type('\x1aks');
    await terminal.waitFor(/api +stopped/);
    expect(await isListening(ports[0])).toBe(false);
    terminal.type('q');
    expect(await run.ended()).toBe(0);
    expect(terminal.text()).toContain('web | web gives up');
    expect([isAsBefore(), await isAllGone()]).toEqual([true, true]);
  });

  it.each(['Ctrl-C', 'kill -9', 'a closed terminal'])('nothing is left after %s', async (how) => {
    const { terminal, ports, isAsBefore, isAllGone } = await twoServers();
    expect([isAsBefore(), await isAllGone()]).toEqual([false, false]);
    if (how === 'Ctrl-C') terminal.type(CTRL_C);
    else if (how === 'kill -9') process.kill(terminal.job(), 'SIGKILL');
    else terminal.close();
    await until(isAllGone, 'the servers to end');
    if (how !== 'a closed terminal') await until(isAsBefore, 'the terminal to be put right');
    expect(await Promise.all(ports.map(isListening))).toEqual([false, false]);
  });
});

it('an interactive task takes piped bytes, prints them bare, and is never cached', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { interactive: true, src: ['in'], cmds: ['cat'] } } }, in: '' });
  for (const input of ['first', 'x'.repeat(1_000_000)])
    expect(await p.swage(['a'], { input })).toMatchObject({ code: 0, stdout: input });
});
