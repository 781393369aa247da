import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type { DebugTarget } from '../../../../schema/debug';
import { containerPathOf } from '../../../analysis/paths';
import type { Work } from '../../../analysis/resolved';
import type { Run } from '../../../runs/run';
import { ignore } from '../../../system/async';
import type { Plan } from '../../plan/plan';
import type { Spec } from '../../runtime/spec';
import { TaskEnd } from '../../runtime/task-end';
import { freePort, listenerOn, untilListening } from './debug-port';
import { type Attach, type Inspected, Inspectors } from './inspectors';
import { preloadScript } from './programs';

export const ADDRESS_VARIABLE = 'SWAGE_DEBUG_ADDRESS';
const PRELOAD = '/.swage-debug.cjs';

interface Uses {
  plan: Plan;
  run: Run;
  runtimeFolder: string;
}

export type DebuggingOf = (work: Work) => Debugging | undefined;

/** Prepares the target of a debug run for a debugger, and keeps the run's record current with where to attach. */
export class Debugging {
  readonly id = randomUUID();
  /** Of another language's debug server. Undefined for Node. */
  readonly port: number | undefined;
  readonly isContainer: boolean;
  readonly #inspectors: Inspectors;
  readonly #closed = new AbortController();
  #localPort = 0;
  #following: Promise<unknown> | undefined;
  #hasHadTarget = false;

  constructor(
    readonly uses: Uses,
    readonly work: Work,
  ) {
    const { debug, image } = work.definition.fields;
    this.port = debug?.port?.value;
    this.isContainer = !!image;
    // Any user may write to /dev/shm, also in a container whose other files are read-only.
    const folder = image ? `/dev/shm/swage-debug-${this.id}` : path.join(uses.runtimeFolder, `debug-${this.id}`);
    this.#inspectors = new Inspectors(folder, (all) => this.#show(all.map((each) => this.#targetOf(each))));
  }

  /** Returns the spec and the work to start in place of these. */
  async prepare<W extends Work>(spec: Spec, work: W): Promise<{ spec: Spec; work: W }> {
    const { port } = this;
    if (!port) return { spec: this.#withPreload(spec), work };
    const env = { ...spec.env, [ADDRESS_VARIABLE]: `${this.#isPublished ? '0.0.0.0' : '127.0.0.1'}:${port}` };
    if (!this.isContainer && (await listenerOn(port, undefined, this.#closed.signal)))
      throw new TaskEnd('scheduling-failed', `its debug port ${port} is already in use on this machine`);
    this.#localPort = this.isContainer ? await freePort() : port;
    const added = this.isContainer ? [{ host: this.#localPort, container: port, at: work.definition.key.at }] : [];
    return { spec: { ...spec, env }, work: { ...work, ports: [...work.ports, ...added] } };
  }

  /** Once the place is there. Only the first call counts. */
  follow(attach: Attach | undefined, onFailure: (error: unknown) => void): void {
    const { signal } = this.#closed;
    const inside = this.isContainer ? attach : undefined;
    this.#following ??= (
      this.port ? this.#awaitServer(this.port, inside) : this.#inspectors.follow(inside, signal)
    ).catch((error) => signal.aborted || onFailure(error));
  }

  /** Ends the Node processes that have a debugger, as VS Code does with those that it has started. */
  kill(): void {
    this.#inspectors.kill();
  }

  /** Says why no debugger was attached, if none was. */
  get remark(): string | undefined {
    if (this.#hasHadTarget) return undefined;
    return this.port
      ? `nothing was debugged, because nothing listened on port ${this.port}`
      : 'nothing was debugged, because it ran no Node script. For another language, give "debug" a "port" and "launch"';
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#following?.catch(ignore);
    this.#show([]);
    if (!this.isContainer) fs.rmSync(this.#inspectors.folder, { recursive: true, force: true });
  }

  /** Docker's ports lead to a container's network, and a cluster's to its loopback. */
  get #isPublished(): boolean {
    return this.isContainer && this.uses.plan.target.environment.kind === 'docker';
  }

  #withPreload({ env, extensions, secrets, ...rest }: Spec): Spec {
    const { folder } = this.#inspectors;
    const content = Buffer.from(preloadScript(folder));
    const file = this.isContainer ? PRELOAD : path.join(folder, 'preload.cjs');
    if (!this.isContainer) {
      fs.mkdirSync(folder, { recursive: true });
      fs.writeFileSync(file, content);
    }
    // The second keeps Node from printing an address that leads nowhere from outside.
    const options = `--require ${JSON.stringify(file)} --inspect-publish-uid=http`;
    const files = this.isContainer ? [...secrets.files, { path: file, content }] : secrets.files;
    const spec = { ...rest, env, extensions, secrets: { ...secrets, files } };
    if (!this.isContainer || 'NODE_OPTIONS' in env)
      return { ...spec, env: { ...env, NODE_OPTIONS: `${options} ${env.NODE_OPTIONS ?? ''}` } };
    const own = extensions.NODE_OPTIONS ?? [{ fallback: '' }];
    return { ...spec, extensions: { ...extensions, NODE_OPTIONS: [`${options} `, ...own] } };
  }

  async #awaitServer(port: number, attach: Attach | undefined): Promise<void> {
    const { isLoopback } = await untilListening(port, attach, this.#closed.signal);
    if (isLoopback && this.#isPublished)
      throw new TaskEnd(
        'failed',
        `its debug server listens on the container's loopback, which Docker cannot reach. Have it listen on $${ADDRESS_VARIABLE}`,
      );
    const { name, directory } = this.work;
    this.#show([{ id: this.id, title: name, port: this.#localPort, ...this.#placeOf(containerPathOf(directory)) }]);
  }

  #targetOf({ url, port, script }: Inspected): DebugTarget {
    const { pathname } = new URL(url);
    const place = this.#placeOf(script);
    const title = path.relative(place.directory, path.join(place.localRoot, path.relative(place.remoteRoot, script)));
    return { id: `${pathname.slice(1)}-${port}`, title, port, url: `ws://127.0.0.1:${port}${pathname}`, ...place };
  }

  /** A container has the workspace at its own path, so only a mount or the image can have a program elsewhere. */
  #placeOf(program: string): Omit<DebugTarget, 'id' | 'title' | 'port'> {
    const { directory, mounts, definition } = this.work;
    const { workspace } = this.uses.plan;
    const { root, launch } = definition.fields.debug ?? {};
    const about = {
      directory,
      launch: launch && Object.fromEntries(launch.map(({ key, value }) => [key.value, value.value])),
    };
    if (!this.isContainer) return { ...about, localRoot: workspace, remoteRoot: workspace };
    if (root) return { ...about, localRoot: directory, remoteRoot: root.value };
    const mount = mounts.findLast(({ containerPath }) => `${program}/`.startsWith(`${containerPath}/`));
    return mount && mount.containerPath !== containerPathOf(mount.hostPath)
      ? { ...about, localRoot: mount.hostPath, remoteRoot: mount.containerPath }
      : { ...about, localRoot: workspace, remoteRoot: containerPathOf(workspace) };
  }

  #show(targets: DebugTarget[]): void {
    this.#hasHadTarget ||= targets.length > 0;
    this.uses.run.setDebugTargets(targets);
  }
}
