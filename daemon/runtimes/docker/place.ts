import fs from 'node:fs';
import type { Container } from 'dockerode';
import { containerPathOf } from '../../analysis/paths';
import { publishedPorts } from '../../analysis/ports';
import type { Command } from '../../analysis/resolved';
import type {
  Attachment,
  AttachRequest,
  CommandIo,
  Exit,
  Place,
  PlaceFiles,
  PlaceSpec,
} from '../../engine/runtime/places';
import type { Progress } from '../../engine/runtime/progress';
import { TaskEnd } from '../../engine/runtime/task-end';
import { ignore, orTimeout, sleep } from '../../system/async';
import { CleanupStack } from '../../system/cleanup';
import { contains, layoutOf } from '../container/layout';
import { COUNT_OOM_KILLS, ownShellOf } from '../container/scripts';
import { ownLinesTo } from '../container/terminal';
import { mountContents } from '../container/uploads';
import { attach } from './attach';
import { bindMount, bindsInPlace, containerOf, containerSpec, distinctMounts, IDLE } from './container-spec';
import { explained } from './errors';
import { runExec } from './exec';
import { extendedVariables } from './image-variables';
import { refuseSecretsIn } from './lasting-mounts';
import { launch, splitMounts } from './launch';
import { mirrorOf } from './mirroring';
import { NetworkLimit } from './network-limit';
import type { DockerParts } from './parts';
import { stageSecrets } from './secrets';
import { TaskCommands } from './task-commands';
import { volumeMount } from './volumes';

/** One container for a task. Its commands are executed in it one by one. */
export class DockerPlace implements Place {
  image: string | undefined;
  files: PlaceFiles | undefined;
  readonly #cleanup = new CleanupStack('a container');
  #container!: Container;
  #commands!: TaskCommands;
  #output: ((data: Uint8Array) => void) | undefined;

  private constructor(
    readonly parts: DockerParts,
    readonly spec: PlaceSpec,
  ) {}

  static async open(parts: DockerParts, spec: PlaceSpec, progress: Progress): Promise<DockerPlace> {
    const place = new DockerPlace(parts, spec);
    try {
      await place.#start(progress);
      return place;
    } catch (error) {
      await place.release();
      throw error;
    }
  }

