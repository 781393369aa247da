import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { describe, it } from 'vitest';
import { findChromium, findCodeServer, findProgram } from './programs';
import { RELEASES } from './releases';
import { SKIP_MARK } from './skip-reporter.mts';

export const CORPUS = path.resolve(
  process.env.SWAGE_CORPUS || path.join(import.meta.dirname, '../../../shared/corpus'),
);
export const REAL_PROJECTS = path.resolve(
  process.env.SWAGE_REAL_PROJECTS || path.join(import.meta.dirname, '../../../shared/real-projects'),
);
export const IN_TESTBED = process.env.SWAGE_TESTBED === '1';

const TESTBED_ADVICE = 'run "test/testbed/testbed up", then "test/testbed/testbed run npm test"';

const works = (program: string, ...args: string[]) => spawnSync(program, args).status === 0;

/** Each says why it is missing, or nothing when it is there. */
const NEEDS = {
  docker: () => !IN_TESTBED && `no Docker engine for tests: ${TESTBED_ADVICE}`,
  cluster: () => !IN_TESTBED && `no cluster for tests: ${TESTBED_ADVICE}`,
  editor: () =>
    !(findCodeServer() && findChromium()) &&
    'no editor: put code-server and chromium on PATH, or set CODE_SERVER and CHROMIUM',
  corpus: () => !fs.existsSync(path.join(CORPUS, 'expected.json')) && 'no corpus of build files: set SWAGE_CORPUS',
  projects: () => !fs.existsSync(path.join(REAL_PROJECTS, 'monorepos')) && 'no real projects: set SWAGE_REAL_PROJECTS',
  minio: () => !findProgram('minio') && 'no S3 server: put minio on PATH',
  helm: () => !findProgram('helm') && 'no Helm: put helm on PATH',
  buildx: () =>
    !(IN_TESTBED && findProgram('docker-buildx')) && 'no buildx: put docker-buildx on PATH, under the testbed',
  sshd: () => !(IN_TESTBED && findProgram('/usr/sbin/sshd')) && 'no SSH server: install one, and run under the testbed',
  neovim: () => !findProgram('nvim') && 'no Neovim: put nvim on PATH',
  wine: () =>
    !(IN_TESTBED && fs.existsSync('/opt/testbed-windows')) &&
    'no Node for Windows: run "test/testbed/windows install", and the tests under the testbed',
  // In a user namespace of its own, a process can lower a limit or mount a small disk without touching the machine.
  userns: () =>
    !works('unshare', '-Urm', 'sh', '-c', 'echo 1 > /proc/sys/user/max_inotify_watches && mount -t tmpfs none /tmp') &&
    'no user namespace with limits and mounts of its own: "unshare -Urm" has to work',
  history: () =>
    !Object.values(RELEASES).every((commit) => works('git', '-C', import.meta.dirname, 'cat-file', '-e', commit)) &&
    'no commit of an earlier release in this clone: run "git fetch --unshallow"',
};

type Need = keyof typeof NEEDS;

/** A suite that needs more than Node. Without it the body is not called, so it may use the need freely. */
export function describeWith(needs: Need | Need[], name: string, body: () => void): void {
  const reason = [needs]
    .flat()
    .map((need) => NEEDS[need]())
    .find(Boolean);
  if (!reason) {
    describe(name, body);
  } else if (process.env.SWAGE_REQUIRE_ALL === '1') {
    it(name, () => {
      throw new Error(`SWAGE_REQUIRE_ALL is set, but there is ${reason}`);
    });
  } else {
    it.skip(`${name}${SKIP_MARK}${reason}`, () => {});
  }
}
