import { addToGroup } from '../../../../schema/groups';
import { fillDepsFirst } from '../../graph';
import { error, type Problem } from '../../problem';
import type { Leaf } from '../../text/located';
import type { ImportedTask, ImportSource } from '../imported';
import { Inputs } from './inputs';
import { installTaskOf } from './install';
import { type Manager, managerOf } from './manager';
import { parseManifest } from './manifests';
import { type Package, type Workspace, workspaceOf } from './packages';
import { runnerCallOf } from './runner-calls';
import { finishScript, type ScriptUses, scriptOf, seemsEndless } from './script';
import { Turbo, type TurboTask } from './turbo';

/** A task for each script, a group for each script's name, and the install. */
export function importWorkspace(source: ImportSource): ImportedTask[] {
  const manifest = source.read(source.path, parseManifest);
  if (!manifest) return [];
  const manager = managerOf(source, manifest);
  return new TaskGraph(source, workspaceOf(source, manifest, manager), manager).build();
}

/** A script's name in one package, which need not have that script. */
interface Node {
  owner: Package;
  name: string;
  config: TurboTask | undefined;
  task: ImportedTask;
  /** In a build file, `^build` means the same as in `turbo.json`. */
  dependsOn: Leaf[];
}

class TaskGraph {
  readonly #uses: ScriptUses;
  readonly #problems: Problem[];
  readonly #install: ImportedTask | undefined;
  readonly #shared: ImportedTask;
  readonly #byOwner = new Map<Package, Map<string, Node>>();
  /** It grows while it is connected, as deps ask for packages that lack a script. */
  readonly #nodes: Node[] = [];
  /** The names that stand for that script of all packages, each with a place. */
  readonly #groupNames = new Map<string, Leaf>();
  #acyclicUses: Map<Package, Package['uses']> | undefined;

