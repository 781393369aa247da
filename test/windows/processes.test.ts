import { expect, it } from 'vitest';
import { cmdTasks, describeOnWindows, holder, windowsProject } from './rig';

/** In the background, where it keeps the task's output open. */
const LEAVE = 'start /b node hold.js';
const WAIT = `const timer = setInterval(() => require('fs').existsSync('held') && clearInterval(timer), 20);`;

async function holding(cmds: string[], files = {}) {
  const held = await holder();
  return { held, p: windowsProject({ 'swage.yaml': { tasks: cmdTasks({ a: { cmds } }) }, ...held.files, ...files }) };
}

describeOnWindows("a task's processes on Windows", () => {
  it('end when the run is canceled, also one whose shell is gone', async () => {
    const { held, p } = await holding([LEAVE, 'node hold.js']);
    const run = p.start(['a']);
    await held.reached(2);
    await p.swage(['cancel']);
    expect((await run.done).output).toContain('aborted');
    await Promise.all([held.ended(0), held.ended(1)]);
  });

  it('end with the task if they still hold its output', async () => {
    const { held, p } = await holding([`${LEAVE} & node wait.js`], { 'wait.js': WAIT });
    const run = p.start(['a']);
    await held.reached();
    expect(await held.answers()).toBe(true);
    expect((await run.done).code).toBe(0);
    await held.ended();
  });

  it("outlive a task that passed if they have let go of its output, as a compiler's daemon does", async () => {
    const leave = `require('child_process').spawn('node', ['hold.js'], { detached: true, stdio: 'ignore' }).unref();`;
    const { held, p } = await holding(['node leave.js'], { 'leave.js': leave });
    expect((await p.swage(['a'])).code).toBe(0);
    await held.reached();
    await p.swage(['daemon', 'stop']);
    expect(await held.answers()).toBe(true);
  });

  it('end when the daemon is killed, and the next command starts another', async () => {
    const { held, p } = await holding(['node hold.js']);
    const run = p.start(['a']);
    await held.reached();
    await p.kill((await p.json(['daemon', 'status'])).pid);
    await held.ended();
    expect((await run.done).output).toContain('lost the connection');
    const again = p.start(['a']);
    await held.reached(2);
    held.release(1);
    expect((await again.done).code).toBe(0);
  });

  it('end when the process that started them is killed', async () => {
    const { held, p } = await holding(['node hold.js']);
    const run = p.start(['a']);
    await held.reached();
    const daemon = (await p.json(['daemon', 'status'])).pid;
    await p.startScript(`
      import { processTable } from '../../daemon/system/windows-processes';
      processTable().then((table) => {
        const newestFirst = table.sort((a, b) => b.startedAt - a.startedAt);
        process.kill(newestFirst.find(({ parent }) => parent === ${daemon}).pid);
      });`).done;
    await held.ended();
    expect((await run.done).code).not.toBe(0);
  });

  it('of a secret provider end when the run is canceled', async () => {
    const held = await holder();
    const a = { secrets: [{ from: 'slow:x', env: 'X' }], cmds: ['echo'] };
    const secretProviders = { slow: { command: ['./slow', '{{ref}}'], timeout: '10m' } };
    const p = windowsProject({
      'swage.yaml': { secretProviders, tasks: cmdTasks({ a }) },
      'slow.cmd': '@node hold.js\r\n',
      ...held.files,
    });
    const run = p.start(['a']);
    await held.reached();
    await p.swage(['cancel']);
    await Promise.all([run.done, held.ended()]);
  });

  it('of a service stay from up until down', async () => {
    const held = await holder();
    const services = cmdTasks({ web: { cmd: 'node hold.js' } });
    const p = windowsProject({ 'swage.yaml': { services }, ...held.files });
    const { code, output } = await p.swage(['up']);
    expect(code, output).toBe(0);
    await held.reached();
    expect(await held.answers()).toBe(true);
    expect((await p.swage(['down'])).code).toBe(0);
    await held.ended();
  });
});
