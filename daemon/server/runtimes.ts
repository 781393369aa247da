import path from 'node:path';
import type { RemoteModule, RemoteRuntime } from '../engine/runtime/remote';
import type { ContainerRuntime, RuntimeContext, RuntimeModule, Runtimes } from '../engine/runtime/runtime';
import type { Target } from '../engine/runtime/target';
import { HostRuntime } from '../runtimes/host/host-runtime';
import { logFailure } from '../system/cleanup';
import { loadBundle } from '../system/load-bundle';

/** Each container runtime is a bundle of its own, loaded on first use: their libraries take a while to load. */
export class LoadedRuntimes implements Runtimes {
  readonly host: HostRuntime;
  readonly #modules = new Map<string, RuntimeModule>();
  readonly #containers = new Map<string, ContainerRuntime>();

  constructor(
    readonly runtimeContext: RuntimeContext,
    bundleFolder: string,
  ) {
    this.host = new HostRuntime(runtimeContext, path.join(bundleFolder, 'spawner.js'));
  }

  async containers(target: Target): Promise<ContainerRuntime> {
    const { id, create } = this.#module(target.environment.kind).locate(target);
    const runtime = this.#containers.get(id) ?? create(this.runtimeContext);
    this.#containers.set(id, runtime);
    return runtime;
  }

  remote(target: Target): RemoteRuntime {
    return (this.#module('kubernetes') as RuntimeModule & RemoteModule).remoteRuntime(target, this.runtimeContext);
  }

  async close(): Promise<void> {
    this.host.close();
    await Promise.all(
      [...this.#containers.values()].map((runtime) => runtime.close().catch(logFailure(`closing ${runtime.id}`))),
    );
  }

  #module(kind: string): RuntimeModule {
    const module = this.#modules.get(kind) ?? loadBundle<RuntimeModule>(kind, this.runtimeContext.runtimeFolder);
    this.#modules.set(kind, module);
    return module;
  }
}
