import { expect, it } from 'vitest';
import { cmdTasks, describeOnWindows, onWindows, SEARCH_PATH, SHOW, windowsProject } from './rig';

const NO_DAEMON = '--no-daemon';
const ARGUMENTS = ['plain', 'a b', '', 'say "hi"', 'C:\\a b\\', 'a&b|c>d', '^(x)', "it's", '%OS%', '100%'];

const shownIn = (p: ReturnType<typeof windowsProject>) => JSON.parse(p.read('shown.json'));
const named = (env: object, name: string) => Object.entries(env).filter(([each]) => each.toUpperCase() === name);

describeOnWindows('commands on Windows', () => {
  it('runs npm under PowerShell, on a machine that allows no scripts', async () => {
    const p = windowsProject(
      {
        'swage.yaml': { tasks: { build: { passEnv: ['npm_config_*'], cmds: ['npm run build'] } } },
        'package.json': JSON.stringify({ scripts: { build: 'node show.js' } }),
        ...SHOW,
      },
      { npm_config_update_notifier: 'false' },
    );
    const { code, output } = await p.swage(['build', NO_DAEMON]);
    expect(code, output).toBe(0);
    expect(shownIn(p).cwd).toBe(onWindows(p.dir));
  });

  it("passes arguments and a program's exit code through PowerShell", async () => {
    const p = windowsProject({
      'swage.yaml': { tasks: { a: { cmds: ['Write-Output "two `"words`""\nnode show.js'] } } },
      'show.js': `${SHOW['show.js']} process.exitCode = 7;`,
    });
    const { output } = await p.swage(['a', NO_DAEMON, '--', ...ARGUMENTS, '$HOME']);
    expect(output).toContain('two "words"');
    expect(output).toContain('code 7');
    expect(shownIn(p).args).toEqual([...ARGUMENTS, '$HOME']);
  });

  it("keeps PowerShell 7's modules from Windows PowerShell", async () => {
    const own = ['C:\\Program Files\\WindowsPowerShell\\Modules', 'C:\\SQL Server\\Tools\\PowerShell\\Modules\\'];
    const p = windowsProject({
      'swage.yaml': { tasks: cmdTasks({ a: { cmds: ['node show.js'] } }) },
      'seven/pwsh.exe': '',
      ...SHOW,
    });
    const ofSeven = ['C:\\me\\Documents\\PowerShell\\Modules', `${onWindows(p.dir)}\\seven\\Modules`];
    await p.swage(['a', NO_DAEMON], { PSMODULEPATH: ['C:\\mine', ...ofSeven, ...own].join(';') });
    expect(shownIn(p).env.PSMODULEPATH).toBe(['C:\\mine', ...own].join(';'));
  });

  it('passes arguments to a script of package.json as they are', async () => {
    const p = windowsProject({ 'package.json': JSON.stringify({ scripts: { show: 'node show.js' } }), ...SHOW });
    const { output } = await p.swage(['show', NO_DAEMON, '--', ...ARGUMENTS]);
    expect(p.exists('shown.json'), output).toBe(true);
    expect(shownIn(p).args).toEqual(ARGUMENTS);
  });

  it('runs commands in order in their folder, logs both streams and stops at a failure', async () => {
    const cmds = ['cd', `node -e "console.error('größe')"`, 'exit 3', 'echo late'];
    const p = windowsProject({ 'swage.yaml': { tasks: cmdTasks({ a: { cmds } }) } });
    const run = await p.json(['a']);
    expect(run.tasks).toMatchObject([{ phase: 'failed', exitCode: 3 }]);
    const { stdout } = await p.swage(['logs', 'a']);
    expect(stdout).toContain(`${onWindows(p.dir)}\n`);
    expect(stdout).toMatch(/^größe$/m);
    expect(stdout).not.toContain('late');
  });

  it('refuses a command of which cmd.exe would run only a part', async () => {
    const p = windowsProject({ 'swage.yaml': { tasks: cmdTasks({ a: { cmds: ['echo one\nexit 1'] } }) } });
    const { code, output } = await p.swage(['a', NO_DAEMON]);
    expect([code, output]).toEqual([1, expect.stringContaining('only the first line')]);
  });

  it('gives piped input to an interactive task', async () => {
    const cmds = [`node -e "process.stdin.pipe(fs.createWriteStream('got'))"`];
    const p = windowsProject({ 'swage.yaml': { tasks: cmdTasks({ a: { interactive: true, cmds } }) } });
    expect((await p.swage(['a'], {}, 'one\ntwo\n')).code).toBe(0);
    expect(p.read('got')).toBe('one\ntwo\n');
  });

  it('takes any spelling of a name for the same variable', async () => {
    const a = {
      envs: { COPY: '${PATH}', PATH: 'C:\\tools;${PATH}', temp: 'C:\\mine', FROM_FILE: '${JOINED}', TARGET: '${os}' },
      secrets: [{ from: 'env:API_TOKEN', env: 'Tmp' }],
      inputEnv: ['STAGE'],
      cmds: ['node show.js'],
    };
    const p = windowsProject(
      { 'swage.yaml': { envs: { os: 'linux' }, tasks: cmdTasks({ a }) }, '.env': 'JOINED=${STAGE}-1', ...SHOW },
      { Api_Token: 'the-secret-value', stage: 'test', OS: 'Windows_NT' },
    );
    const { code, output } = await p.swage(['a']);
    expect(code, output).toBe(0);
    const { env } = shownIn(p);
    expect(env).toMatchObject({ COPY: SEARCH_PATH, FROM_FILE: 'test-1', STAGE: 'test', TARGET: 'linux' });
    expect(['PATH', 'TEMP', 'TMP'].flatMap((name) => named(env, name))).toEqual([
      ['PATH', `C:\\tools;${SEARCH_PATH}`],
      ['temp', 'C:\\mine'],
      ['Tmp', 'the-secret-value'],
    ]);
  });

  it('asks a secret provider that is a batch file, and none that lies in the checkout', async () => {
    const a = { secrets: [{ from: 'vault:a b&c', env: 'TOKEN' }], cmds: ['node show.js'] };
    const secretProviders = { vault: { command: ['vault', 'read', '{{ref}}'] } };
    const p = windowsProject({
      'swage.yaml': { secretProviders, tasks: cmdTasks({ a }) },
      'vault.cmd': '@echo from the checkout\r\n',
      'my tools/vault.cmd': '@node "%~dp0vault.js" %*\r\n',
      'my tools/vault.js': 'console.log(JSON.stringify(process.argv.slice(2)))',
      ...SHOW,
    });
    expect((await p.swage(['a', NO_DAEMON])).output).toContain('vault was not found');
    const { code, output } = await p.swage(['a', NO_DAEMON], { Path: `${onWindows(p.dir)}\\my tools;${SEARCH_PATH}` });
    expect(code, output).toBe(0);
    expect(shownIn(p).env.TOKEN).toBe('["read","a b&c"]');
  });

  it("leaves the path of an engine's socket as it is, and gives other mounts their drive", async () => {
    const mounts = ['/var/run/docker.sock:/var/run/docker.sock', '//var/run/docker.sock:/d.sock', 'C:\\data', 'a:/a'];
    const { stdout } = await windowsProject({ none: '' }).startScript(`
      import { parseMount } from '../../daemon/analysis/keys/fields';
      const parsed = ${JSON.stringify(mounts)}.map((text) => parseMount(text, 'D:\\\\work', 'C:\\\\me'));
      console.log(JSON.stringify(parsed.map(({ hostPath, containerPath }) => [hostPath, containerPath])));`).done;
    expect(JSON.parse(stdout)).toEqual([
      ['/var/run/docker.sock', '/var/run/docker.sock'],
      ['/var/run/docker.sock', '/d.sock'],
      ['C:\\data', '/c/data'],
      ['D:\\work\\a', '/a'],
    ]);
  });
});
