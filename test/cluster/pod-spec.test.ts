import { describe, expect, it } from 'vitest';
import { objectName } from '../../daemon/runtimes/container/labels';
import { overlaid } from '../../daemon/runtimes/kubernetes/pods/overlay';
import { finished, literal } from '../../daemon/runtimes/kubernetes/pods/pod-spec';

describe('a pod spec', () => {
  it('takes an overlay: named things merge, other lists are replaced, and null removes', () => {
    const base = {
      containers: [{ name: 'main', image: 'a', args: ['x'] }],
      tolerations: [{ key: 'a' }],
      hostname: 'a',
    };
    const overlay = { containers: [{ name: 'side' }, { name: 'main', args: ['y'] }], tolerations: [], hostname: null };
    expect(overlaid(base, overlay)).toEqual({
      containers: [{ name: 'main', image: 'a', args: ['y'] }, { name: 'side' }],
      tolerations: [],
    });
  });

  it('is restricted unless its overlay asks for root', () => {
    const [spec, user] = [{ containers: [{ name: 'main' }] }, { runAsUser: 7, fsGroup: 8 }];
    expect(finished(spec, undefined, user)).toMatchObject({
      securityContext: { runAsNonRoot: true, runAsUser: 7, fsGroup: 8 },
      containers: [{ securityContext: { allowPrivilegeEscalation: false } }],
    });
    const root = { securityContext: { runAsUser: 0 } };
    expect(finished(spec, root, user)).toEqual({ ...spec, ...root });
  });

  it("keeps text from Kubernetes' own expansion", () => {
    expect(literal('$(A) $$')).toBe('$$(A) $$$$');
  });

  it('has a valid name of its own for any task name', () => {
    const names = ['a:b', 'a-b', 'A_B', '日本', '-', `${'a'.repeat(31)}-b`, 'a'.repeat(300)].map((name) =>
      objectName(name, ''),
    );
    expect(new Set(names).size).toBe(names.length);
    for (const name of names) expect(name).toMatch(/^[a-z][-a-z0-9]{0,50}[a-z0-9]$/);
  });
});
