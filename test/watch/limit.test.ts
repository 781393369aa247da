import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { it } from 'vitest';
import { CLI, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

describeWith('userns', 'watch mode with few watches to spare', () => {
  it("reports the system's limit on watches", async () => {
    const folders = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`src/${i}/file`, '']));
    const p = project({ 'swage.yaml': { tasks: { a: { src: ['src'], cmds: ['true'] } } }, ...folders });
    const script = 'echo 5 > /proc/sys/user/max_inotify_watches; exec "$@"';
    const child = spawn('unshare', ['-Ur', 'sh', '-c', script, 'sh', process.execPath, CLI, 'a', '-w', '--no-daemon'], {
      cwd: p.dir,
      env: p.env,
    });
    let said = '';
    child.stderr.on('data', (data) => {
      said += data;
    });
    await until(
      () => said.includes('fs.inotify.max_user_watches'),
      () => said,
    ).finally(() => child.kill());
    await once(child, 'close');
  });
});
