import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { pipeline } from 'node:stream';
import { json } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { apiProxy } from '../rigs/api-proxy';
import { clusterProject, linesOf } from '../rigs/cluster';
import { describeEverywhere } from '../rigs/contract';
import { containersOf, docker, volumesOf } from '../rigs/docker';
import { languageServer } from '../rigs/language';
import { gate, isAlive, phasesOf, project, tempFolder, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const fresh = () => randomBytes(18).toString('hex');

function filesIn(folder: string): string[] {
  return fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => path.join(parentPath, name));
}

/** Files come and go while a daemon runs. */
function textOf(file: string): string {
  try {
    return fs.readFileSync(file, 'latin1');
  } catch {
    return '';
  }
}

const contentsOf = (folder: string) => Object.fromEntries(filesIn(folder).map((file) => [file, textOf(file)]));

function processArguments(): string {
  const ids = process.platform === 'linux' ? fs.readdirSync('/proc').filter(Number) : [];
  return ids.map((id) => textOf(`/proc/${id}/cmdline`)).join('\n');
}

/** The names of the places that hold half of a value, plain or within base64. */
function leaks(values: string[], places: Record<string, string>): string[] {
  const halves = values.flatMap((value) => [value.slice(0, 18), value.slice(18)]);
  const needles = halves.flatMap((half) => [half, ...[0, 1, 2].map((at) => btoa(half.slice(at, at + 15)))]);
  return Object.keys(places).filter((name) => needles.some((needle) => places[name].includes(needle)));
}

