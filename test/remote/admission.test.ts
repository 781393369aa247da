import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { planFor } from '../../daemon/engine/plan/requests';
import { admit } from '../../daemon/remote/start/admission';
import { asRemote } from '../../daemon/remote/start/runner';
import { variablesToSend } from '../../daemon/remote/start/variables';
import { Project } from '../../daemon/workspace/project/project';
import { DEFAULT_SETTINGS } from '../../schema/settings';
import { tempFolder, writeFiles } from '../rigs/files';

const environments = {
  team: { kubernetes: { context: 'c' } },
  hosted: { kubernetes: { context: 'c', hostImage: 'node:20' } },
  own: { kubernetes: { context: 'c', namespacePerWorkspace: true } },
  local: { docker: {} },
};
const inPod = { image: 'busybox', cmds: ['true'] };

function asked(build: object, { environment = undefined as string, env = {}, ...more } = {}) {
  const folder = tempFolder();
  writeFiles(folder, { 'swage.yaml': { environments, ...build }, Dockerfile: 'FROM busybox', 'app.yaml': '' });
  const file = path.join(folder, 'swage.yaml');
  const request = {
    caller: { file, env, home: folder, set: {}, environment },
    names: ['a'],
    concurrency: 4,
    args: [],
    ...more,
  };
  return [new Project(file, folder).model(), request] as const;
}

describe('a remote run is refused before it starts', () => {
  const needing = (db: object) => ({ services: { db }, tasks: { a: { ...inPod, needs: ['db'] } } });
  it.each([
    [
      'a host task',
      { tasks: { a: { ...inPod, deps: ['b'] }, b: { cmds: ['x'] } } },
      {},
      'b would run on the host, and a remote run has none. Give the environment "team" a "hostImage"',
    ],
    [
      'an init task on the host',
      { ...needing({ image: 'redis', init: 'b' }), tasks: { a: { ...inPod, needs: ['db'] }, b: { cmds: ['x'] } } },
      {},
      'b would run on the host',
    ],
    [
      'another platform',
      { tasks: { a: { cmds: ['x'], platform: { os: 'macos' } } } },
      { environment: 'hosted' },
      'only on the platform macos',
    ],
    ['an image build', { tasks: { a: { build: { context: '.' } } } }, {}, 'a worker has no Docker'],
    ['a host service', needing({ cmd: 'x' }), {}, 'db cannot be part of a remote run: it runs on this machine'],
    ['a release', needing({ manifests: ['app.yaml'] }), {}, 'a release would outlast a lost worker'],
    [
      "the worker's account",
      { tasks: { a: { ...inPod, serviceAccount: 'swage-worker' } } },
      {},
      "is the worker's alone",
    ],
    ['what the policy forbids', { tasks: { a: { ...inPod, privileged: true } } }, {}, 'a: "privileged" is not allowed'],
    [
      'an unset variable',
      { tasks: { a: { ...inPod, envs: { A: '$A' } } } },
      {},
      /swage.yaml:\d+:\d+: variable A is not set/,
    ],
    ['a watch', { tasks: { a: inPod } }, { watch: true }, 'a remote run cannot watch'],
    ['Docker', { tasks: { a: inPod } }, { environment: 'local' }, 'the environment "local" is Docker'],
    ["a checkout's own namespace", { tasks: { a: inPod } }, { environment: 'own' }, 'remote runs share a namespace'],
  ])('for %s', (_, build, more, message) => {
    const plan = planFor(...asked(build, { environment: 'team', remote: true, ...more }));
    expect(() => admit(plan, DEFAULT_SETTINGS)).toThrow(message);
  });
});

describe('"runner"', () => {
  const far = { ...inPod, runner: 'team' };
  const where = (build: object, more = {}) => asRemote(...asked(build, more))?.caller.environment ?? 'here';

  it('sends a task with its deps, a group of such tasks, and the tasks of a file', () => {
    expect(where({ tasks: { a: { ...far, deps: ['b'] }, b: inPod } })).toBe('team');
    expect(where({ tasks: { a: { deps: ['b'] }, b: far } })).toBe('team');
    expect(where({ runner: 'team', tasks: { a: inPod } })).toBe('team');
    expect(where({ tasks: { a: inPod, b: far } })).toBe('here');
  });

  it('gives way to the flags', () => {
    expect(where({ tasks: { a: far } }, { remote: false })).toBe('here');
    expect(where({ tasks: { a: far } }, { environment: 'hosted' })).toBe('hosted');
    expect(where({ tasks: { a: { ...inPod, deps: ['b'] }, b: far } }, { remote: true })).toBe('team');
  });

  it('moves no task that has none, and chooses between no two', () => {
    expect(() => where({ tasks: { a: { ...inPod, deps: ['b'] }, b: far } })).toThrow(
      'b has the runner "team", and a has none',
    );
    expect(() => where({ tasks: { a: { ...far, deps: ['b'] }, b: { ...inPod, runner: 'hosted' } } })).toThrow(
      'different runners',
    );
    expect(() => where({ tasks: { a: { ...inPod, runner: 'teem' } } })).toThrow(
      /:\d+:\d+: no environment "teem". Did you mean "team"/,
    );
    expect(() => where({ tasks: { a: { ...inPod, runner: 'local' } } })).toThrow('"local" is Docker');
  });
});

it('sends only the variables that the run takes', () => {
  const tasks = {
    a: {
      cmds: ['echo $MENTIONED'],
      envs: { A: '${DECLARED}' },
      passEnv: ['PASS_*'],
      inputEnv: ['INPUT_*'],
      secrets: [{ from: 'env:SECRET', env: 'S' }],
    },
    other: { ...inPod, envs: { OTHERS: '$OTHERS' } },
  };
  const names = 'CI DECLARED PASS_1 INPUT_1 FOR_WORKER MENTIONED SECRET OTHERS PATH HOME SSH_AUTH_SOCK'.split(' ');
  const env = Object.fromEntries(names.map((name) => [name, 'x']));
  const plan = planFor(...asked({ tasks }, { environment: 'hosted', remote: true, env }));
  expect(Object.keys(variablesToSend(plan, ['FOR_*']))).toEqual(names.slice(0, 5));
});
