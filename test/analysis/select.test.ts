import { describe, expect, it } from 'vitest';
import { resolveEnvironment } from '../../daemon/analysis/environments';
import { select } from '../../daemon/analysis/select';
import { analysed } from '../rigs/analysis';

describe('selecting tasks', () => {
  const file = {
    labels: { team: 'all' },
    services: { db: { image: 'x', labels: { slow: 'yes' } } },
    tasks: {
      lib: { labels: { app: 'lib', stage: 'build' } },
      api: { labels: { app: 'api', stage: 'build', team: 'api' }, deps: ['lib'] },
      e2e: { labels: { app: 'api', stage: 'test' }, deps: ['api'], needs: ['db'] },
      docs: {},
    },
  };
  const selected = (selection: object) => select(analysed(file).model, 'task', selection).map(({ name }) => name);

  it.each([
    [{ filter: ['app=lib'] }, ['lib']],
    [{ filter: ['app=lib', 'app=api'] }, ['lib', 'api', 'e2e']],
    [{ filter: ['app=api', 'stage=build'] }, ['api']],
    [{ filter: ['team=api'] }, ['api']],
    [{ filter: ['team=all'] }, ['lib', 'api', 'e2e', 'docs']],
    [{ exclude: ['app=lib'] }, ['docs']],
    [{ exclude: ['slow=yes'] }, ['lib', 'api', 'docs']],
    [{ names: ['docs', 'docs'], filter: ['app=lib'] }, ['docs']],
  ])('%j gives %j', (selection, names) => {
    expect(selected(selection)).toEqual(names);
  });

  it.each([
    [{ filter: ['app'] }, 'key=value'],
    [{ names: ['dcos'] }, 'Did you mean "docs"?'],
    [{ names: ['db'] }, 'It is a service'],
  ])('refuses %j', (selection, message) => {
    expect(() => selected(selection)).toThrow(message);
  });
});

describe('selecting an environment', () => {
  function environment(environments: object, name?: string) {
    const a = analysed({ environments, services: { api: { image: 'x' } } });
    expect(a.messages()).toEqual([]);
    return resolveEnvironment(a.model, name, a.outside);
  }

  it('takes the named one, else "default", else the local engine', () => {
    const other = { docker: { host: 'unix:///other.sock' } };
    const both = { default: { kubernetes: { context: 'c' } }, other };
    expect(environment(both, 'other')).toMatchObject({ kind: 'docker', host: other.docker.host });
    expect(environment(both)).toMatchObject({ kind: 'kubernetes', cluster: { context: 'c' } });
    expect(environment({ other })).toEqual({ kind: 'docker' });
  });

  it('refuses a mistyped name', () => {
    expect(() => environment({ staging: { docker: {} } }, 'stagign')).toThrow('Did you mean "staging"?');
  });

  it('takes the flat form as Kubernetes, with ingresses and HTTP routes', () => {
    const route = { host: 'app.test', service: 'api' };
    const flat = { context: 'c', ingresses: [route], httpRoutes: [{ ...route, gateway: 'g' }] };
    expect(environment({ flat }, 'flat')).toMatchObject({ kind: 'kubernetes', routes: [route, { kind: 'httproute' }] });
  });

  it('refuses one that is both kinds', () => {
    const a = analysed({ environments: { e: { docker: {}, kubernetes: { context: 'c' } } } });
    expect(a.codes()).toEqual(['error conflict']);
  });
});
