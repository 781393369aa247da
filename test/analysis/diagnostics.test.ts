import { expect, it } from 'vitest';
import { analysed } from '../rigs/analysis';
import { project } from '../rigs/project';

it('reports all problems at once, in order, each with its place and a suggestion', () => {
  const text = `tasks:
  build:
    comds: [x]
    cache: chekcsum
  test:
    deps: [biuld]
    needs: [rediss]
    timeout: soon
services:
  redis: {image: redis}
references:
  lib: lib
`;
  expect(analysed(text, { 'lib/build.yaml': 'tasks:\n  a: {cmds: x}' }).messages()).toEqual([
    'lib/build.yaml:2:13: "cmds" must be a list, not a single value',
    'swage.yaml:3:5: warning: unknown key "comds". Did you mean "cmds"?',
    expect.stringMatching(/^swage.yaml:4:12: "cache" must be one of .* Did you mean "checksum"\?$/),
    'swage.yaml:6:12: no task "biuld". Did you mean "build"?',
    'swage.yaml:7:13: no service "rediss". Did you mean "redis"?',
    expect.stringMatching(/^swage.yaml:8:14: "timeout" must be a duration/),
  ]);
});

it('keeps loading after an unknown key', () => {
  const a = analysed({ bogus: 1, tasks: { a: { bogus: 1, cmds: ['x'] } } });
  expect(a.codes()).toEqual(['warning unknown-key', 'warning unknown-key']);
  expect(a.scripts('a')).toEqual(['x']);
});

it('suggests a name behind a prefix, and nothing when no name is near', () => {
  const a = analysed(
    { references: { lib: 'lib' }, tasks: { a: { deps: ['lib:biuld', 'zebra'] } } },
    { 'lib/swage.yaml': { tasks: { build: {} } } },
  );
  expect(a.diagnostics().map(({ message }) => message)).toEqual([
    'no task "lib:biuld". Did you mean "lib:build"?',
    'no task "zebra".',
  ]);
});

it('keeps an unknown dep to the task that has it', () => {
  const a = analysed({ tasks: { broken: { deps: ['nothing'] }, fine: {} } });
  expect([a.model.problems.length, a.task('broken').problems.length, a.task('fine').problems.length]).toEqual([
    0, 1, 0,
  ]);
});

it('reports a problem of a twice included file once', () => {
  const a = analysed(
    { references: { p: 'p' }, includes: { lib: 'lib.yaml' } },
    { 'p/swage.yaml': { includes: { lib: '../lib.yaml' } }, 'lib.yaml': { tasks: { a: { deps: ['nothing'] } } } },
  );
  expect(a.codes()).toEqual(['error unknown-task']);
});

it.each([
  ['deps', { tasks: { a: { deps: ['b'] }, b: { deps: ['a'] } } }, 'b → a → b'],
  ['a task that depends on itself', { tasks: { a: { deps: ['a'] } } }, 'a → a'],
  ['needs', { services: { a: { image: 'x', needs: ['b'] }, b: { image: 'x', needs: ['a'] } } }, 'b → a → b'],
  [
    'a task and a service',
    { tasks: { a: { needs: ['b'] } }, services: { b: { image: 'x', deps: ['a'] } } },
    'b → a → b',
  ],
  ['extend', { tasks: { a: { extend: 'b' }, b: { extend: 'a' } } }, 'b → a → b'],
])('prints a cycle of %s', (_, file, cycle) => {
  expect(analysed(file).diagnostics()).toMatchObject([{ code: 'cycle', message: expect.stringContaining(cycle) }]);
});

it('sees no cycle in an init task that needs its own service', () => {
  const a = analysed({ services: { db: { image: 'x', init: 'seed' } }, tasks: { seed: { needs: ['db'] } } });
  expect(a.messages()).toEqual([]);
});

it('refuses a key whose loss would change what runs, and only warns of a harmless one', () => {
  const a = analysed({ tasks: { remote: { runner: 'farm' }, shared: { publish: true } } });
  expect(a.codes()).toEqual(['error unknown-name', 'warning not-supported']);
});

it('warns of mounts on a host task', () => {
  expect(analysed({ tasks: { a: { mounts: ['x'], cmds: ['x'] } } }).codes()).toEqual(['warning no-effect']);
});

it('does not take an unfinished environment for Docker, nor a cache backend for one that works', async () => {
  const p = project({
    'swage.yaml':
      'environments:\n  a:\n    kubernetes:\n  b:\n    docker:\ncaches:\n  c: {backend: {type: registry}}\n  d: {backend: {type: s3}}',
  });
  expect((await p.json(['validate'])).diagnostics.map(({ line, code }) => `${line} ${code}`)).toEqual([
    '2 missing-key',
    '7 missing-key',
    '8 missing-key',
  ]);
  p.write('swage.yaml', 'envs: {NS: $NOPE}\nenvironments: {default: {kubernetes: {context: c, namespace: $NS}}}');
  expect((await p.swage(['ps'])).stderr).toContain('variable NOPE is not set');
});

it.each([
  [{ cmd: 'x', ports: ['80:8080'] }, 'opens its ports itself'],
  [{ cmd: 'x', volumes: ['v:/v'] }, 'has no effect on a service that runs on the host'],
  [{ cmd: 'x', healthcheck: { timeout: '1s' } }, 'a healthcheck needs "cmd", "http", "port" or "log"'],
  [{ cmd: 'x', healthcheck: { port: 1, log: 'up' } }, 'has "port" or "log", not both'],
  [{ cmd: 'x', healthcheck: { http: '/health' } }, 'names no port'],
  [{ image: 'x', healthcheck: { http: 'http://other.example/' } }, 'is not an address of the service'],
  [{ image: 'x', healthcheck: { port: '80:80' } }, 'is not a port'],
  [{ cmd: 'x', deps: ['all'] }, 'all waits for the continuous task dev and never ends, so s would never start'],
])('locates the one mistake of the service %j', (s, message) => {
  const tasks = { dev: { continuous: true, cmds: ['x'] }, all: { deps: ['dev'] } };
  expect(analysed({ services: { s }, tasks }).messages()).toEqual([expect.stringContaining(message)]);
});
