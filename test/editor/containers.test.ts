import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { kubectl } from '../rigs/cluster';
import { editorOn } from '../rigs/editor';
import { freePort, isListening, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const SERVICES = 'Services and Pods';

const buildFile = (port: number, namespace: string) => `references:
  app: app

services:
  redis:
    image: redis:7
    ports: ["${port}:6379"]
    healthcheck:
      cmd: redis-cli ping

tasks:
  migrate:
    image: busybox
    src: [app/main.ts]
    cmds:
      - echo migrated
  serve:
    image: busybox
    deps: [migrate]
    needs: [redis]
    cmds:
      - echo before; until [ -e go ]; do sleep 0.1; done; echo after; sleep 300

environments:
  cluster:
    kubernetes: { context: testbed, namespace: ${namespace} }
`;
const COMPILE = {
  image: 'busybox',
  src: ['main.ts'],
  cmds: ['echo clue > scratch; echo "main.ts(3,7): error TS2322: No good."; exit 2'],
};

/** A release is marked when it has drifted, shown as a diff, and mended. */
async function mendsRelease(p, vs, namespace: string) {
  const settings = (verb: string, ...args: string[]) => kubectl(['-n', namespace, verb, 'configmap/settings', ...args]);
  await vs.runCommand('View: Close All Editors');
  p.write('app.yaml', {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'settings' },
    data: { colour: 'green' },
  });
  p.write('swage.yaml', {
    services: { shop: { manifests: ['app.yaml'] } },
    environments: { cluster: { kubernetes: { context: 'testbed', namespace } } },
  });
  await vs.inline(SERVICES, 'shop', 'Start Service', () => vs.rowShows(SERVICES, 'shop', 'ready'));

  await settings('patch', '-p', '{"data":{"colour":"purple"}}');
  await vs.rowShows(SERVICES, 'shop', 'drifted');
  await vs.inline(SERVICES, 'shop', 'Compare Release with Cluster', () =>
    vs.page
      .locator('.monaco-diff-editor', { hasText: /purple/ })
      .filter({ hasText: /green/ })
      .waitFor(),
  );
  await vs.shoot('release-diff');

  await vs.inline(SERVICES, 'shop', 'Restart Service', () =>
    until(async () => !(await vs.row(SERVICES, 'shop').textContent()).includes('drifted')),
  );
  await vs.rowShows(SERVICES, 'shop', 'ready');
  expect(await settings('get', '-o', 'jsonpath={.data.colour}')).toBe('green');

  await settings('delete');
  await vs.page
    .locator('.notification-list-item', { hasText: 'Service shop: ConfigMap/settings is missing' })
    .waitFor();
}

// Each pass takes over a minute, and run.test.ts has Docker in the editor too.
const ENGINES = process.env.SWAGE_QUICK === '1' ? (['cluster'] as const) : (['docker', 'cluster'] as const);