  constructor(
    readonly source: ImportSource,
    readonly workspace: Workspace,
    manager: Manager,
  ) {
    const { root, members, problems } = workspace;
    const turbo = Turbo.of(source, workspace);
    const inputs = new Inputs(workspace, manager, source.ignoreRules);
    this.#uses = { manager, turbo, inputs };
    this.#problems = [...problems, ...(turbo?.root.problems ?? [])];
    this.#install = installTaskOf(source, workspace, manager, inputs);
    const { at } = root.manifest.content;
    this.#shared = {
      ...this.#blank(root, { value: 'shared inputs', at }, "the workspace's root"),
      imported: { transit: "the root's settings or dependencies", sources: inputs.shared(turbo, at) },
    };
    this.#putAfterInstall(this.#shared);
    for (const { scripts } of members)
      for (const [name, { key }] of scripts) if (!this.#groupNames.has(name)) this.#groupNames.set(name, key);
    for (const [name, key] of turbo?.names ?? [])
      if (members.length || !root.scripts.has(name)) this.#groupNames.set(name, key);
    if (this.#install) this.#groupNames.delete(this.#install.name);
  }

  build(): ImportedTask[] {
    const { root, members } = this.workspace;
    for (const owner of [...members, root])
      for (const name of owner.scripts.keys()) if (this.#scriptOf(owner, name)) this.#nodeOf(owner, name);
    const groups = this.#groups();
    for (const node of this.#nodes) this.#connect(node);
    const tasks = [...groups, ...this.#nodes.map(({ task }) => task), this.#shared];
    return this.#install ? [this.#install, ...tasks] : tasks;
  }

  /** Running a root script that calls a task runner for its own name would go in a circle. */
  #scriptOf(owner: Package, name: string) {
    const script = owner.scripts.get(name);
    const call = script && owner === this.workspace.root ? runnerCallOf(script.value.value) : undefined;
    const isCircle = call && (this.#groupNames.has(name) || script?.value.value.split(/\s/).includes(name));
    return isCircle || call?.tasks?.every((each) => this.#groupNames.has(each)) ? undefined : script;
  }

  #nodeOf(owner: Package, name: string): Node {
    const nodes = this.#byOwner.get(owner) ?? new Map<string, Node>();
    this.#byOwner.set(owner, nodes);
    let node = nodes.get(name);
    if (!node) {
      node = this.#makeNode(owner, name);
      nodes.set(name, node);
      this.#nodes.push(node);
    }
    return node;
  }

  #makeNode(owner: Package, name: string): Node {
    const { turbo, inputs } = this.#uses;
    const config = turbo?.taskOf(owner, name);
    const script = this.#scriptOf(owner, name);
    const key = script?.key ?? { value: name, at: owner.manifest.content.at };
    const fullName = `${owner.name}:${name}`;
    const isRoot = owner === this.workspace.root;
    const isBare = isRoot && !this.#groupNames.has(name) && name !== this.#install?.name;
    const task: ImportedTask = {
      ...this.#blank(owner, key, isBare && script ? name : fullName),
      prefix: isBare ? '' : `${owner.name}:`,
      aliases: isBare ? [fullName] : [],
    };
    const isOrdered = !config && !isRoot && !seemsEndless(name);
    let dependsOn =
      config?.dependsOn?.filter(({ value }) => !value.startsWith('$')) ??
      (isOrdered ? [{ value: `^${name}`, at: key.at }] : []);
    let isSourceReset = false;
    if (script) {
      Object.assign(task, scriptOf(this.#uses, owner, script, config));
      task.imported.configuredAt = turbo?.keysOf(owner, name);
      const overridden = this.source.override(task);
      finishScript(this.#uses, task, config, overridden);
      const isUpward = ({ value }: Leaf) => value.startsWith('^');
      dependsOn = [...(overridden.resets('deps') ? [] : dependsOn), ...(task.fields.deps?.filter(isUpward) ?? [])];
      task.fields.deps = task.fields.deps?.filter((dep) => !isUpward(dep));
      isSourceReset = overridden.resets('src');
      task.deps?.push({ written: key, target: this.#shared });
    } else task.imported.transit = `the files of ${owner.name}`;
    this.#putAfterInstall(task);
    task.imported.sources = inputs.ofTask(owner, config, key.at, isSourceReset);
    return { owner, name, config, task, dependsOn };
  }

  /** Its slice of the lock file speaks for what is installed, and an install may change that. */
  #putAfterInstall({ deps, key }: ImportedTask): void {
    if (this.#install) deps?.push({ written: key, target: this.#install, isOrderOnly: true });
  }

  #connect({ owner, config, task, dependsOn }: Node): void {
    const { turbo } = this.#uses;
    const refuse = (at: Leaf['at'], message: string) => {
      const problem = error('unknown-task', at, message);
      this.source.report(problem);
      task.problems.push(problem);
    };
    for (const written of dependsOn) {
      const { value, at } = written;
      const [, packageName, name = value.replace(/^\^/, '')] = /^([^^].*)#([^#]*)$/s.exec(value) ?? [];
      const named = packageName === undefined ? owner : turbo?.packageNamed(packageName);
      const isKnown = this.#groupNames.has(name) || named?.scripts.has(name);
      if (!named) refuse(at, `no package "${packageName}"`);
      else if (!isKnown) refuse(at, `no package has a script "${name}", and turbo.json has no such task`);
      else {
        const used = config ? owner.uses : this.#usesWithoutCycles(owner);
        for (const other of value.startsWith('^') ? used.map(({ target }) => target) : [named])
          task.deps?.push({ written, target: this.#nodeOf(other, name).task });
      }
    }
  }

  /** Package managers allow packages to depend on each other. An order that nobody wrote leaves the closing edge out. */
  #usesWithoutCycles(owner: Package): Package['uses'] {
    if (!this.#acyclicUses) {
      const done = new Map<Package, Package['uses']>();
      const { root, members } = this.workspace;
      fillDepsFirst(
        done,
        [...members, root],
        ({ uses }) => uses.map(({ target }) => target),
        ({ uses }) => uses.filter(({ target }) => done.has(target)),
      );
      this.#acyclicUses = done;
    }
    return this.#acyclicUses.get(owner) ?? [];
  }

  #groups(): ImportedTask[] {
    const { root, members } = this.workspace;
    const { turbo } = this.#uses;
    const nodesByName = new Map<string, Node[]>();
    const described = turbo?.names;
    // Of a name that Turborepo knows, it runs only the scripts that it has a task for.
    for (const node of this.#nodes)
      if (node.config || (node.owner !== root && !described?.has(node.name))) addToGroup(nodesByName, node.name, node);
    // A package that lacks the script may still have what `turbo.json` puts before it.
    for (const name of described?.keys() ?? [])
      for (const owner of [...members, root]) {
        const leadsOn = !this.#scriptOf(owner, name) && turbo?.taskOf(owner, name)?.dependsOn?.length;
        if (leadsOn) addToGroup(nodesByName, name, this.#nodeOf(owner, name));
      }
    // It cannot know that it has all its members while a manifest is broken.
    const problems = [...this.#problems, ...members.flatMap((member) => member.problems)];
    const groups = new Map<string, ImportedTask>();
    const add = (name: string, place: Leaf, targets: ImportedTask[]) => {
      const key = { value: name, at: (root.scripts.get(name)?.key ?? place).at };
      const deps = targets.map((target) => ({ written: key, target }));
      const configured = turbo?.root.tasks.get(name)?.key;
      const imported = { configuredAt: configured && [configured] };
      groups.set(name, { ...this.#blank(root, key, name), deps, problems, imported });
    };
    for (const [name, place] of this.#groupNames) {
      const nodes = nodesByName.get(name) ?? [];
      const isIdle = nodes.every(
        ({ task, dependsOn }) => task.imported.transit && dependsOn.every(({ value }) => value === `^${name}`),
      );
      if (!isIdle)
        add(
          name,
          place,
          nodes.map(({ task }) => task),
        );
    }
    for (const [name, { key, value }] of root.scripts) {
      const called = !groups.has(name) && !this.#scriptOf(root, name) && runnerCallOf(value.value)?.tasks;
      const targets = (called || []).flatMap((each) => groups.get(each) ?? []);
      if (targets.length) add(name, key, targets);
    }
    for (const group of groups.values()) if (this.source.override(group).resets('deps')) group.deps = [];
    return [...groups.values()];
  }

  #blank(owner: Package, key: Leaf, name: string): ImportedTask {
    const { manifest: file, directory } = owner;
    const problems = [...this.#problems, ...owner.problems];
    return {
      kind: 'task',
      name,
      key,
      file,
      directory,
      prefix: '',
      fields: { at: key.at },
      deps: [],
      problems,
      imported: {},
    };
  }
}