/** Everything that the daemon tells a subscriber, as it is on the wire. */
async function eventsOf(p: ReturnType<typeof project>): Promise<() => string> {
  await p.swage(['ls']);
  const socket = net.connect((await p.json(['daemon', 'status'])).socket).on('error', () => {});
  onTestFinished(() => void socket.destroy());
  let text = '';
  socket.on('data', (data) => {
    text += data;
  });
  socket.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'subscribe', params: {} })}\n`);
  await once(socket, 'data');
  return () => text;
}

describeEverywhere('planted secrets', (on) => {
  it('reach a task and a service, and are found nowhere else', async () => {
    const [token, asked, ...keyLines] = Array.from({ length: 5 }, fresh);
    const values = [token, asked, ...keyLines];
    const [vault, shared, held] = [tempFolder(), tempFolder(), on.gate()];
    fs.writeFileSync(path.join(vault, 'key'), `${keyLines.join('\n')}\n`);
    fs.writeFileSync(path.join(vault, 'asked'), `${asked}\n`);
    const secretsAt = (file: string) => [
      { from: 'env:PLANTED', env: 'TOKEN', cache: true },
      { from: 'vault:asked', env: 'ASKED' },
      { from: `file:${vault}/key`, path: file },
    ];
    const show = (file: string) => `echo "got $TOKEN $ASKED"; cat ${file}`;
    const hasService = on.kind !== 'host';
    const db = {
      image: 'busybox',
      secrets: secretsAt('/etc/db/key'),
      cmd: `sh -c '${show('/etc/db/key')}; touch /tmp/up; trap exit TERM; sleep 600 & wait'`,
      healthcheck: { cmd: `sh -c 'test -n "$TOKEN" -a -e /tmp/up'` },
    };
    const a = {
      ...on.where,
      ...held.fields,
      needs: hasService ? ['db'] : [],
      secrets: secretsAt('private/key'),
      src: ['in'],
      generates: ['out'],
      cmds: [
        show('private/key'),
        'echo "$TOKEN" | head -c 20; sleep 0.1; echo "$TOKEN" | tail -c +21',
        'echo "$ASKED" >&2',
        'base64 < private/key; printf "%50s:%s" user "$TOKEN" | base64',
        // Root may write to a file whatever its mode, unless it is a read-only mount.
        hasService ? '(echo x >> private/key) 2>/dev/null || echo read-only' : 'ls -l private/key | cut -c 1-10',
        'echo "$TOKEN$ASKED" | cat - private/key | wc -c > out',
        held.hold,
      ],
    };
    const p = on.project({
      in: '',
      'swage.yaml': {
        caches: { default: { backend: { type: 'local', path: shared } } },
        secretProviders: { vault: { command: ['cat', `${vault}/{{ref}}`] } },
        services: hasService ? { db } : {},
        tasks: {
          a,
          spill: { deps: ['a'], src: ['in'], generates: ['spilt'], secrets: a.secrets, cmds: ['cp private/key spilt'] },
          after: { deps: ['a'], src: ['in'], generates: ['next'], cmds: ['cp out next'] },
        },
      },
    });
    const options = { env: { PLANTED: token } };
    const events = await eventsOf(p);
    const running = p.start(['spill', 'after', '--json', '-c', '1'], options);
    await Promise.race([held.reached(), running.done.then(({ output }) => Promise.reject(new Error(output)))]);

    const places: Record<string, string> = { arguments: processArguments() };
    if (on.kind === 'docker') places.engine = (await docker('inspect', ...(await containersOf(p.dir)))).join('\n');
    if (on.kind === 'cluster') {
      places.engine = JSON.stringify(await p.ns.get('pods,jobs,deployments,services,configmaps,events'));
      places.metadata = JSON.stringify((await p.ns.get('secrets')).map(({ metadata }) => metadata));
    }
    if (hasService) {
      expect(places.engine).toContain('/etc/db/key');
      places.service = (await p.swage(['logs', 'db'], options)).output;
      expect(places.service).toContain('got *** ***');
    }
    // What must be gone afterwards is there now.
    if (hasService || process.platform === 'linux') expect(await p.leftovers()).not.toEqual([]);
    if (!hasService) expect(p.read('private/key')).toBe(`${keyLines.join('\n')}\n`);
    await held.release();
    const { code, stdout, stderr, output } = await running.done;
    expect(code, output).toBe(0);

    const lines = linesOf(stderr);
    expect(lines.filter((line) => line === '***').length, output).toBeGreaterThanOrEqual(3);
    expect(lines).toEqual(expect.arrayContaining(['got *** ***', hasService ? 'read-only' : '-r--------']));
    expect(Number(p.read('out'))).toBe(5 * 36 + 4);
    expect(JSON.parse(stdout).tasks.find(({ name }) => name === 'spill').notes).toEqual([
      'its outputs were not stored: spilt holds a secret',
    ]);
    places.live = output;
    places.unwrapped = lines.join('');
    places.stored = (await p.swage(['logs', 'a'])).output;
    expect(places.stored).toContain('got *** ***');
    places.explained = (await p.swage(['explain', 'a', '--json'], options)).output;
    places.events = events();
    expect(places.events).toContain('run.updated');

    expect((await p.json(['ps'])).workloads).toEqual([]);
    await until(async () => !(await p.leftovers()).length, 'processes, containers, pods and Secrets to go');
    if (on.kind === 'docker') expect(await volumesOf(p.dir)).toEqual([]);
    expect(p.exists('private')).toBe(false);
    p.remove('spilt');
    for (const folder of [p.home, p.dir, p.env.SWAGE_RUNTIME_DIR]) Object.assign(places, contentsOf(folder));
    await p.swage(['daemon', 'stop']);
    expect(filesIn(shared)).toEqual([]);
    expect(leaks(values, { ...places, ...contentsOf(p.home), control: btoa(`x${token}`) })).toEqual(['control']);
  });
});

describeWith('docker', 'secrets on Docker', () => {
  const image = 'busybox';
  const at = (path: string) => [{ from: 'env:PLANTED', path }];
  const env = { PLANTED: fresh() };

  it('are refused a path that leads to the host or into a volume', async () => {
    const tasks = {
      mounted: { image, mounts: ['conf:/conf'], secrets: at('/conf/new'), cmds: ['true'] },
      endless: { image, continuous: true, src: ['conf'], secrets: at('conf/new'), cmds: ['true'] },
      kept: { image, generates: [{ path: 'kept', export: false }], secrets: at('kept/new'), cmds: ['true'] },
      ...Object.fromEntries(['source', 'linked'].map((name) => [`use-${name}`, { needs: [name], cmds: ['true'] }])),
    };
    const linking = `swage-test-${fresh()}`;
    const services = {
      source: { image, src: ['conf'], secrets: at('conf/token') },
      linked: { image: linking, deps: ['image'], mounts: ['conf:/conf'], secrets: at('/link/token') },
    };
    const p = project({
      'swage.yaml': { services, tasks: { ...tasks, image: { build: { context: 'image', tags: linking } } } },
      'conf/token': 'mine',
      'image/Dockerfile': 'FROM busybox\nCOPY . /\n',
    });
    fs.symlinkSync('conf', `${p.dir}/image/link`);
    const run = await p.json([...Object.keys(tasks), '--keep-going'], { env });
    expect(run.tasks.flatMap(({ error }) => error ?? [])).toEqual(
      Array(5).fill(expect.stringContaining('such as /run/secrets/')),
    );
    expect(contentsOf(`${p.dir}/conf`)).toEqual({ [`${p.dir}/conf/token`]: 'mine' });
  });

  it('do not come back from a remote engine as an output or an edit', async () => {
    const relay = net.createServer({ allowHalfOpen: true }, (socket) => {
      const engine = net.connect({ path: process.env.DOCKER_HOST.replace('unix://', ''), allowHalfOpen: true });
      pipeline(socket, engine, socket, () => {});
    });
    // Any address but the usual one for this machine counts as remote.
    await once(relay.listen(0, '127.0.0.2'), 'listening');
    onTestFinished(() => void relay.close());
    const secrets = [...at('conf/token'), ...at('out/token')];
    const a = { image, src: ['conf'], generates: ['out'], secrets, cmds: ['cat */token | wc -c > out/size'] };
    const p = project({ 'swage.yaml': { tasks: { a } }, 'conf/token': 'mine' });
    const DOCKER_HOST = `tcp://127.0.0.2:${relay.address().port}`;
    const { code, output } = await p.swage(['a', '--no-daemon'], { env: { ...env, DOCKER_HOST } });
    expect(code, output).toBe(0);
    expect([p.read('conf/token'), p.exists('out/token'), Number(p.read('out/size'))]).toEqual(['mine', false, 72]);
  });

  it('cost no variable whose name dash would drop', async () => {
    // The one image with dash has no other program, so BusyBox is mounted under the names that are needed.
    const common = {
      image: 'shell-only',
      mounts: ['/usr/bin/env', '/ash', '/cat', '/sleep'].map((name) => `busybox:${name}`),
      envs: { 'discovery.type': "it's one" },
      secrets: [{ from: 'env:PLANTED', env: 'TOKEN' }],
    };
    const db = { ...common, cmd: `/ash -c '/cat /proc/$$/environ; echo; trap exit TERM; /sleep 300 & wait'` };
    const a = { ...common, shell: '/ash', cmds: ['/cat /proc/$$/environ; true'] };
    const p = project({ 'swage.yaml': { services: { db }, tasks: { a } } });
    fs.copyFileSync('/bin/busybox', `${p.dir}/busybox`);
    await p.swage(['up'], { env });
    for (const args of [['logs', 'db'], ['shell', 'db', '--', 'env'], ['a']])
      expect((await p.swage(args, { env })).output).toContain("it's one");
  });
});