  async exec({ script, directory }: Command, io: CommandIo): Promise<Exit> {
    const { task } = this.spec;
    this.#output = ownLinesTo(io);
    try {
      const code = await this.#commands.run([task.shell ?? '/bin/sh', '-c', script], containerPathOf(directory), io);
      return code === 0 || io.signal.aborted ? { code } : { code, outOfMemory: await this.#ranOutOfMemory() };
    } catch (error) {
      throw explained(error, this.parts.client.engine.url, 'unknown');
    }
  }

  attach(request: AttachRequest): Promise<Attachment> {
    return attach(this.#container, request);
  }

  async terminate(signal: AbortSignal): Promise<void> {
    await runExec(this.#container, { Cmd: [ownShellOf(this.spec.task), '-c', 'kill -TERM -1'], User: '0' });
    // The init process and the idle shell stay too.
    const staying = () => 2 + this.#commands.ownProcesses;
    while ((await this.#container.top()).Processes.length > staying()) await sleep(100, signal);
  }

  release(): Promise<void> {
    return this.#cleanup.run();
  }

  async #start(progress: Progress): Promise<void> {
    const { client, images, volumes } = this.parts;
    const { task, id, isSandbox, unexportedPaths } = this.spec;
    const image = await images.ensure(task.image ?? '', { pull: false }, progress);
    this.image = image.digest;

    const limitOptions = {
      lifetime: 'run',
      publishes: !isSandbox,
      output: (data: Uint8Array) => this.#output?.(data),
    } as const;
    const limit =
      task.allowedHosts && (await NetworkLimit.create(this.parts, task, this.spec.needs, limitOptions, progress));
    if (limit) this.#cleanup.add(() => limit.remove());
    const needs = limit?.needs ?? this.spec.needs;
    const secrets = stageSecrets(task, this.spec.secrets, client.context.runtimeFolder);
    this.#cleanup.add(secrets.remove);

    const { bound, copied } = splitMounts(client, task.mounts);
    // Also where secrets are copied in, syncing passes them over, or one could come back as an output or an edit.
    const secretPaths = secrets.mounts.map(({ containerPath }) => containerPath);
    const layout = layoutOf(task, this.spec, [...bound.map(({ containerPath }) => containerPath), ...secretPaths]);
    // The cache cannot see a change to an unexported output.
    const unexported = (await volumes.unexportedMounts(unexportedPaths)).map((mount) => ({
      ...mount,
      ReadOnly: isSandbox,
    }));
    const mounts = [...unexported, ...bound.map(bindMount)];
    // A continuous task follows edits itself, so it must see the real files.
    const root = task.continuous && client.engine.isLocal && !isSandbox ? undefined : layout.root;
    // What a task with secrets leaves in its volume must not outlast it.
    const volume = root && !isSandbox && !task.secrets.length ? await volumes.forTask(id, task.name) : undefined;
    if (volume) this.#cleanup.add(volume.save);
    if (root) mounts.unshift(volumeMount(volume?.name, root));
    else mounts.unshift(...bindsInPlace(this.#existingPaths(), mounts));
    refuseSecretsIn(mounts, secretPaths);
    const given = splitMounts(client, secrets.mounts);
    mounts.push(...given.bound.map(bindMount));

    const user =
      process.platform === 'linux' ? { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 } : undefined;
    const isSynced = ({ containerPath }: { containerPath: string }) =>
      root !== undefined && contains(root, containerPath);
    const base = containerSpec(task, {
      image: image.id,
      labels: client.labels(isSandbox ? 'sandbox' : 'task', task.name, 'run'),
      env: {
        ...(user && { HOME: '/tmp' }),
        ...this.spec.env,
        ...(await extendedVariables(client, image.id, this.spec)),
        ...limit?.env,
      },
      needs,
      mounts: distinctMounts(mounts),
      // A limited service's network has no way out, so it is only joined, beside one that has.
      network:
        limit?.network ??
        needs
          .filter(({ service }) => !service.allowedHosts)
          .map(containerOf)
          .find(Boolean)?.network,
      publishes: !isSandbox && !limit,
    });
    const files = {
      items: await mountContents([...copied.filter((mount) => !isSynced(mount)), ...given.copied], this.spec.itemsAt),
      owner: user ?? { uid: 0, gid: 0 },
      secretPaths: given.copied.map(({ containerPath }) => containerPath),
    };
    const options = {
      ...base,
      ...IDLE,
      Entrypoint: [ownShellOf(task)],
      WorkingDir: layout.workdir,
      User: user && `${user.uid}:${user.gid}`,
    };
    const container = await launch(client, options, {
      needs,
      ports: publishedPorts(this.spec.task),
      files,
      signal: progress.signal,
    });
    this.#container = container;
    this.#commands = new TaskCommands(container, ownShellOf(task));
    this.#cleanup.add(() => this.#commands.close());
    this.#cleanup.add(() => client.remove(container.id));

    if (!root) return;
    const mirror = await mirrorOf(
      this.parts,
      {
        task,
        container,
        root,
        imageId: image.id,
        user,
        unexported,
        ledger: volume?.ledger,
        onHelper: (helper) => this.#cleanup.add(() => client.remove(helper.id)),
      },
      progress,
    );
    const outside = { mounts: copied.filter((mount) => !isSynced(mount)), items: files.items };
    this.files = mirror.filesFor(layout, {
      mounts: copied.filter(isSynced),
      itemsAt: this.spec.itemsAt,
      ownedMounts: isSandbox ? [] : unexported.map(({ Target }) => Target),
      // A helper container sees nothing but the volumes.
      outside: mirror.options.tools.prefix ? undefined : outside,
    });
  }

  #existingPaths(): string[] {
    for (const { path, isFolder } of this.spec.task.outputs) if (isFolder) fs.mkdirSync(path, { recursive: true });
    // An output that is not there yet can only reach the host through the folder around it.
    const outputs = this.spec.task.outputs.filter((output) => output.export !== false);
    const around = outputs.some(({ path }) => !fs.existsSync(path)) ? [this.spec.task.directory] : [];
    return [...this.spec.paths, ...around].filter((hostPath) => fs.existsSync(hostPath));
  }

  async #ranOutOfMemory(): Promise<boolean> {
    const kills = await runExec(this.#container, { Cmd: [ownShellOf(this.spec.task), '-c', COUNT_OOM_KILLS] }).catch(
      ignore,
    );
    if (kills?.code === 0) return Number(kills.text) > 0;
    // A container that is being killed may still count as running.
    await orTimeout(1000, this.#container.wait().catch(ignore));
    const state = (await this.#container.inspect().catch(ignore))?.State;
    if (state?.OOMKilled || state?.Running) return state.OOMKilled;
    throw new TaskEnd('unknown', 'its container was stopped or removed from outside');
  }
}
