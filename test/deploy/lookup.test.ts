import { expect, it } from 'vitest';
import { succeed } from '../rigs/cluster';
import { chartProject, config, hook, object } from '../rigs/release-project';
import { describeWith } from '../rigs/suites';

const PASSWORD = `
{{ $password := randAlpha 20 }}
{{ with lookup "v1" "Secret" .Release.Namespace "db" }}{{ $password = b64dec .data.password }}
{{ else }}{{ if .Release.IsUpgrade }}{{ fail "the password is needed for an upgrade" }}{{ end }}{{ end }}
{{ if .Values.exit }}{{ fail (print "cannot use " $password) }}{{ end }}
{{ if or (lookup "v1" "Node" "" "") (lookup "no.test/v1" "No" "" "") (lookup "no.test/v1" "No" "a" "b") }}
{{ fail "found what is forbidden or not served" }}{{ end }}`;

describeWith(['cluster', 'helm'], "a chart's lookup", () => {
  it('keeps a random password, which shows nowhere', async () => {
    const url = 'db://me:{{ $password }}@db/{{ .Values.v }}';
    const p = chartProject([
      PASSWORD,
      object('Secret', 'db', { stringData: { password: '{{ $password }}' } }),
      config('app', { url }),
      hook('pre-upgrade', config('migrate', { url, is: 'upgrade {{ .Release.IsUpgrade }}' })),
      hook('pre-delete', config('backup', { url })),
    ]);
    // A user who may not list nodes.
    p.ns.writeKubeconfig();
    const rule = { apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['*'] };
    await p.ns.kubectl(
      'patch',
      'role/swage',
      '--type=json',
      '-p',
      JSON.stringify([{ op: 'add', path: '/rules/-', value: rule }]),
    );
    const password = async () =>
      atob((await p.ns.get('secrets')).find(({ metadata }) => metadata.name === 'db').data.password);
    const notes = async () => (await p.json(['up'])).services[0].notes;

    await succeed(p, 'up');
    const first = await password();
    const inventories = (await p.ns.get('configmaps')).filter(({ data }) => data?.inventory);
    expect(inventories).toHaveLength(1);
    expect(JSON.stringify(inventories)).not.toContain(first);
    expect(await notes()).toEqual(['nothing changed']);

    p.write('c/values.yaml', { v: 2 });
    const { output } = await p.swage(['diff']);
    expect(output).toContain('db://me:(hidden)@db/2');
    expect(output).not.toContain(first);
    expect(await notes()).toEqual(['ran the pre-upgrade hook ConfigMap/migrate', 'updated ConfigMap/app']);
    expect([await p.changes(), await password()]).toEqual([[], first]);

    p.write('c/values.yaml', { exit: 1 });
    expect((await p.swage(['up'])).output).toContain('cannot use (hidden)');
  });
});