describeWith(['docker', 'cluster'], 'an error text', () => {
  const secrets = [{ from: 'env:PLANTED', env: 'TOKEN' }];

  it('is masked when it quotes a crashed service', async () => {
    const db = { image: 'busybox', secrets, cmd: `sh -c 'echo "bad $TOKEN"; exit 1'`, healthcheck: { cmd: 'false' } };
    const p = project({ 'swage.yaml': { services: { db } } });
    const PLANTED = fresh();
    const { output } = await p.swage(['up', '--json'], { env: { PLANTED } });
    expect(output).toContain('bad ***');
    expect(leaks([PLANTED], { output, ...contentsOf(p.home) })).toEqual([]);
  });

  it('is masked when the API server quotes the Secret that it refuses', async () => {
    const p = clusterProject({ 'swage.yaml': { tasks: { a: { image: 'busybox', secrets, cmds: ['true'] } } } });
    await apiProxy(p.ns, {
      answer(request, response) {
        if (request.method !== 'PATCH' || !request.url.includes('/secrets/')) return false;
        void json(request).then(({ data }) => {
          const status = { kind: 'Status', code: 422, message: `invalid: ${Object.values(data)}` };
          response.writeHead(422, { 'content-type': 'application/json' }).end(JSON.stringify(status));
        });
        return true;
      },
    });
    const PLANTED = fresh();
    const { output } = await p.swage(['a', '--json'], { env: { PLANTED } });
    expect(output).toContain('invalid: ***');
    expect(leaks([PLANTED], { output, ...contentsOf(p.home) })).toEqual([]);
  });
});

