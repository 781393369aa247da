import { expect, it } from 'vitest';
import { REDIS } from '../rigs/cluster';
import { describeContainers, describeEverywhere } from '../rigs/contract';

describeEverywhere('variables', ({ kind, where, project }) => {
  it('are inherited, passed and extended', async () => {
    const envs = { PATH: "it's $(here):$PATH", NEW_PATH: 'lib:${NEW_PATH}' };
    const cmds = ['echo "[$CI] [$AWS_A] [$NAMED] [$NPM_TOKEN] [$JAVA_HOME] [$NEW_PATH]"', 'echo "$PATH"', 'ls -d /'];
    const tasks = { base: { passEnv: ['AWS_*'] }, a: { ...where, extend: 'base', passEnv: ['NAMED'], envs, cmds } };
    const env = {
      CI: 'yes',
      AWS_A: 'a',
      NAMED: 'n',
      NPM_TOKEN: 't',
      JAVA_HOME: 'j',
      PATH: `${process.env.PATH}:/mine`,
    };
    const { code, stdout } = await project({ 'swage.yaml': { tasks } }).swage(['a'], { env });
    expect(stdout).toContain(`[yes] [a] [n] [] [${kind === 'host' ? 'j' : ''}] [lib]`);
    expect(stdout).toContain("it's $(here):/");
    expect([code, stdout.includes('/mine')]).toEqual([0, kind === 'host']);
  });
});

describeContainers('variables', ({ where, project }) => {
  it("extend the image's in a sandbox", async () => {
    const p = project({ 'swage.yaml': { tasks: { a: { ...where, envs: { PATH: 'tools:$PATH' }, cmds: ['true'] } } } });
    const { stdout, stderr } = await p.swage(['shell', 'a', '--', 'sh', '-c', 'echo $PATH']);
    expect(stdout, stderr).toMatch(/^tools:\//);
  });

  it("extend the image's in a service, which stays up when CI changes", async () => {
    const healthcheck = { cmd: 'echo "$PATH [$NEW] $CI" | grep "^/tools:/.* .my. first" && redis-cli ping' };
    const db = { ...REDIS, envs: { NEW: 'my $NEW', PATH: '/tools:${PATH}' }, healthcheck };
    const tasks = { a: { image: 'redis:7', needs: ['db'], cmds: ['redis-cli -h db ping'] } };
    const p = project({ 'swage.yaml': { services: { db }, tasks } });
    for (const [args, CI] of [
      [['up', '--daemon'], 'first'],
      [['a'], 'second'],
      [['down'], ''],
    ] as const) {
      const { code, stderr } = await p.swage([...args], { env: { CI } });
      expect(code, stderr).toBe(0);
    }
  });
});
