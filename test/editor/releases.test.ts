import { expect, it } from 'vitest';
import { clusterProject, namespace } from '../rigs/cluster';
import { editorOn } from '../rigs/editor';
import { until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const SERVICES = 'Services and Pods';

describeWith(['editor', 'cluster'], 'a release in the editor', () => {
  it('is marked when it has drifted, shown as a diff, and mended', async () => {
    const ns = namespace();
    const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { colour: 'green' } };
    const p = clusterProject(
      { 'swage.yaml': { services: { app: { manifests: ['app.yaml'] } } }, 'app.yaml': manifest },
      { ns },
    );
    const vs = await editorOn(p);
    await vs.openView('Swage');
    await vs.inline(SERVICES, 'app', 'Start Service', () => vs.rowShows(SERVICES, 'app', 'ready'));

    await ns.kubectl('patch', 'configmap', 'settings', '-p', '{"data":{"colour":"purple"}}');
    await vs.command('Refresh');
    await vs.rowShows(SERVICES, 'app', 'drifted');
    await vs.inline(SERVICES, 'app', 'Compare Release with Cluster', () =>
      vs.page
        .locator('.monaco-diff-editor', { hasText: /purple/ })
        .filter({ hasText: /green/ })
        .waitFor(),
    );
    await vs.shoot('release-diff');

    await vs.inline(SERVICES, 'app', 'Restart Service', () =>
      until(async () => !(await vs.row(SERVICES, 'app').textContent()).includes('drifted')),
    );
    expect((await ns.get('configmaps')).find(({ metadata }) => metadata.name === 'settings').data.colour).toBe('green');
  });
});