describe('a provider', () => {
  const withProvider = (provider: object, task: object = {}, root: object = {}) =>
    project({
      in: '',
      'swage.yaml': {
        secretProviders: { vault: provider },
        tasks: {
          a: { src: ['in'], secrets: [{ from: 'vault:x', env: 'S' }], cmds: ['printf %s "$S" > got'], ...task },
        },
        ...root,
      },
    });
  const script = (text: string) => ({ command: ['sh', '-c', text] });
  const errorOf = async (p: ReturnType<typeof project>, env = {}) =>
    (await p.json(['a', '--no-daemon'], { env })).tasks[0].error;

  it('gets its reference as one argument, with no shell', async () => {
    const reference = 'op://a b/"c"; touch ran `touch ran` *';
    const secrets = [{ from: `vault:${reference}`, env: 'S' }];
    const p = withProvider({ command: ['printf', '<%s>', '{{ref}}'] }, { secrets });
    await p.swage(['a', '--no-daemon']);
    expect([p.read('got'), p.exists('ran')]).toEqual([`<${reference}>`, false]);
  });

  it('is asked once in a run, and not for a cache hit or a look', async () => {
    const secrets = ['S', 'T'].map((env) => ({ from: 'vault:x', env }));
    const p = withProvider(script('echo >> calls; echo dummy-value'), { secrets });
    for (const args of [['explain', 'a'], ['ls'], ['validate']]) await p.swage(args);
    expect(p.exists('calls')).toBe(false);
    expect([phasesOf(await p.json(['a'])), phasesOf(await p.json(['a']))]).toEqual([
      { a: 'succeeded' },
      { a: 'cached' },
    ]);
    expect([p.read('calls'), p.read('got')]).toEqual(['\n', 'dummy-value']);
  });

  it("runs with the variables of the secret's account, the task's or the default one, and few others", async () => {
    const account = (WHO: string) => ({ providers: { vault: { env: { WHO } } } });
    const secretAccounts = {
      one: account('first'),
      two: { ...account('second'), default: true },
      three: account('third'),
    };
    const secrets = [
      { from: 'vault:x', env: 'S' },
      { from: 'vault:x', env: 'T', account: 'three' },
    ];
    const tasks = {
      a: { secrets, cmds: ['echo $S $T > a'] },
      b: { secrets, account: 'one', cmds: ['echo $S $T > b'] },
    };
    const provider = { ...script('echo "$WHO-$WHERE$STRAY"'), env: { WHO: 'nobody', WHERE: 'here' } };
    const p = withProvider(provider, {}, { secretAccounts, tasks });
    await p.swage(['a', 'b', '--no-daemon'], { env: { STRAY: 'stray' } });
    expect([p.read('a'), p.read('b')]).toEqual(['second-here third-here\n', 'first-here third-here\n']);
  });

  it('fails the task when it is missing, silent or too talkative', async () => {
    expect(await errorOf(withProvider({ command: ['no-such-program'] }))).toBe(
      'cannot get the secret vault:x: no-such-program was not found',
    );
    expect(await errorOf(withProvider({ command: ['sleep', '600'], timeout: '1s' }))).toContain(
      'sleep did not answer within 1s',
    );
    expect(await errorOf(withProvider({ command: ['head', '-c', '2000000', '/dev/zero'] }))).toContain('1 MiB at most');
  });

  it('is ended with what it started when the run is canceled', async () => {
    const held = gate();
    const p = withProvider({ command: ['sh', '-c', 'sh -c "$0"; true', held.hold] });
    const running = p.start(['a']);
    const pid = await held.reached();
    await p.swage(['cancel']);
    await running.done;
    await until(() => !isAlive(pid), "the provider's child to end");
  });

  it('has its login masked in its error, also where the text is cut', async () => {
    const login = fresh();
    const p = withProvider({
      ...script('printf "%275s %s\\n" no "$LOGIN" | tr " " . >&2; exit 3'),
      env: { LOGIN: '$LOGIN' },
    });
    expect(await errorOf(p, { LOGIN: login })).toMatch(/sh failed \(3\): \.+no\.\*\*\*$/);
    expect(leaks([login], contentsOf(p.home))).toEqual([]);
  });
});

