// What a Compose file is read as.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { planFor } from '../../daemon/engine/plan/requests';
import { listingOf } from '../../daemon/workspace/project/listing';
import { COMPOSE_FILE_NAMES } from '../../schema/discovery';
import { analysed, analysisOf } from '../rigs/analysis';
import { describeWith, REAL_PROJECTS } from '../rigs/suites';

const composed = (text: string | object, others = {}, given = {}) =>
  analysed({ imports: ['compose.yaml'] }, { 'compose.yaml': text, ...others }, given);
const one = (keys: object, given = {}, others = {}) =>
  composed({ services: { a: { image: 'x', ...keys } } }, others, given);
const portsOf = ({ ports }) => ports.map(({ host, container, protocol = 'tcp' }) => `${host}:${container}/${protocol}`);

describeWith('projects', 'a real Compose file', () => {
  const folder = path.join(fs.realpathSync(REAL_PROJECTS), 'compose');
  it.each(fs.readdirSync(folder))('%s has the services that Compose reads', (name) => {
    const file = COMPOSE_FILE_NAMES.map((each) => path.join(folder, name, each)).find(fs.existsSync);
    const { model, dir, service, diagnostics } = analysisOf(file);
    const read = [...model.services.keys()].map((each) => {
      const { definition, form, env, ports } = service(each);
      const built = definition.deps.length > 0;
      const image = built && form.image === `${name}-${each}` ? null : form.image;
      const needs = definition.needs.map(({ target }) => target.name).sort();
      const published = portsOf({ ports: ports.filter(({ host }) => host !== undefined) }).sort();
      return [each, { image, built, needs, ports: published, environment: env }];
    });
    expect({ services: Object.fromEntries(read) }).toEqual(JSON.parse(fs.readFileSync(`${dir}/expected.json`, 'utf8')));
    expect(diagnostics().filter(({ code }) => code !== 'not-supported')).toEqual([]);
  });
});

