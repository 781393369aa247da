// The user's own buildx, aimed at the engine's built-in builder, since only that one sees the engine's images.
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { layered } from '../../../../schema/variable-names';
import type { LoggedProgress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore, onAbort } from '../../../system/async';
import { readJson } from '../../../system/files';
import { SELF } from '../../../system/owner';
import { HAS_GROUPS, killGroup, runProgram, startProgram } from '../../../system/programs';
import type { Client } from '../client/client';
import { ifMissing } from '../client/errors';
import type { BuildRequest } from './build-request';
import { copyContext } from './context';

/** As a plug-in, and as some package managers install it. */
const COMMANDS = [['docker', 'buildx'], ['docker-buildx']] as const;
const BUILDER = ['--builder', 'default'];

type Command = (typeof COMMANDS)[number];
type Variables = Record<string, string | undefined>;

/** Gives it, or what the user has to do to get it. */
export async function findBuildx(client: Client, signal: AbortSignal): Promise<Buildx | string> {
  if (/^(0|f|false)$/i.test(client.caller.env.DOCKER_BUILDKIT ?? '')) return 'Unset DOCKER_BUILDKIT';
  const env = layered<string | undefined>(client.caller.env, client.engine.variables, {
    // These would change the image, and no cache key knows of them.
    DOCKER_DEFAULT_PLATFORM: undefined,
    SOURCE_DATE_EPOCH: undefined,
    // Attestations would make every image an index, with a new id each time.
    BUILDX_NO_DEFAULT_ATTESTATIONS: '1',
    BUILDX_GIT_INFO: '0',
  });
  for (const command of COMMANDS) {
    const [program, ...args] = command;
    const about = await runProgram(program, [...args, 'inspect', 'default'], { env, signal }).catch(ignore);
    signal.throwIfAborted();
    if (about === undefined) continue;
    if (/^Driver:\s+docker\s*$/m.test(about) && /^Status:\s+running/m.test(about))
      return new Buildx(client, command, env);
    const trouble = /^Error:\s+(.*)/m.exec(about)?.[1];
    if (trouble) return `Yours cannot use this engine: ${trouble}`;
  }
  return 'Install it, so that "docker buildx version" works';
}

export class Buildx {
  constructor(
    readonly client: Client,
    readonly command: Command,
    readonly env: Variables,
  ) {}

  /** Returns the image's id. */
  async build({ spec, dockerfile, args, platforms, staging }: BuildRequest, progress: LoggedProgress): Promise<string> {
    const at = (name: string) => path.join(staging, name);
    // BuildKit tells contexts apart by their folder's name, and files by size and time, which other content can share.
    const context = at(path.basename(staging));
    if (!fs.existsSync(context)) await copyContext(spec.files, context, progress.signal);
    fs.writeFileSync(at('Dockerfile'), dockerfile.text);
    // What is ignored is gone already. Without this file, the context's own would apply as well.
    fs.writeFileSync(at('Dockerfile.dockerignore'), '# Nothing\n');
    await this.#withPrivateFolder((folder) => {
      const secrets = spec.secrets.flatMap(({ id, content }, index) => {
        const file = path.join(folder, String(index));
        fs.writeFileSync(file, content, { mode: 0o600 });
        return `--secret=${csv(`id=${id}`, `src=${file}`)}`;
      });
      const flags = [
        ...[...BUILDER, '--progress=plain', '--load', `--file=${at('Dockerfile')}`],
        `--metadata-file=${at('metadata.json')}`,
        ...Object.entries(args).map(([name, value]) => `--build-arg=${name}=${value}`),
        ...platforms.map((platform) => `--platform=${platform}`),
        ...(spec.target ? [`--target=${spec.target}`] : []),
        ...(spec.isOffline ? ['--network=none'] : []),
        ...(spec.reusesLayers ? [] : ['--no-cache']),
        ...secrets,
      ];
      return this.#run(['build', ...flags, context], progress);
    });
    // The containerd store knows an image by its manifest, and the older one by its configuration.
    const metadata = readJson<Record<string, string>>(at('metadata.json')) ?? {};
    for (const id of [metadata['containerimage.digest'], metadata['containerimage.config.digest']]) {
      const found = id && (await this.client.docker.getImage(id).inspect().catch(ifMissing));
      if (found) return found.Id;
    }
    throw new TaskEnd('unknown', 'buildx ended the build without naming an image');
  }

  /** Has a tag in the registry stand for these images of its repository. Returns its digest. */
  join(
    tag: string,
    images: string[],
    login: { server: string; auth: string } | undefined,
    signal: AbortSignal,
  ): Promise<string> {
    return this.#withPrivateFolder(async (folder) => {
      const [program, ...args] = this.command;
      const { configFolder } = this.client.engine;
      if (login) {
        const own = readJson<{ cliPluginsExtraDirs?: string[] }>(path.join(configFolder, 'config.json'));
        const cliPluginsExtraDirs = [...(own?.cliPluginsExtraDirs ?? []), path.join(configFolder, 'cli-plugins')];
        const config = { cliPluginsExtraDirs, auths: { [login.server]: { auth: login.auth } } };
        fs.writeFileSync(path.join(folder, 'config.json'), JSON.stringify(config), { mode: 0o600 });
      }
      const env = login ? { ...this.env, DOCKER_CONFIG: folder } : this.env;
      const imagetools = (...more: string[]) =>
        runProgram(program, [...args, 'imagetools', ...more, ...BUILDER], { env, signal });
      await imagetools('create', `--tag=${tag}`, ...images);
      const index: { digest: string; manifests?: { digest: string }[] } = JSON.parse(
        await imagetools('inspect', '--format={{json .Manifest}}', tag),
      );
      if (images.every((image) => index.manifests?.some(({ digest }) => image.endsWith(`@${digest}`))))
        return index.digest;
      throw new Error('the tag was moved to another image meanwhile');
    });
  }

  /** Named so that a sweep removes it if this process dies. */
  async #withPrivateFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
    const folder = fs.mkdtempSync(path.join(this.client.context.runtimeFolder, `secrets_${SELF}_`));
    try {
      return await use(folder);
    } finally {
      fs.rmSync(folder, { recursive: true, force: true });
    }
  }

  async #run(more: string[], { signal, output }: LoggedProgress): Promise<void> {
    signal.throwIfAborted();
    const [program, ...args] = this.command;
    // In a group of its own, so that the plug-in and its ssh end with it. The engine then drops the build.
    const child = startProgram(program, [...args, ...more], {
      env: this.env,
      detached: HAS_GROUPS,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const stopListening = onAbort(signal, () => {
      killGroup(child);
      child.stderr.destroy();
    });
    let last = Buffer.alloc(0);
    child.stderr.on('data', (data: Buffer) => {
      output(data);
      last = Buffer.concat([last, data]).subarray(-(2 ** 16));
    });
    const [code, killer] = await once(child, 'close').finally(stopListening);
    signal.throwIfAborted();
    if (code === 0) return;
    const cause = [...last.toString().matchAll(/^(?:ERROR|error): (?:failed to (?:build|solve): )*(.*)/gm)].at(-1)?.[1];
    throw new TaskEnd('failed', `the build failed: ${cause ?? `buildx ended with ${code ?? killer}`}`);
  }
}

function csv(...fields: string[]): string {
  return fields.map((field) => `"${field.replaceAll('"', '""')}"`).join(',');
}
