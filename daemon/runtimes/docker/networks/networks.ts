import { randomUUID } from 'node:crypto';
import { ignore } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { LABEL, objectName } from '../../container/labels';
import type { Client } from '../client/client';
import { ifMissing } from '../client/errors';

/** Services live on two networks: one for this process's runs, gone with its last service, and one for `up`. */
export class Networks {
  #forRuns: { name: Promise<string>; users: number } | undefined;
  #forUp: Promise<string> | undefined;

  constructor(readonly client: Client) {}

  async acquire(lifetime: 'run' | 'up'): Promise<{ name: string; release(): Promise<void> }> {
    if (lifetime === 'up') {
      this.#forUp ??= this.#ensureUp().finally(() => {
        this.#forUp = undefined;
      });
      return { name: await this.#forUp, release: () => this.removeUpIfUnused() };
    }
    this.#forRuns ??= { name: this.#create(objectName('run', randomUUID()), 'run'), users: 0 };
    const shared = this.#forRuns;
    shared.users++;
    const release = async () => {
      if (--shared.users > 0) return;
      this.#forRuns = undefined;
      await shared.name.then((name) => this.remove(name), ignore);
    };
    const name = await shared.name.catch(async (error) => {
      await release();
      throw error;
    });
    return { name, release };
  }

  /** The network for `up`, if anything is up. */
  async findUp(): Promise<string | undefined> {
    return (await this.client.docker.getNetwork(this.#upName).inspect().catch(ifMissing)) && this.#upName;
  }

  async removeUpIfUnused(): Promise<void> {
    if (!(await this.client.containers({ [LABEL.lifetime]: 'up' })).length) await this.remove(this.#upName);
  }

  async #create(Name: string, lifetime: 'run' | 'up'): Promise<string> {
    await this.client.docker
      .createNetwork({
        Name,
        CheckDuplicate: true,
        Labels: this.client.labels('network', lifetime, lifetime),
      })
      .catch(async (error) => {
        // Only the answer may have been lost.
        if (lifetime === 'run') await this.remove(Name).catch(logFailure(`removing ${Name}`));
        throw error;
      });
    return Name;
  }

  remove(name: string): Promise<void> {
    return this.client.pendingRemovals.attempt(() => this.#remove(name));
  }

  /** A task whose service has crashed may still be attached. */
  async #remove(name: string): Promise<void> {
    const network = this.client.docker.getNetwork(name);
    const found = await network.inspect().catch(ifMissing);
    for (const Container of Object.keys(found?.Containers ?? {}))
      await network.disconnect({ Container, Force: true }).catch(logFailure(`leaving ${name}`));
    if (found) await network.remove().catch(ifMissing);
  }

  get #upName(): string {
    return objectName('up', this.client.context.workspaceId);
  }

  async #ensureUp(): Promise<string> {
    return (await this.findUp()) ?? this.#create(this.#upName, 'up');
  }
}
