import type { Checkout } from '../analysis/model';
import { portablePath } from '../analysis/paths';
import { textsOf } from '../analysis/patterns/sources';
import type { Service, Task, Work } from '../analysis/resolved';
import { sha256, shortHash } from '../system/hash';

/** Raised whenever equal ingredients could come to mean another result. */
const KEY_FORMAT = 1;

/**
 * All that a result depends on, in parts that can be compared to say what changed. It holds no absolute path of the
 * checkout, and no variable's value.
 */
export interface Ingredients {
  definition: DefinitionDigests;
  /** The image's digest, or the host's platform. */
  runsOn: string;
  sources: string;
  deps: Record<string, { key: string; outputs: string }>;
  /** Keys by host name. */
  needs: Record<string, string>;
  /** Keyed hashes of the secrets that have `cache: true`. */
  secrets?: Record<string, string>;
  /** The outputs of indirect deps that other tasks write to as well, each with the dep's key. */
  sharedOutputs?: string[];
}

export interface DefinitionDigests {
  /** Two tasks that read alike are still two tasks. */
  identity: string;
  commands: string;
  image: string;
  paths: string;
  variables: Record<string, string>;
}

export function keyOf({ definition, runsOn, sources, deps, needs, secrets, sharedOutputs = [] }: Ingredients): string {
  // A dep counts by what it is, not by the prefix that it is reached through.
  const depStates = Object.values(deps).map(({ key, outputs }) => `${key} ${outputs}`);
  return sha256(
    JSON.stringify([
      KEY_FORMAT,
      definition,
      runsOn,
      sources,
      [...depStates, ...sharedOutputs].sort(),
      sorted(needs),
      secrets,
    ]),
  );
}

const digestsByWork = new WeakMap<Work, DefinitionDigests>();

export function digestsOf(work: Work, workspace: string): DefinitionDigests {
  let digests = digestsByWork.get(work);
  if (!digests) {
    const { definition, directory, sources } = work;
    const digest = (value: unknown) => shortHash(JSON.stringify(value), 32);
    const local = (target: string) => portablePath(directory, target);
    const { file, checkout, directoryCheckout } = definition.instance;
    // Where a fetched repository is kept differs from one checkout to the next.
    const anywhere = (target: string, within: Checkout | undefined) =>
      within ? `${within.written.value}#${portablePath(within.folder, target)}` : portablePath(workspace, target);
    const commands = work.kind === 'task' ? taskCommands(work, local) : serviceCommands(work, local);
    digests = {
      identity: digest([
        work.kind,
        anywhere(directory, directoryCheckout),
        anywhere(file.path, checkout),
        definition.key.value,
        ...(work.kind === 'task' ? (work.definition.combination ?? []).map(({ value }) => value.value) : []),
      ]),
      commands: digest(work.bin.length ? [commands, work.bin.map(local)] : commands),
      image: imageOf(work) ?? '',
      paths: digest([
        textsOf(sources),
        work.kind === 'task' && outputsOf(work, local),
        work.mounts.map(({ text }) => text),
        work.ports.map(({ host, container, protocol }) => [host, container, ...(protocol ? [protocol] : [])]),
        [work.secrets, work.allowedHosts, work.capabilities, work.privileged],
      ]),
      variables: Object.fromEntries(sorted(work.env).map(([name, value]) => [name, digest([name, value])])),
    };
    digestsByWork.set(work, digests);
  }
  return digests;
}

export function imageOf(work: Work): string | undefined {
  if (work.kind === 'task') return work.image;
  return work.form.type === 'container' ? work.form.image : undefined;
}

/** Globs, exclusions, `relocatable` and reports are appended, so that a task without them keeps the key of earlier releases. */
function outputsOf({ outputs, outputSet }: Task, local: (target: string) => string): unknown[] {
  const described = outputs.map(({ path, pattern, reset, export: exported, isRelocatable, isReport }) => [
    pattern.glob ? pattern.text : local(path),
    reset,
    exported === false,
    ...(isRelocatable ? [true] : []),
    ...(isReport ? ['report'] : []),
  ]);
  return outputSet.excludes.length ? [...described, textsOf(outputSet)] : described;
}

function taskCommands({ build, shell, commands }: Task, local: (target: string) => string): unknown {
  if (build)
    return [
      local(build.context),
      local(build.dockerfile),
      build.tags,
      build.push,
      build.platforms.join() || undefined,
      ...(build.target ? [build.target] : []),
    ];
  return [shell, commands.map(({ script, directory }) => [script, local(directory)])];
}

function serviceCommands({ form, definition }: Service, local: (target: string) => string): unknown {
  if (form.type === 'host') return [form.shell, form.command.script, local(form.command.directory)];
  if (form.type === 'release') {
    const { name, version, repo, values } = form.chart ?? {};
    return [form.release, form.context, form.namespace, name, version, repo, values];
  }
  if (form.type === 'forward') return [form.selector, form.context, form.namespace];
  const { workdir } = definition.fields;
  const volumes = form.volumes.map(({ name, containerPath }) => name || containerPath);
  const described = [form.entrypoint, form.command, workdir?.fill ? form.workdir : workdir?.value, volumes];
  return form.options ? [...described, form.options] : described;
}

function sorted(record: Record<string, string>): [string, string][] {
  return Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1));
}
