import fs from 'node:fs';
import type { MountSettings } from 'dockerode';
import { publishedPorts } from '../../../analysis/keys/ports';
import { containerPathOf } from '../../../analysis/paths';
import type { Command } from '../../../analysis/resolved';
import type {
  Attachment,
  AttachRequest,
  CommandIo,
  Exit,
  Place,
  PlaceFiles,
  PlaceSpec,
} from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore, orTimeout, sleep } from '../../../system/async';
import { CleanupStack, logFailure } from '../../../system/cleanup';
import { aroundTrees, contains, layoutOf, shareableIn } from '../../container/layout';
import { Mirror } from '../../container/mirror';
import { COUNT_OOM_KILLS, ownShellOf } from '../../container/scripts';
import { ownLinesTo } from '../../container/terminal';
import { mountContents } from '../../container/uploads';
import { attach } from '../attach';
import { explained } from '../client/errors';
import { proxiesFor } from '../client/proxies';
import { traitsOf } from '../client/traits';
import { bindMount, bindsInPlace, containerOf, containerSpec, distinctMounts, IDLE } from '../container-spec';
import { runExec } from '../exec';
import { extendedVariables } from '../images/image-variables';
import { launch } from '../launch';
import { type Recipe, type StartedPlace, startShared } from '../layers/shared-start';
import { NetworkLimit } from '../networks/network-limit';
import type { DockerParts } from '../parts';
import { stageSecrets } from '../secrets';
import { refuseSecretsIn } from '../services/lasting-mounts';
import { volumeMount } from '../volumes';
import { TaskContainer } from './task-container';
import { callingUser, userOfImage } from './task-user';
import { HOME } from './user-entry';

