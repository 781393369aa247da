import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type { Container } from 'dockerode';
import type { Mount } from '../../analysis/keys/fields';
import { containerPathOf, isWithin } from '../../analysis/paths';
import { tryOrUndefined } from '../../system/async';
import { objectName } from '../container/labels';
import { ensureMountSource } from '../container/layout';
import type { Client } from './client/client';
import { statusOf } from './client/errors';
import { bindMount } from './container-spec';
import { createContainer } from './create';
import { statIn } from './stat';

const PROBED = '/swage-probe';
/** What they hold describes the machine that containers run on, so a copy would be wrong. */
const SYSTEM_FOLDERS = ['/dev', '/proc', '/sys'];
/** Shared folders keep times only roughly. */
const SLACK_MS = 2000;
const MOST_ENTRIES = 200;
/** The bits of Go's file mode that mark a folder, a link and the like. */
const NOT_A_FILE = 0x8f280000;

/**
 * Which of this machine's paths an engine can mount. A local socket does not tell: a virtual machine shares only some
 * folders, and from a dev container the engine sees none. So the engine is asked for a file, through a container that
 * is never started. `image` is any that it has.
 */
export class Disk {
  /** A no is not kept, since the user may go and share the folder. */
  readonly #seen = new Map<string, Promise<boolean>>();

  constructor(readonly client: Client) {}

  async sees(hostPaths: string[], image: string): Promise<boolean> {
    const { engine, context } = this.client;
    // A lasting sandbox gets copies of everything.
    if (!engine.isLocal || context.checkoutId) return false;
    const subjectOf = (hostPath: string) =>
      [context.workspace, context.runtimeFolder].find((folder) => liesIn(hostPath, folder)) ?? hostPath;
    const subjects = [...new Set(hostPaths.filter((each) => fs.existsSync(each)).map(subjectOf))];
    return (await Promise.all(subjects.map((subject) => this.#sees(subject, image)))).every(Boolean);
  }

  /** What the engine does not see is copied. A socket or a device cannot be, and means the engine's own. */
  async split(mounts: Mount[], image: string): Promise<{ bound: Mount[]; copied: Mount[] }> {
    const isCopied = async (mount: Mount) => {
      // Off Linux the engine is in a virtual machine, and its socket need not exist on the host.
      if (mount.hostPath.endsWith('.sock') && (!this.client.engine.isLocal || process.platform !== 'linux'))
        return false;
      const stats = ensureMountSource(mount);
      return (stats.isFile() || stats.isDirectory()) && !(await this.sees([mount.hostPath], image));
    };
    const answers = await Promise.all(mounts.map(isCopied));
    return { copied: mounts.filter((_, at) => answers[at]), bound: mounts.filter((_, at) => !answers[at]) };
  }

  async #sees(subject: string, image: string): Promise<boolean> {
    const answer = this.#seen.get(subject) ?? this.#probe(subject, image);
    this.#seen.set(subject, answer);
    let isSeen = false;
    try {
      isSeen = await answer;
      return isSeen;
    } finally {
      if (!isSeen) this.#seen.delete(subject);
    }
  }

  async #probe(hostPath: string, image: string): Promise<boolean> {
    if (SYSTEM_FOLDERS.some((folder) => isWithin(folder, hostPath))) return true;
    const { client } = this;
    const name = objectName('helper', randomUUID());
    const Mounts = [bindMount({ hostPath, containerPath: PROBED, readOnly: false })];
    try {
      const container = await createContainer(client, {
        name,
        Image: image,
        Entrypoint: ['none'],
        Labels: client.labels('helper', hostPath, 'run'),
        HostConfig: { NetworkMode: 'none', Mounts },
      });
      return await showsSameFile(container, hostPath);
    } catch (error) {
      // Engines refuse a path that they lack with various codes. A 404 is about the image.
      if ((statusOf(error) ?? 404) === 404) throw error;
      return false;
    } finally {
      await client.remove(name);
    }
  }
}

function liesIn(hostPath: string, folder: string): boolean {
  const real = (each: string) => fs.realpathSync.native(each);
  return isWithin(folder, hostPath) && isWithin(real(folder), real(hostPath));
}

/** That the folder is there proves nothing, since engines make the folders that they are asked to mount. */
async function showsSameFile(container: Container, hostPath: string, tries = 3): Promise<boolean> {
  const own = fs.statSync(hostPath).isDirectory() ? oldestFileIn(hostPath) : hostPath;
  const file = own ?? path.join(hostPath, `.swage-probe-${randomUUID()}`);
  const timeOf = () => fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  try {
    if (!own) tryOrUndefined(() => fs.writeFileSync(file, ''));
    const before = tryOrUndefined(timeOf);
    // With no file to read and no right to write one, there is nothing to copy either.
    if (!own && before === undefined) return true;
    const inside = PROBED + containerPathOf(file).slice(containerPathOf(hostPath).replace(/\/$/, '').length);
    const shown = await timeOfFileIn(container, inside);
    const after = timeOf();
    const isClose = (time = Number.NaN) => Math.abs(time - (shown ?? Number.NaN)) <= SLACK_MS;
    if (isClose(before) || isClose(after)) return true;
    // A file that changed meanwhile proves nothing, unless the engine has none at all.
    const isUnsettled = before === undefined || after === undefined || (before !== after && shown !== undefined);
    return isUnsettled && tries > 1 && (await showsSameFile(container, hostPath, tries - 1));
  } finally {
    if (!own) tryOrUndefined(() => fs.rmSync(file));
  }
}

/** Of the first few. A virtual machine may be late to see a change. */
function oldestFileIn(folder: string): string | undefined {
  const folders = [folder];
  for (const each of folders) {
    const entries = (tryOrUndefined(() => fs.readdirSync(each, { withFileTypes: true })) ?? []).slice(0, MOST_ENTRIES);
    const files = entries
      .filter((entry) => entry.isFile())
      .map(({ name }) => path.join(each, name))
      .flatMap((file) => tryOrUndefined(() => ({ file, time: fs.statSync(file).mtimeMs })) ?? []);
    if (files.length) return files.sort((a, b) => a.time - b.time)[0]?.file;
    if (folders.length < MOST_ENTRIES)
      folders.push(...entries.filter((entry) => entry.isDirectory()).map(({ name }) => path.join(each, name)));
  }
  return undefined;
}

async function timeOfFileIn(container: Container, target: string): Promise<number | undefined> {
  const stat = await statIn(container, target);
  return stat && !(stat.mode & NOT_A_FILE) ? Date.parse(stat.mtime) : undefined;
}
