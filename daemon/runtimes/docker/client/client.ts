import Docker from 'dockerode';
import type { Caller } from '../../../../schema/protocol';
import type { RuntimeContext } from '../../../engine/runtime/runtime';
import { ignore, sleep } from '../../../system/async';
import { LABEL, type Lifetime, ownershipLabels } from '../../container/labels';
import { PendingRemovals } from '../../container/pending-removals';
import { withDeadlines } from './deadlines';
import type { EngineAddress } from './engine-address';
import { ifMissing, statusOf } from './errors';
import { SshAgent } from './ssh';

/** One engine, seen from one workspace. */
export class Client {
  readonly docker: Docker;
  readonly pendingRemovals = new PendingRemovals((error) => statusOf(error) !== undefined);

  constructor(
    readonly context: RuntimeContext,
    readonly engine: EngineAddress,
    /** The latest to ask; ssh, buildx and credential helpers run with their variables. */
    public caller: Caller,
  ) {
    const { url, ssh, options } = engine;
    const through = ssh && { agent: new SshAgent({ url, args: ssh, env: () => this.caller.env }) };
    this.docker = withDeadlines(new Docker({ ...options, ...through }), url);
  }

  labels(kind: string, name: string, lifetime: Lifetime): Record<string, string> {
    return {
      ...ownershipLabels(this.context, kind, lifetime),
      [LABEL.name]: name,
      [LABEL.workspacePath]: this.context.workspace,
    };
  }

  /** Selects what belongs to this workspace and has these labels. */
  filter(labels: Record<string, string> = {}): { label: string[] } {
    return {
      label: Object.entries({ [LABEL.workspace]: this.context.workspaceId, ...labels }).map(
        ([key, value]) => `${key}=${value}`,
      ),
    };
  }

  containers(labels?: Record<string, string>): Promise<Docker.ContainerInfo[]> {
    return this.docker.listContainers({ all: true, filters: this.filter(labels) });
  }

  /** Returns when it is gone, also if someone else is removing it. Its anonymous volumes go with it. */
  remove(id: string): Promise<void> {
    return this.pendingRemovals.attempt(() => this.#remove(id));
  }

  async #remove(id: string): Promise<void> {
    const container = this.docker.getContainer(id);
    try {
      await container.remove({ force: true, v: true }).catch(ifMissing);
    } catch (error) {
      if (statusOf(error) !== 409) throw error;
      for (let polls = 0; polls < 100 && (await container.inspect().catch(ignore)); polls++) await sleep(100);
    }
  }
}