/** One container for a task. Its commands are executed in it one by one. */
export class DockerPlace implements Place {
  image: string | undefined;
  files: PlaceFiles | undefined;
  readonly #cleanup = new CleanupStack('a container');
  #running!: TaskContainer;
  #limit: NetworkLimit | undefined;
  #removeSecrets: () => void = ignore;
  #isReusable = false;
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
      const code = await this.#running.commands.run(
        [task.shell ?? '/bin/sh', '-c', script],
        containerPathOf(directory),
        io,
      );
      return code === 0 || io.signal.aborted ? { code } : { code, outOfMemory: await this.#ranOutOfMemory() };
    } catch (error) {
      throw explained(error, this.parts.client.engine.url, 'unknown');
    }
  }

  attach(request: AttachRequest): Promise<Attachment> {
    return attach(this.#running.container, request);
  }

  async terminate(signal: AbortSignal): Promise<void> {
    await runExec(this.#running.container, { Cmd: [ownShellOf(this.spec.task), '-c', 'kill -TERM -1'], User: '0' });
    while ((await this.#running.container.top()).Processes.length > this.#running.ownProcesses)
      await sleep(100, signal);
  }

  leave(): void {
    this.#running.closeShells();
    this.#limit?.stopFollowing();
    this.#removeSecrets();
  }

  release({ reusable } = { reusable: false }): Promise<void> {
    this.#isReusable = reusable;
    return this.#cleanup.run();
  }

  async #start(progress: Progress): Promise<void> {
    const { client, disk, images, volumes, warm } = this.parts;
    const { task, isSandbox, unexportedPaths } = this.spec;
    if (!task.continuous && !isSandbox) this.#cleanup.add(warm.pause());
    const [image, traits] = await Promise.all([
      images.ensure(task.image ?? '', { pull: false }, progress),
      traitsOf(client),
    ]);
    this.image = image.digest;

    const limitOptions = {
      lifetime: 'run',
      publishes: !isSandbox,
      output: (data: Uint8Array) => this.#output?.(data),
    } as const;
    const limit =
      task.allowedHosts && (await NetworkLimit.create(this.parts, task, this.spec.needs, limitOptions, progress));
    this.#limit = limit;
    if (limit) this.#cleanup.add(() => limit.remove());
    const needs = limit?.needs ?? this.spec.needs;
    const secrets = stageSecrets(task, this.spec.secrets, client.context.runtimeFolder);
    this.#removeSecrets = secrets.remove;
    this.#cleanup.add(secrets.remove);

    const { bound, copied } = await disk.split(task.mounts, image.id);
    // Also where secrets are copied in, syncing passes them over, or one could come back as an output or an edit.
    const secretPaths = secrets.mounts.map(({ containerPath }) => containerPath);
    const layout = layoutOf(task, this.spec, [...bound.map(({ containerPath }) => containerPath), ...secretPaths]);
    // The cache cannot see a change to an unexported output.
    const unexported = (await volumes.unexportedMounts(unexportedPaths)).map((mount) => ({
      ...mount,
      ReadOnly: isSandbox || mount.ReadOnly === true,
    }));
    const mounts = [...unexported, ...bound.map(bindMount)];
    // A continuous task follows edits itself, so it must see the real files.
    const isInPlace =
      task.continuous && !isSandbox && (await disk.sees([task.directory, ...this.spec.paths], image.id));
    const root = isInPlace ? undefined : layout.root;
    if (!root) mounts.unshift(...bindsInPlace(this.#existingPaths(), mounts));
    refuseSecretsIn(mounts, secretPaths);
    // Under SELinux, a mount would cost the container its confinement.
    const given = traits.usesSelinux
      ? { bound: [], copied: secrets.mounts }
      : await disk.split(secrets.mounts, image.id);
    mounts.push(...given.bound.map(bindMount));

    const user = callingUser(traits);
    const owner = user ?? (await userOfImage(this.parts, task, image.id, progress));
    const isSynced = ({ containerPath }: { containerPath: string }) =>
      root !== undefined && contains(root, containerPath);
    const ingredients = {
      image: image.id,
      labels: client.labels(isSandbox ? 'sandbox' : 'task', task.name, 'run'),
      env: {
        ...(user && { HOME }),
        ...proxiesFor(
          client.engine,
          task,
          needs.map(({ hostName }) => hostName),
        ),
        ...this.spec.env,
        ...(await extendedVariables(client, image.id, this.spec)),
        ...limit?.env,
      },
      needs,
      // A limited service's network has no way out, so it is only joined, beside one that has.
      network:
        limit?.network ??
        needs
          .filter(({ service }) => !service.allowedHosts)
          .map(containerOf)
          .find(Boolean)?.network,
      address: limit?.address,
      publishes: !isSandbox && !limit,
    };
    const optionsWith = (ofRoot: MountSettings[]) => ({
      ...containerSpec(task, { ...ingredients, mounts: distinctMounts([...ofRoot, ...mounts]) }),
      ...IDLE,
      Entrypoint: [ownShellOf(task)],
      WorkingDir: layout.workdir,
      User: user && `${user.uid}:${user.gid}`,
    });
    const files = {
      items: await mountContents([...copied.filter((mount) => !isSynced(mount)), ...given.copied], this.spec.itemsAt),
      owner: user ?? { uid: 0, gid: 0 },
      secretPaths: given.copied.map(({ containerPath }) => containerPath),
    };
    const ports = publishedPorts(task);
    const start: Recipe['start'] = async (options, starting) => {
      const container = await launch(client, options, { needs, ports, files, signal: starting.signal });
      const running = new TaskContainer(this.parts, task, container, options);
      // Without HOME among its variables, a shell takes that from the user's entry, which may be yet to come.
      if (!isSandbox && (user || owner.uid === 0)) void running.commands.prepare();
      try {
        if (root) await running.startTools(starting);
        await running.nameUser(owner, this.spec.env.HOME, starting.signal);
        return running;
      } catch (error) {
        await running.remove().catch(logFailure('removing a container'));
        throw error;
      }
    };
    if (!root) {
      this.#running = await start(optionsWith([]), progress);
      return this.#cleanup.add(() => this.#running.remove());
    }

    const recipe: Recipe = {
      spec: this.spec,
      // A secret that is copied in must not land in a volume with a name.
      trees: given.copied.some(isSynced) ? [] : shareableIn(layout, this.spec.trees),
      root,
      imageId: image.id,
      owner,
      // What a task with secrets leaves in its volume must not outlast it.
      isKept: !isSandbox && !task.secrets.length,
      mayBeWarm: !limit && !needs.length && !task.ports.length && !files.items.size && !unexported.length,
      optionsWith,
      start,
    };
    const started =
      (await startShared(this.parts, recipe, progress)) ?? (await this.#startWithCopies(recipe, progress));
    const { running, shared, ledger = new Map() } = started;
    this.#running = running;
    this.#cleanup.add(() => started.release(this.#isReusable));

    const { stateFolder } = client.context;
    const mirror = new Mirror({ tools: running.tools, roots: [root], owner, isRoot: true, ledger, stateFolder });
    const outside = { mounts: copied.filter((mount) => !isSynced(mount)), items: files.items };
    const mirrored = mirror.filesFor(aroundTrees(layout, shared), {
      mounts: copied.filter(isSynced),
      itemsAt: this.spec.itemsAt,
      ownedMounts: isSandbox ? [] : unexported.map(({ Target }) => Target),
      // A helper container sees nothing but the volumes.
      outside: running.hasHelper ? undefined : outside,
    });
    this.files = { ...mirrored, shared };
  }

  async #startWithCopies({ root, isKept, optionsWith, start }: Recipe, progress: Progress): Promise<StartedPlace> {
    const { id, task } = this.spec;
    const volume = isKept ? await this.parts.volumes.forTask(id, task.name) : undefined;
    if (volume) this.#cleanup.add(volume.save);
    const running = await start(optionsWith([volumeMount(volume?.name, root)]), progress);
    return { running, shared: [], ledger: volume?.ledger, release: () => running.remove() };
  }

  #existingPaths(): string[] {
    for (const { path, isFolder } of this.spec.task.outputs) if (isFolder) fs.mkdirSync(path, { recursive: true });
    // An output that is not there yet can only reach the host through the folder around it.
    const outputs = this.spec.task.outputs.filter((output) => output.export !== false);
    const around = outputs.some(({ path }) => !fs.existsSync(path)) ? [this.spec.task.directory] : [];
    return [...this.spec.paths, ...around].filter((hostPath) => fs.existsSync(hostPath));
  }

  async #ranOutOfMemory(): Promise<boolean> {
    const kills = await runExec(this.#running.container, {
      Cmd: [ownShellOf(this.spec.task), '-c', COUNT_OOM_KILLS],
    }).catch(ignore);
    if (kills?.code === 0) return Number(kills.text) > 0;
    // A container that is being killed may still count as running.
    await orTimeout(1000, this.#running.container.wait().catch(ignore));
    const state = (await this.#running.container.inspect().catch(ignore))?.State;
    if (state?.OOMKilled || state?.Running) return state.OOMKilled;
    throw new TaskEnd('unknown', 'its container was stopped or removed from outside');
  }
}
