import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { buildSync } from 'esbuild';
import { expect, it } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { checkoutIdOf, identityOfMac } from '../../daemon/server/checkout-id';
import { tempFolder } from '../rigs/files';
import { describeWith } from '../rigs/suites';

const WORKSPACE = '/work/shop';

/** As release 0.1.0 made it. */
const releasedId = (machineId: string, hostName: string, home = os.homedir()) =>
  createHash('sha256').update([machineId, hostName, home, WORKSPACE].join('\0')).digest('hex').slice(0, 10);

it('stays as it was while a network renames a Mac, and apart from that of another Mac with the same home', () => {
  const address = addressOf(WORKSPACE, { SWAGE_HOME: tempFolder() });
  const idOn = (identity: string, hostName: string) => checkoutIdOf(address, { id: '', identity, hostName });
  expect([idOn('A', 'laptop'), idOn('B', 'desk'), idOn('A', 'dhcp-17'), idOn('B', 'laptop')]).toEqual(
    ['laptop', 'desk', 'laptop', 'desk'].map((name) => releasedId('', name)),
  );
});

it('needs no home that can be written to', () => {
  const address = addressOf(WORKSPACE, { SWAGE_HOME: '/dev/null/home' });
  expect(checkoutIdOf(address, { id: '', identity: 'A', hostName: 'laptop' })).toBe(releasedId('', 'laptop'));
});

it("knows a Mac by its hardware's id", () => {
  const ioreg = path.join(tempFolder(), 'ioreg');
  const uuid = '0A1B2C3D-0000-4000-8000-123456789ABC';
  const listing = `+-o Mac  <class IOPlatformExpertDevice>\n  {\n    "IOPlatformUUID" = "${uuid}"\n    "model" = <"Mac">\n  }`;
  fs.writeFileSync(ioreg, `#!/bin/sh\necho '${listing}'\n`, { mode: 0o755 });
  expect([identityOfMac(ioreg), identityOfMac(`${ioreg}-missing`)]).toEqual([uuid, '']);
});

describeWith('userns', "a checkout's id on Linux", () => {
  /** Gives the id on a machine with these files in /etc and this host name. All machines share a home. */
  function machines() {
    const home = tempFolder();
    const outfile = path.join(home, 'id.js');
    const contents = `import { checkoutIdOf } from '../../daemon/server/checkout-id';
      process.stdout.write(checkoutIdOf({ workspace: '${WORKSPACE}', home: '${home}/.swage' }));`;
    buildSync({ stdin: { contents, resolveDir: import.meta.dirname }, bundle: true, platform: 'node', outfile });
    const script = `hostname "$3" && mount -t tmpfs none /etc && printf "$1" >/etc/machine-id && echo "$2" >/etc/hostname &&
      exec "$0" '${outfile}'`;
    const idOn = (id: string, configured: string, hostName: string) =>
      execFileSync('unshare', ['-Urmu', 'sh', '-c', script, process.execPath, id, configured, hostName], {
        env: { PATH: process.env.PATH, HOME: home },
        encoding: 'utf8',
      });
    return { idOn, released: (id: string, hostName: string) => releasedId(id, hostName, home) };
  }

  it('does not follow the name that a network gives', () => {
    const { idOn, released } = machines();
    const ids = [idOn('1\n', '', 'first.lan'), idOn('2\n', '', 'other'), idOn('1\n', '', 'second')];
    expect(ids).toEqual([released('1\n', 'first'), released('2\n', 'other'), released('1\n', 'first')]);
  });

  it('differs between clones of one image, and between machines that have no id', () => {
    const { idOn, released } = machines();
    expect([idOn('1\n', 'a', 'a'), idOn('1\n', 'b', 'b')]).toEqual([released('1\n', 'a'), released('1\n', 'b')]);
    expect([idOn('', '', 'a'), idOn('', '', 'b')]).toEqual([released('', 'a'), released('', 'b')]);
  });
});
