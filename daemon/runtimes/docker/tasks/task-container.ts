import type { Container, ContainerCreateOptions } from 'dockerode';
import type { Task } from '../../../analysis/resolved';
import { shownImageOf } from '../../../analysis/shown';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { HAS_TOOLS, ownShellOf } from '../../container/scripts';
import type { UserIds } from '../../container/tar';
import { outputOf } from '../../container/tools';
import type { Client } from '../client/client';
import { IDLE } from '../container-spec';
import type { Images } from '../images/images';
import { launch } from '../launch';
import { TaskCommands } from './task-commands';
import { ToolShell } from './tool-shell';
import { namingScript } from './user-entry';

export const HELPER_PREFIX = '/swage';

interface Uses {
  client: Client;
  images: Images;
  /** By image id: whether it has what syncing needs. */
  imagesWithTools: Map<string, boolean>;
}

/** A task's started container, with the shells that run its commands and sync its files. */
export class TaskContainer {
  readonly commands: TaskCommands;
  readonly #ownTools: ToolShell;
  #helperTools: ToolShell | undefined;

  constructor(
    readonly parts: Uses,
    readonly task: Task,
    readonly container: Container,
    readonly options: ContainerCreateOptions,
  ) {
    this.commands = new TaskCommands(container, ownShellOf(task));
    this.#ownTools = new ToolShell(container, ownShellOf(task), '');
  }

  /** After `startTools`. */
  get tools(): ToolShell {
    return this.#helperTools ?? this.#ownTools;
  }

  get hasHelper(): boolean {
    return this.#helperTools !== undefined;
  }

  /** How many of its processes are Swage's own, with the init process and the idle shell. */
  get ownProcesses(): number {
    return 2 + this.commands.ownProcesses + Number(this.#ownTools.isRunning);
  }

  async startTools(progress: Progress): Promise<void> {
    const { imagesWithTools } = this.parts;
    const { task, container } = this;
    const imageId = this.options.Image ?? '';
    if (!imagesWithTools.has(imageId)) {
      const answer = await outputOf(this.#ownTools, `(${HAS_TOOLS}) >/dev/null; echo $?`, progress.signal).catch(
        ignore,
      );
      progress.signal.throwIfAborted();
      if (!(await container.inspect()).State.Running) {
        throw new TaskEnd(
          'scheduling-failed',
          `the image ${shownImageOf(task.definition)} cannot run ${ownShellOf(task)}, and a task needs a shell`,
        );
      }
      imagesWithTools.set(imageId, answer === '0\n');
    }
    if (!imagesWithTools.get(imageId)) this.#helperTools = await this.#startHelper(progress);
    await this.tools.start();
  }

  /** Many programs fail for a user without a name. An image that cannot run this fails with a better word later. */
  async nameUser(user: UserIds, home: string | undefined, signal: AbortSignal): Promise<void> {
    const mounted = [
      ...this.task.mounts.map(({ containerPath }) => containerPath),
      ...(this.options.HostConfig?.Mounts ?? []).map(({ Target }) => Target),
    ];
    const script = namingScript(user, ownShellOf(this.task), mounted, home);
    await outputOf(this.#ownTools, script, signal).catch(logFailure("naming a task's user"));
    signal.throwIfAborted();
  }

  async remove(): Promise<void> {
    const { client } = this.parts;
    try {
      if (this.#helperTools) await client.remove(this.#helperTools.container.id);
    } finally {
      await client.remove(this.container.id).finally(() => this.closeShells());
    }
  }

  closeShells(): void {
    for (const shell of [this.commands, this.#ownTools, this.#helperTools]) shell?.close();
  }

  /** For an image with nothing but a shell: a second container that shares its volumes. */
  async #startHelper(progress: Progress): Promise<ToolShell> {
    const { client, images } = this.parts;
    const image = await images.ensure(client.context.settings().helperImage, { pull: false }, progress);
    const { Mounts: mounted } = await this.container.inspect();
    const Mounts = (this.options.HostConfig?.Mounts ?? [])
      .filter(({ Type }) => Type === 'volume')
      .map((mount) => ({
        ...mount,
        Source: mounted.find(({ Destination }) => Destination === mount.Target)?.Name ?? '',
        Target: HELPER_PREFIX + mount.Target,
      }));
    const Labels = client.labels('helper', this.task.name, 'run');
    const helper = await launch(
      client,
      { ...IDLE, Image: image.id, Entrypoint: ['sh'], Labels, HostConfig: { Mounts, NetworkMode: 'none' } },
      progress,
    );
    return new ToolShell(helper, 'sh', HELPER_PREFIX);
  }
}