for (const need of ENGINES) {
  describeWith(['editor', need], `the editor on ${need}`, () => {
    it(`manages services, terminals, failures and a reload on ${need}${need === 'cluster' ? ', and a release' : ''}`, async () => {
      const [port, namespace] = [await freePort(), `demo-${randomUUID().slice(0, 4)}`];
      onTestFinished(
        () => void execFileSync('kubectl', ['delete', 'namespace', namespace, '--wait=false', '--ignore-not-found']),
      );
      const p = project({
        'swage.yaml': buildFile(port, namespace),
        'app/swage.yaml': { tasks: { compile: COMPILE } },
        'app/main.ts': '\n\nconst x: number = "";\n',
        '.vscode/tasks.json': JSON.stringify({
          version: '2.0.0',
          tasks: [
            {
              label: 'Compile',
              type: 'swage',
              task: 'app:compile',
              problemMatcher: ['$tsc'],
              group: { kind: 'build', isDefault: true },
            },
          ],
        }),
      });
      const vs = await editorOn(p);
      const { page } = vs;
      await vs.openFile('swage.yaml');
      await vs.openView('Swage');
      if (need === 'cluster') {
        await vs.status('Swage: Docker').click();
        await vs.pick('cluster');
        await vs.status('Swage: cluster').waitFor();
      }

      await vs.inline(SERVICES, 'redis', 'Start Service', () => vs.rowShows(SERVICES, 'redis', 'ready'));
      await vs.row(SERVICES, `127.0.0.1:${port}`).waitFor();
      await until(() => isListening(port));
      const opening = Promise.all([
        page.context().waitForEvent('page'),
        page.context().waitForEvent('request', (request) => request.url().includes(String(port))),
      ]);
      await vs.inline(SERVICES, `127.0.0.1:${port}`, 'Open in Browser', () => opening);
      const [tab, opened] = await opening;
      expect(opened.isNavigationRequest()).toBe(true);
      // Behind another tab, the editor draws one frame a second.
      await tab.close();
      await vs.inline(SERVICES, 'redis', 'Show Service or Pod Log', () =>
        vs.waitForTerminal('Ready to accept connections'),
      );

      await vs.runCommand('Tasks: Run Build Task');
      await until(
        async () => (await vs.problems()).some((problem) => /No good.*line 3 and character 7/.test(problem)),
        'the compiler error',
      );
      await page.locator('.markers-panel .monaco-list-row', { hasText: 'No good' }).dblclick();
      await page.locator('.monaco-editor[data-uri$="app/main.ts"]', { hasText: 'const x' }).waitFor();

      await vs.command('Run On…', 'app:compile', need === 'cluster' ? 'cluster' : 'default');
      await page.getByRole('button', { name: 'Open Shell Where It Failed' }).click({ timeout: 60_000 });
      await vs.waitForTerminal(/app [#$]/);
      await vs.terminalType('cat scratch\n');
      await vs.waitForTerminal('clue');
      await vs.inline(SERVICES, 'app:compile', 'Remove Kept Container', () =>
        vs.row(SERVICES, 'app:compile').waitFor({ state: 'detached' }),
      );

      await vs.inline('Tasks', 'serve', 'Run Task', () => vs.rowShows('Tasks', 'serve', 'running'));
      await vs.waitForTerminal(/^before$/m);
      await vs.reload();
      await vs.waitForTerminal(/migrated[\s\S]*before|before[\s\S]*migrated/);
      await vs.status('1 running').waitFor();
      await vs.openView('Swage');
      if (need === 'cluster') {
        await vs.rowShows(SERVICES, 'redis', 'unknown');
        await vs.row(SERVICES, 'Connect to the cluster').click();
      }
      await vs.inline(SERVICES, 'serve', 'Attach Terminal', async () => {
        await vs.waitForTerminal(/project [#$]/);
      });
      await vs.terminalType('touch go; stty size\n');
      const [, rows] = /^(\d+) \d+$/m.exec(await vs.waitForTerminal(/^\d+ \d+$/m));
      await vs.runCommand('View: Toggle Maximized Panel');
      await until(async () => {
        await vs.terminalType('clear; stty size\n');
        return Number(/^(\d+) \d+$/m.exec(await vs.waitForTerminal(/^\d+ \d+$/m))[1]) > Number(rows);
      }, 'the resize');
      await vs.runCommand('View: Toggle Maximized Panel');

      await vs.inline('Runs', 'serve', 'Show Log', () => vs.waitForTerminal(/^after$/m));
      await vs.openFile('swage.yaml');
      await vs.runCommand('View: Split Editor Right');
      await vs.command('Show Graph');
      await vs.webview().locator('.node.running', { hasText: 'serve' }).waitFor();
      await vs.runCommand('View: Focus First Editor Group');
      await page.locator('.codelens-decoration a:visible', { hasText: '› running' }).first().waitFor();
      await vs.shootThemes(need);
      await vs.webview().locator('#search').fill('migrate');
      await vs.webview().locator('#search').press('Enter');
      await vs.webview().getByRole('button', { name: 'Focus', exact: true }).click();
      await until(async () => (await vs.webview().locator('.node').count()) === 2);

      await vs.terminalType('');
      await page.keyboard.press('Control+C');
      await vs.waitForTerminal('aborted');
      await vs.inline(SERVICES, 'redis', 'Stop Service', () => vs.rowShows(SERVICES, 'redis', 'stopped'));
      expect(await isListening(port)).toBe(false);

      if (need === 'cluster') await mendsRelease(p, vs, namespace);
    });
  });
}
