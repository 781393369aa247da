import path from 'node:path';
import { expect, it } from 'vitest';
import { parseResources } from '../../daemon/analysis/keys/fields';
import { analysed, HOME } from '../rigs/analysis';

const task = (fields: object) => analysed({ tasks: { a: { image: 'x', ...fields } } });
const service = (fields: object) => analysed({ services: { s: { image: 'x', ...fields } } });

it('reads the three forms of a port', () => {
  expect(service({ ports: [5432, '8080:80', ':6379'] }).service('s').ports).toMatchObject([
    { host: 5432, container: 5432 },
    { host: 8080, container: 80 },
    { host: undefined, container: 6379 },
  ]);
});

it.each(['53/sctp', '8010-8000', '1-3:1-2', '127.0.0.1:80:80', '0', '70000', '80:', 'http'])(
  'refuses the port %s',
  (port) => {
    expect(service({ ports: [port] }).messages()).toEqual([expect.stringContaining(`"${port}" is not a port`)]);
  },
);

it('reads mounts, where $PWD is the home on the host side and the task directory on the other', () => {
  const a = task({ mounts: ['data', 'a:/b:ro', '$PWD/.npm:$PWD/.npm', '~/.ssh:/root/.ssh'] });
  expect(a.task('a').mounts).toMatchObject([
    { hostPath: path.join(a.dir, 'data'), containerPath: `${a.dir}/data`, readOnly: false },
    { hostPath: path.join(a.dir, 'a'), containerPath: '/b', readOnly: true },
    { hostPath: path.join(HOME, '.npm'), containerPath: `${a.dir}/.npm` },
    { hostPath: path.join(HOME, '.ssh'), containerPath: '/root/.ssh' },
  ]);
});

it('reads outputs without guessing their kind from an extension', () => {
  const generates = ['bin/app', 'out.d', 'made/', { path: 'x', resetOnChange: true, export: false }];
  expect(task({ generates }).task('a').outputs).toMatchObject([
    { isFolder: false, reset: false, export: true },
    { isFolder: false },
    { isFolder: true },
    { reset: true, export: false },
  ]);
});

it('reads resources in the short and the long form', () => {
  const read = (resources: object) => parseResources(task({ resources }).task('a').placement.resources);
  const both = { cores: 0.5, memoryBytes: 512 * 2 ** 20 };
  expect(read({ cpus: 0.5, memory: '512Mi' })).toEqual({ requests: both, limits: both });
  expect(read({ requests: { cpus: '250m' }, limits: { cpus: 2, memory: '1G' } })).toEqual({
    requests: { cores: 0.25 },
    limits: { cores: 2, memoryBytes: 1e9 },
  });
});

it('reads timeouts, and modify-date as checksum', () => {
  expect(task({ timeout: '1h30m', cache: 'modify-date' }).task('a')).toMatchObject({
    timeoutMs: 5_400_000,
    cache: { method: 'checksum' },
  });
});

it.each([
  [{ mounts: ['a:b:c'] }, 'not a mount'],
  [{ image: 'x', generates: [{ path: 'dist/*.js', export: false }] }, 'is a glob'],
  [{ generates: ['.'] }, 'task directory itself'],
  [{ generates: ['/elsewhere'] }, 'outside the workspace'],
  [{ resources: { cpus: 1, limits: { cpus: 2 } } }, 'not both'],
  [{ resources: { requests: { memory: '2Gi' }, limits: { memory: '1Gi' } } }, 'above its limit'],
  [{ resources: { memory: '1Mi' } }, 'at least 6Mi'],
  [{ resources: { cpus: 'many' } }, 'number of cores'],
  [{ timeout: 30 }, 'duration'],
  [{ timeout: '0s' }, 'longer than zero'],
  [{ platform: { os: 'windows' } }, 'one of win'],
  [{ needs: [{ service: 's' }] }, 'needs "name"'],
  [{ envs: { A: ['x'] } }, 'single value'],
])('refuses %j', (fields, message) => {
  expect(task(fields).diagnostics()).toMatchObject([{ severity: 'error', message: expect.stringContaining(message) }]);
});

it("splits a service's commands at spaces with quotes grouping, unless it has a shell", () => {
  const fields = { cmd: 'serve --name "a b"', healthcheck: { cmd: 'ping -q' } };
  expect(service(fields).service('s').form).toMatchObject({
    entrypoint: undefined,
    command: ['serve', '--name', 'a b'],
    healthcheck: { command: ['ping', '-q'], timeoutMs: 20_000 },
  });
  expect(service({ ...fields, shell: 'sh' }).service('s').form).toMatchObject({
    entrypoint: ['sh', '-c'],
    command: [fields.cmd],
    healthcheck: { command: ['sh', '-c', 'ping -q'] },
  });
});

it('takes named volumes, and no host paths as volumes', () => {
  const a = service({ volumes: ['data:/data:ro', './here:/there'] });
  expect(a.service('s').form.volumes).toEqual([{ name: 'data', containerPath: '/data', readOnly: true }]);
  expect(a.messages()).toEqual([expect.stringContaining('not a volume')]);
});

it('wants an image or a selector on a service, and not both', () => {
  const selector = { type: 'service', name: 'db' };
  const a = analysed({ services: { neither: {}, both: { image: 'x', selector }, forward: { selector } } });
  expect(a.codes()).toEqual(['error missing-key', 'error conflict']);
  expect(a.service('forward').form).toMatchObject({ type: 'forward', selector });
});
