// Docker ends nothing by itself. So each container of a lasting sandbox has a keeper beside it, which ends it when a
// lease in a volume runs out. A stopped container keeps its files.

import type { Container, ContainerInfo, HostConfig, MountSettings } from 'dockerode';
import { UserError } from '../../../schema/errors';
import { containerPathOf } from '../../analysis/paths';
import type { Attachment, AttachRequest, Places } from '../../engine/runtime/places';
import type { SandboxFiles, SandboxSighting, SandboxSite } from '../../engine/runtime/sandboxes';
import { ignore, withSignals } from '../../system/async';
import { LABEL } from '../container/labels';
import { contains } from '../container/layout';
import { ToolFiles } from '../container/sandbox-files';
import { outputOf, type Tools } from '../container/tools';
import { attach } from './attach';
import { statusOf } from './client/errors';
import { launch } from './launch';
import type { DockerParts } from './parts';
import { HELPER_PREFIX } from './tasks/task-container';
import { ToolShell } from './tasks/tool-shell';
import { volumeMount } from './volumes';
import { watchWorkloads } from './workloads';

const LEASE = '/lease';
const ALREADY_STARTED = 304;
const START_MS = 600_000;
const RENEW_MS = 30_000;
/** A helper that is started again must last while the files are read. */
const HELPER_EXTRA_SECONDS = 600;

/** Each renewal counts from when it is seen, so no two clocks are compared. The arguments are seconds, and more of them. */
const UNTIL_LEASE_ENDS = `trap '' HUP INT TERM; seen=; end=$(($(date +%s) + $1 + $2))
while now=$(date +%s); do
  if { read -r mark seconds <${LEASE}/lease; } 2>/dev/null && [ "$mark" != "$seen" ]; then seen=$mark end=$((now + seconds + $2)); fi
  [ $now -lt $end ] || break; sleep 2
done`;
const END_CONTAINER = 'kill -TERM 1; sleep 2; kill -KILL -1';

export class DockerSandbox implements SandboxSite {
  readonly places: Places;
  readonly services: SandboxSite['services'];
  readonly files: SandboxFiles;
  #main: Container | undefined;
  #shell: ToolShell | undefined;

  constructor(
    readonly parts: DockerParts,
    { places, services }: Pick<SandboxSite, 'places' | 'services'>,
    /** Explains what goes wrong with the engine. */
    readonly use: <T>(action: () => Promise<T>) => Promise<T>,
  ) {
    this.places = places;
    this.services = services;
    this.files = new ToolFiles(parts.client.context, () => use(() => this.#tools()));
  }

  keep(ms: number): Promise<void> {
    return this.use(() => withSignals([START_MS], (signal) => this.#startKeepers(Math.ceil(ms / 1000), signal)));
  }

  renew(ms: number): Promise<void> {
    const script = `echo ${Date.now()} ${Math.ceil(ms / 1000)} >${LEASE}/next && mv ${LEASE}/next ${LEASE}/lease`;
    return this.use(async () => {
      const tools = await this.#tools();
      await withSignals([RENEW_MS], (signal) => outputOf(tools, script, signal));
    });
  }

  look(): Promise<SandboxSighting> {
    return this.use(async () => {
      const all = await this.parts.client.containers();
      const running = all.filter(({ State }) => State === 'running');
      return {
        isRunning: running.some(isOfKind('sandbox')),
        hasFiles: all.some(isOfKind('files')),
        services: running.filter(isOfKind('service')).map(({ Labels }) => Labels[LABEL.name] ?? ''),
      };
    });
  }

  watch(onChange: () => void, signal: AbortSignal): void {
    watchWorkloads(this.parts.client, onChange, signal);
  }

  attach(request: AttachRequest): Promise<Attachment> {
    return this.use(async () => {
      this.#main ??= await this.#find('sandbox');
      return attach(this.#main, request);
    });
  }

  remove(): Promise<void> {
    const { client, networks, volumes } = this.parts;
    return this.use(async () => {
      // Podman does not remove a container whose processes another one shares.
      const all = await client.containers();
      const isKeeper = isOfKind('keeper');
      for (const group of [all.filter(isKeeper), all.filter((each) => !isKeeper(each))])
        await Promise.all(group.map(({ Id }) => client.remove(Id)));
      this.close();
      for (const { Id } of await client.docker.listNetworks({ filters: client.filter() })) await networks.remove(Id);
      for (const { Name } of await volumes.list()) await volumes.removeOne(Name);
    });
  }

  close(): void {
    this.#shell?.close();
  }

  async #startKeepers(seconds: number, signal: AbortSignal): Promise<void> {
    const { client, images, volumes } = this.parts;
    const image = await images.ensure(
      client.context.settings().helperImage,
      { pull: false },
      { signal, activity: ignore },
    );
    const lease = volumeMount(await volumes.named('.lease'), LEASE);
    const start = (kind: string, Cmd: string[], more: HostConfig) => {
      const Labels = client.labels(kind, kind, 'run');
      const options = { Image: image.id, Entrypoint: ['sh', '-c'], Cmd, User: '0', Labels, StopSignal: 'SIGKILL' };
      return launch(client, { ...options, HostConfig: { NetworkMode: 'none', ...more } }, { signal });
    };
    const kept = (await client.containers()).filter(({ State }) => State === 'running');
    const Mounts = [lease, await this.#projectMount()];
    const starts = [
      start('files', [UNTIL_LEASE_ENDS, 'sh', `${seconds}`, `${HELPER_EXTRA_SECONDS}`], { Mounts }),
      ...kept.map(({ Id }) =>
        start('keeper', [`${UNTIL_LEASE_ENDS}; ${END_CONTAINER}`, 'swage-keeper', `${seconds}`, '0'], {
          Mounts: [{ ...lease, ReadOnly: true }],
          PidMode: `container:${Id}`,
          CapDrop: ['ALL'],
          CapAdd: ['KILL'],
        }),
      ),
    ];
    // After a failure, none may still be on its way when the sandbox is removed.
    await Promise.allSettled(starts);
    await Promise.all(starts);
  }

  async #projectMount(): Promise<MountSettings> {
    const top = containerPathOf(this.parts.client.context.workspace);
    const { Mounts } = await (await this.#find('sandbox')).inspect();
    const [root] = Mounts.filter(({ Destination }) => contains(Destination, top)).sort(
      (a, b) => b.Destination.length - a.Destination.length,
    );
    if (!root?.Name) throw new UserError('a mount hides the whole project, so the sandbox has no copy of it');
    return volumeMount(root.Name, HELPER_PREFIX + root.Destination);
  }

  async #tools(): Promise<Tools> {
    if (this.#shell?.isRunning) return this.#shell;
    const helper = await this.#find('files');
    await helper.start().catch((error) => statusOf(error) === ALREADY_STARTED || Promise.reject(error));
    this.#shell ??= new ToolShell(helper, 'sh', HELPER_PREFIX);
    return this.#shell;
  }

  async #find(kind: string): Promise<Container> {
    const { client } = this.parts;
    const [found] = await client.containers({ [LABEL.kind]: kind });
    if (!found) throw new UserError("the sandbox's container is gone");
    return client.docker.getContainer(found.Id);
  }
}

function isOfKind(kind: string): (container: ContainerInfo) => boolean {
  return ({ Labels }) => Labels[LABEL.kind] === kind;
}