it('puts a secret into the key only with cache: true', async () => {
  const task = (cache: boolean) => ({ src: ['in'], secrets: [{ from: 'env:V', env: 'S', cache }], cmds: ['true'] });
  const p = project({ in: '', 'swage.yaml': { tasks: { keyed: task(true), plain: task(false) } } });
  const [first, second] = [fresh(), fresh()];
  const run = async (V: string) => phasesOf(await p.json(['keyed', 'plain'], { env: { V } }));
  await run(first);
  expect(await run(first)).toEqual({ keyed: 'cached', plain: 'cached' });
  expect(await run(second)).toEqual({ keyed: 'succeeded', plain: 'cached' });
  expect(leaks([first, second], contentsOf(p.home))).toEqual([]);
});

it("names a source that is missing, and never replaces a file of the user's", async () => {
  const task = (secret: object) => ({ secrets: [secret], cmds: ['true'] });
  const tasks = {
    a: task({ from: 'env:UNSET_HERE', env: 'S' }),
    b: task({ from: 'file:absent', env: 'S' }),
    c: task({ from: 'file:source', path: 'mine' }),
  };
  const p = project({ source: 'dummy-value', mine: 'mine', 'swage.yaml': { tasks } });
  const run = await p.json(['a', 'b', 'c', '--keep-going', '--no-daemon']);
  expect(run.tasks.map(({ error }) => error)).toEqual([
    expect.stringContaining('UNSET_HERE is not set'),
    expect.stringContaining('cannot get the secret file:absent'),
    expect.stringContaining('cannot put a secret at'),
  ]);
  expect(p.read('mine')).toBe('mine');
});

it('keeps the secret file of host tasks that overlap until the last one ends', async () => {
  const [first, second] = [gate(), gate()];
  const task = ({ hold }) => ({ secrets: [{ from: 'file:source', path: 'x/key' }], cmds: [hold, 'cat x/key'] });
  const p = project({ source: 'dummy-value', 'swage.yaml': { tasks: { a: task(first), b: task(second) } } });
  const a = p.swage(['a']);
  await first.reached();
  const b = p.swage(['b']);
  await Promise.race([second.reached(), b]);
  first.release();
  expect((await a).code).toBe(0);
  second.release();
  expect([(await b).code, p.exists('x')]).toEqual([0, false]);
});

it("keeps a host task's secret file out of another task's sources", async () => {
  const held = gate();
  const tasks = {
    a: { secrets: [{ from: 'file:source', path: 'shared/key' }], cmds: [held.hold] },
    b: { src: ['shared'], cmds: ['true'] },
  };
  const p = project({ source: 'dummy-value', 'shared/file': '', 'swage.yaml': { tasks } });
  await p.swage(['b']);
  await p.swage(['a', '--detach']);
  await held.reached();
  expect([p.exists('shared/key'), phasesOf(await p.json(['b']))]).toEqual([true, { b: 'cached' }]);
});

it("removes a host task's secret file when the daemon is killed", async () => {
  const held = gate();
  const a = { secrets: [{ from: 'file:source', path: 'key' }], cmds: [held.hold] };
  const p = project({ source: 'dummy-value', 'swage.yaml': { tasks: { a } } });
  await p.swage(['a', '--detach']);
  await held.reached();
  expect(p.exists('key')).toBe(true);
  process.kill((await p.json(['daemon', 'status'])).pid, 'SIGKILL');
  await until(() => !p.exists('key'), 'the file to go');
});

it('shows no secret in a hover', async () => {
  const value = fresh();
  const text = 'tasks:\n  deploy:\n    secrets: [{ from: "env:V", env: S }]\n    cmds: ["echo $S $V; exit 1"]\n';
  const { p, ask } = await languageServer({ 'swage.yaml': text, '.env': `V=${value}\n` });
  expect((await p.swage(['deploy'])).stdout).toContain('***');
  const hovers = [];
  for (const word of ['deploy', 'env:V', '$S', '$V'])
    hovers.push(
      await ask(
        'hover',
        text.replace(word, () => `${word[0]}‸${word.slice(1)}`),
      ),
    );
  expect(JSON.stringify(hovers[0])).toContain('Last attempt');
  expect(leaks([value], { hovers: JSON.stringify(hovers) })).toEqual([]);
});