describe('references', () => {
  it.each([
    ['$SET/${SET}x', 'v/vx'],
    ['${EMPTY:-d} ${EMPTY-d} ${NONE-d}', 'd  d'],
    ['${SET:+y} ${EMPTY:+y} ${EMPTY+y} ${NONE+y}', 'y  y '],
    ['${NONE:-${OTHER:-${SET}}}', 'v'],
    ['$$SET $${SET} 5$ $1', '$SET ${SET} 5$ $1'],
    ['${FILE} ${BOTH} ${QUOTED}', 'v-file set $SET'],
    ['${SIBLING:-none}', 'none'],
  ])('%s is %s', (text, value) => {
    const { service, messages } = one(
      { environment: { SIBLING: 's', V: text } },
      { env: { SET: 'v', EMPTY: '', BOTH: 'host' }, set: { BOTH: 'set' } },
      { '.env': "FILE=$SET-file\nBOTH=file\nQUOTED='$SET'\n" },
    );
    expect([service('a').env.V, messages()]).toEqual([value, []]);
  });

  it('are empty with a warning if unset, and an error if required or malformed', () => {
    const { service, messages } = composed(
      'services:\n  a:\n    image: x$A\n    user: ${B:?say who}\n    command: ${C\n',
    );
    expect(service('a').form.image).toBe('x');
    expect(messages().sort()).toEqual([
      expect.stringMatching(/^compose.yaml:3:12: warning.*A is not set/),
      expect.stringMatching(/^compose.yaml:4:11: variable B is required: say who/),
      expect.stringMatching(/^compose.yaml:5:14: ".*cannot read/),
    ]);
  });

  it('keep values from outside out of messages, and give ls the real ones', () => {
    const { messages, model, outside } = one(
      { image: 'x:${TAG}', ports: ['${P}:80'] },
      { env: { P: 'hunter2', TAG: '7' } },
    );
    expect(messages()).toEqual([expect.stringContaining('"${P}:80" is not a port')]);
    expect(listingOf(model, {}, { ...outside, set: { P: '81' } }).services).toMatchObject([
      { image: 'x:7', shownImage: 'x:${TAG}', ports: [{ host: 81, container: 80, shown: '${P}:80' }] },
    ]);
  });

  it("refuse a caller's value where only .env can count", () => {
    const keys = { read_only: '${LOCK:-false}' };
    expect(one(keys, {}, { '.env': 'LOCK=true' }).service('a').form.options.readOnly).toBe(true);
    expect(one(keys, { env: { LOCK: 'true' } }).messages()).toEqual([expect.stringMatching(/: ".*only in .env/)]);
  });
});

it('takes variables from env_file, under those of environment', () => {
  const { service, messages } = one(
    {
      env_file: ['a.env', 'b.env', { path: 'no.env', required: false }],
      environment: ['C=own', 'PASSED', 'ABSENT', 'E='],
    },
    { env: { PASSED: 'p', A: 'not this' } },
    { 'a.env': 'A=1\nB=1\nC=1\nF=f', 'b.env': 'B=${F}2' },
  );
  expect([service('a').env, messages()]).toEqual([{ A: '1', B: 'f2', C: 'own', E: '', F: 'f', PASSED: 'p' }, []]);
});

it('reads every form of port', () => {
  const ports = [
    80,
    '81:80',
    '127.0.0.1:82:80',
    '127.0.0.1::83',
    '[::1]:84:80',
    '53:53/udp',
    '90-91:70-71',
    '95-99:60',
  ];
  const { service, messages } = one({ ports: [...ports, { target: 1, published: '2', protocol: 'udp' }], expose: [9] });
  expect([portsOf(service('a')).join(' '), messages()]).toEqual([
    '0:80/tcp 81:80/tcp 82:80/tcp 0:83/tcp 84:80/tcp 53:53/udp 90:70/tcp 91:71/tcp 95:60/tcp 2:1/udp undefined:9/tcp',
    [],
  ]);
});

it('splits a command as a shell would, after its references are filled', () => {
  const { form } = one(
    { command: `sh -c "echo \\"$$A\\" 'b'" '' c\\ d $W`, entrypoint: [] },
    { env: { W: '1 2' } },
  ).service('a');
  expect([form.command, form.entrypoint]).toEqual([['sh', '-c', `echo "$A" 'b'`, '', 'c d', '1', '2'], []]);
});

it("tells mounts from volumes, and gives volumes Compose's names", () => {
  const volumes = ['./src:/src:ro,z', 'data:/data', 'theirs:/t', '/anon', '${V}:/v', { type: 'tmpfs', target: '/tmp' }];
  const { service, dir, messages } = composed(
    {
      name: 'demo',
      services: { a: { image: 'x', volumes, secrets: ['key', { source: 'token', target: 't' }] } },
      volumes: { data: null, theirs: { external: true } },
      secrets: { key: { file: 'key.txt' }, token: { environment: 'TOKEN' } },
    },
    {},
    { env: { V: './v' } },
  );
  expect(messages()).toEqual([]);
  expect(service('a')).toMatchObject({
    mounts: [
      { hostPath: path.join(dir, 'src'), containerPath: '/src', readOnly: true },
      { hostPath: path.join(dir, 'v'), containerPath: '/v' },
    ],
    form: {
      workdir: undefined,
      volumes: [
        { name: 'demo_data', isKept: undefined },
        { name: 'theirs', isKept: true },
        { name: '', containerPath: '/anon' },
      ],
      options: { tmpfs: ['/tmp'] },
    },
    secrets: [
      { provider: 'file', reference: './key.txt', path: '/run/secrets/key' },
      { provider: 'env', reference: 'TOKEN', path: '/run/secrets/t' },
    ],
  });
});

it('merges the override file by the rules of Compose, unless the import names others', () => {
  const files = {
    'compose.yaml': `services:
  a: { image: x, command: [a, b], environment: [A=1, B=1, C=1], ports: ['1:1'], volumes: ['./a:/d'], cap_drop: [A], user: u }
  gone: { image: x }`,
    'compose.override.yaml': `services:
  a:
    command: [c]
    environment: { B: 2, C: !reset null }
    ports: ['1:1', '2:2']
    volumes: ['./b:/d']
    cap_drop: !override [B]
    user: !reset
  gone: !reset null
  b: { image: y }`,
    'ci.yaml': 'services: { a: { image: ci } }',
  };
  const { service, model, messages } = analysed({ imports: ['compose.yaml'] }, files);
  expect([messages(), [...model.services.keys()], service('a').env]).toEqual([[], ['a', 'b'], { A: '1', B: '2' }]);
  expect(service('a')).toMatchObject({
    form: { command: ['c'], options: { capDrop: ['B'], user: undefined } },
    ports: [{ host: 1 }, { host: 2 }],
    mounts: [{ text: './b:/d' }],
  });
  const named = analysed({ imports: [{ path: 'compose.yaml', merge: ['ci.yaml'] }] }, files);
  expect(named.service('a').form).toMatchObject({ image: 'ci', command: ['a', 'b'] });
});

it('follows extends and include, with paths from the file that has them', () => {
  const { service, task, dir, messages } = composed(
    {
      include: ['db/compose.yaml'],
      services: {
        a: { extends: { file: 'base/base.yaml', service: 'base' }, environment: { B: 2 }, depends_on: ['db'] },
      },
    },
    {
      'base/base.yaml': { services: { base: { build: '.', environment: { A: 1, B: 1 }, volumes: ['./x:/x'] } } },
      'db/compose.yaml': { include: ['../compose.yaml'], services: { db: { image: 'db:$TAG', volumes: ['./y:/y'] } } },
      'db/.env': 'TAG=3',
    },
  );
  expect(messages()).toEqual([]);
  expect(service('a')).toMatchObject({ env: { A: '1', B: '2' }, mounts: [{ hostPath: path.join(dir, 'base/x') }] });
  expect(task('a:image').build.context).toBe(path.join(dir, 'base'));
  expect(service('db')).toMatchObject({ form: { image: 'db:3' }, mounts: [{ hostPath: path.join(dir, 'db/y') }] });
  expect(one({ extends: 'a' }).codes()).toEqual(['error cycle']);
});

it('lets a build file override services and their builds', () => {
  const { service, task, messages } = analysed(
    {
      imports: [{ path: 'compose.yaml', prefix: 'dev' }],
      services: { 'dev:*': { envs: { B: 'all' } }, 'dev:a': { cmd: 'run it', network: 'none' } },
      tasks: { 'dev:a:image': { build: { tags: 'example.com/a', push: true } } },
    },
    {
      'compose.yaml': {
        services: { a: { build: { context: 'a', target: 'dev', args: ['N=1'] }, environment: { A: 1, B: 1 } } },
        networks: { default: { internal: true } },
      },
    },
  );
  expect(messages()).toEqual([]);
  expect(service('dev:a')).toMatchObject({
    env: { A: '1', B: 'all' },
    form: { image: 'example.com/a', command: ['run', 'it'] },
  });
  expect(task('dev:a:image')).toMatchObject({ env: { N: '1' }, build: { target: 'dev', push: true } });
});

it.each([
  [{ ulimits: { nofile: 1 } }, 'warning not-supported'],
  [{ security_opt: ['seccomp:unconfined'] }, 'warning not-supported'],
  [{ security_opt: ['seccomp:strict.json'] }, 'error not-supported'],
  [{ network_mode: 'service:vpn' }, 'error not-supported'],
  [{ deploy: { resources: { limits: { pids: 5 } } } }, 'error not-supported'],
  [{ runtime: 'runsc' }, 'error not-supported'],
  [{ read_onyl: true }, 'error unknown-key'],
  [{ depends_on: ['b'] }, 'error unknown-name'],
  [{ volumes: ['undeclared:/x'] }, 'error invalid-value'],
  [{ env_file: 'no.env' }, 'error missing-file'],
  [{ image: null, command: 'rm -r x' }, 'error missing-key'],
])('%j is a %s', (keys, code) => {
  expect(one(keys).codes()).toEqual([code]);
});

describe('up', () => {
  const started = ({ model, outside }, request = {}) =>
    planFor(model, { caller: outside, concurrency: 1, args: [], up: true, ...request })
      .order.map(({ name }) => name)
      .sort()
      .join(' ');

  it('leaves out a profile unless it is chosen, named or needed', () => {
    const image = 'x';
    const services = { a: { image, depends_on: ['b'] }, b: { image, profiles: ['p'] }, c: { image, profiles: ['q'] } };
    expect(started(composed({ services }))).toBe('a b');
    expect(started(composed({ services }), { names: ['c'] })).toBe('c');
    expect(started(composed({ services }), { profiles: ['q'] })).toBe('a b c');
    expect(started(composed({ services }, { '.env': 'COMPOSE_PROFILES=z,q' }))).toBe('a b c');
  });

  it('refuses only the service that has an error', () => {
    const project = composed({
      services: { a: { image: 'x' }, b: { image: 'x', networks: ['n'] } },
      networks: { n: { internal: true } },
    });
    expect(started(project, { names: ['a'] })).toBe('a');
    expect(() => started(project)).toThrow(/compose.yaml:\d+:\d+.*"internal" is not supported/);
    expect(() => started(composed('services: [a'))).toThrow(/compose.yaml:1/);
  });
});

it('places the problems of a half-typed file in it, and loads the rest', () => {
  const text = `x-base: &base { image: "x:\${TAG:-1}" }
services:
  a:
    <<: *base
    build: { context: ., args: [A] }
    ports: ["1:2", { target: 3 }]
    volumes: [v:/v, { type: bind, source: ., target: /w }]
    depends_on: { b: { condition: service_healthy } }
    secrets: [s]
  b:
    extends: a
    healthcheck: { test: [CMD, "true"], interval: 1s }
    depends_on: !reset []
volumes: { v: {} }
secrets: { s: { file: s } }
`;
  const root = { imports: ['compose.yaml'], tasks: { own: { cmds: ['true'] } } };
  for (let end = 0; end <= text.length; end += 3) {
    const { diagnostics, model, task } = analysed(root, { 'compose.yaml': text.slice(0, end) });
    expect([model.problems, task('own').problems]).toEqual([[], []]);
    for (const { file } of diagnostics()) expect(file).toMatch(/compose.yaml$/);
  }
});
