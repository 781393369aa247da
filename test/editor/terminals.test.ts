import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

/** Tells its size, and repeats what it is told. */
const SERVER = `const [, , name] = process.argv;
const tell = () => console.log(name, 'has', process.stdout.columns, 'columns in', process.pid);
tell();
process.stdout.on('resize', tell);
process.stdin.on('data', (line) => console.log(name, 'read', String(line).trim()));
`;
const PROGRESS = `process.stdout.write('10%\\r\\x1b[K50%');
const timer = setInterval(() => {
  if (!require('fs').existsSync('go')) return;
  clearInterval(timer);
  console.log('\\r\\x1b[Kfetched');
}, 20);
`;

describeWith(['editor'], 'Terminals of runs', () => {
  it('give tasks their size, a progress bar and the keyboard', async () => {
    const tasks = {
      fetch: { cmds: ['node progress.js'] },
      size: { deps: ['fetch'], cmds: ["node -p \"'='.repeat(process.stdout.columns) + 'wrapped'\""] },
      ask: { cmds: ['printf "Name? "; read name; echo "Hello, $name"; test -n "$name"'] },
      nap: { interactive: true, cmds: ['trap "echo caught" INT; echo napping; read a; read b'] },
    };
    const p = project({ 'swage.yaml': { tasks }, 'progress.js': PROGRESS });
    const vs = await editorOn(p);
    await vs.openFile('swage.yaml');

    await vs.command('Run Task', 'size');
    await vs.waitForTerminal(/^fetch \| 50%$/);
    p.write('go', '');
    expect(await vs.waitForTerminal('2 succeeded')).toMatch(/^fetch \| fetched\nsize\n={90,}\nwrapped\n/);
    await vs.command('Show Log', 'fetch');
    expect(await vs.waitForTerminal('fetch succeeded')).toMatch(/^fetched\n/);

    await vs.command('Run Task', 'ask');
    await vs.waitForTerminal('1 failed');
    await vs.clickLens('Run Interactively');
    await vs.waitForTerminal(/^Name\?$/);
    await vs.page.locator('.xterm.focus').waitFor();
    await vs.page.keyboard.type('Ada\n');
    expect(await vs.waitForTerminal('1 succeeded')).toContain('Name? Ada\nHello, Ada');

    await vs.command('Run Task', 'nap');
    await vs.waitForTerminal('napping');
    await vs.terminalType('');
    await vs.page.keyboard.press('Control+c');
    await vs.waitForTerminal('caught');
    await vs.runCommand('Terminal: Kill the Active Terminal Instance');
    await until(async () => (await p.json(['runs'])).runs[0].phase === 'aborted', 'the run to end');
  });

  it('are one for each long-running thing, which take keys, follow a restart and come back after a reload', async () => {
    const server = (name: string) => ({ continuous: true, needs: ['api'], cmds: [`node server.js ${name}`] });
    const services = { api: { cmd: 'node server.js api', healthcheck: { log: 'columns' } } };
    const tasks = { web: server('web'), docs: server('docs'), dev: { deps: ['web', 'docs'] } };
    const p = project({ 'swage.yaml': { services, tasks }, 'server.js': SERVER });
    const vs = await editorOn(p);
    const tab = (name: string) => vs.page.locator('.terminal-tabs-entry').getByText(name, { exact: true });
    // A terminal comes to the front as it opens, and so would undo a click on another.
    const show = async (name: string) => {
      for (const each of ['web', 'docs', 'api']) await tab(each).waitFor();
      await until(async () => {
        await tab(name).click();
        return (await vs.terminalText()).includes(`${name} has`);
      }, `the terminal of ${name}`);
    };
    const answers = async (name: string, word: string) => {
      await show(name);
      await vs.terminalType(`${word}\n`);
      return vs.waitForTerminal(`${name} read ${word}`);
    };

    await vs.command('Watch Task', 'dev');
    for (const name of ['web', 'docs', 'api']) expect(await answers(name, 'hello')).not.toContain('|');
    await vs.page.setViewportSize({ width: 900, height: 900 });
    await vs.waitForTerminal(/read hello\n(.*\n)*api has \d\d columns/);
    await vs.shoot('terminals');

    const [, pid] = /columns in (\d+)/.exec(await vs.terminalText());
    await p.swage(['restart', 'api']);
    await vs.waitForTerminal(new RegExp(`^api has \\d+ columns in (?!${pid}\\b)`));
    await answers('api', 'again');

    await vs.reload();
    await answers('api', 'back');
    await show('web');
    await vs.terminalType('');
    await vs.page.keyboard.press('Control+c');
    await vs.waitForTerminal('web aborted');
    await answers('docs', 'still');
  });
});
