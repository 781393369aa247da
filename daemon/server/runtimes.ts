import path from 'node:path';
import type { ContainerRuntime, RuntimeHost, RuntimeModule, Runtimes, Target } from '../engine/runtime';
import { HostRuntime } from '../runtimes/local/host-runtime';
import { ignore } from '../system/async';

/** Each container runtime is a bundle of its own, loaded on first use: their libraries take a while to load. */
export class LoadedRuntimes implements Runtimes {
  readonly #host: HostRuntime;
  readonly #containers = new Map<string, ContainerRuntime>();

  constructor(
    readonly runtimeHost: RuntimeHost,
    readonly bundleFolder: string,
  ) {
    this.#host = new HostRuntime(runtimeHost, path.join(bundleFolder, 'spawner.js'));
  }

  host(): HostRuntime {
    return this.#host;
  }

  async containers(target: Target): Promise<ContainerRuntime> {
    const module: RuntimeModule = require(path.join(this.bundleFolder, `${target.environment.kind}.js`));
    const { id, create } = module.locate(target);
    const runtime = this.#containers.get(id) ?? create(this.runtimeHost);
    this.#containers.set(id, runtime);
    return runtime;
  }

  async close(): Promise<void> {
    this.#host.close();
    await Promise.all([...this.#containers.values()].map((runtime) => runtime.close().catch(ignore)));
  }
}
