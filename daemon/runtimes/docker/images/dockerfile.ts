import { DockerfileParser, From, type Instruction, ModifiableInstruction, Onbuild } from 'dockerfile-ast';

/** The flags that the older builder knows. It knows `FROM --platform` too, but would pull over the user's tag for it. */
const OLD_FLAGS = ['from', 'chown'];
const HEREDOC = /<<-?["']?\w/;
const PLATFORM_VARIABLE = /\b(BUILD|TARGET)(PLATFORM|OS|ARCH|VARIANT)\b/;

type Range = ReturnType<Instruction['getRange']>;

/** One place where a Dockerfile names an image. */
export interface Base {
  name: string;
  /** What `FROM --platform` says. It may hold a variable of the builder's. */
  platform?: string;
  /** Whether the target is made from its stage. BuildKit skips the others. */
  isNeeded: boolean;
}

export interface Dockerfile {
  /** The variables that it declares as `ARG`. */
  args: Record<string, string>;
  /** The images that it starts from, copies from or mounts, as far as its text tells. */
  bases: Base[];
  /** The image that `# syntax=` names. */
  frontend?: string;
  needsBuildKit: boolean;
  /** Its text, with other names for some of its bases. */
  withBases(names: Map<Base, string>): string;
}

interface Stage {
  name?: string;
  sources: { name: string; range: Range; platform?: string; isFrom: boolean }[];
}

export function readDockerfile(text: string, variables: Record<string, string>, target?: string): Dockerfile {
  const parsed = DockerfileParser.parse(text);
  const declared = new Set(parsed.getARGs().map((arg) => arg.getProperty()?.getName()));
  const args = Object.fromEntries(Object.entries(variables).filter(([name]) => declared.has(name)));
  const values = new Map<string, string>();
  const expand = (written: string) =>
    written.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, a, b) => values.get(a ?? b) ?? whole);
  for (const property of parsed.getInitialARGs().flatMap((arg) => arg.getProperty() ?? [])) {
    const [name, usual] = [property.getName(), property.getValue()];
    const value = args[name] ?? (usual === null ? undefined : expand(usual));
    if (value !== undefined) values.set(name, value);
  }

  const stages = stagesOf(parsed.getInstructions(), expand);
  const needed = neededStages(stages, target);
  const isImage = (name: string) => /[a-z]/.test(name) && !name.includes('$') && name !== 'scratch';
  const bases = stages.flatMap((stage) =>
    stage.sources
      .filter((source) => isImage(source.name) && !stagesMeant(stages, stage, source).length)
      .map(({ name, platform, range }) => ({ name, platform, range, isNeeded: needed.has(stage) })),
  );
  const frontend = parsed
    .getDirectives()
    .find((directive) => directive.getName().toLowerCase() === 'syntax')
    ?.getValue();
  const lineStarts = [0, ...[...text.matchAll(/\r\n?|\n/g)].map((end) => end.index + end[0].length)];
  const offsetOf = ({ line, character }: Range['start']) => (lineStarts[line] ?? 0) + character;
  return {
    args,
    bases,
    frontend,
    needsBuildKit: frontend !== undefined || parsed.getInstructions().some(needsBuildKit),
    withBases: (names) =>
      bases.reduceRight((result, base) => {
        const [other, { start, end }] = [names.get(base), base.range];
        return other ? result.slice(0, offsetOf(start)) + other + result.slice(offsetOf(end)) : result;
      }, text),
  };
}

function stagesOf(instructions: Instruction[], expand: (written: string) => string): Stage[] {
  const stages: Stage[] = [];
  const add = (name: string | null, range: Range | null, more: { platform?: string; isFrom: boolean }) =>
    name && range && stages.at(-1)?.sources.push({ name: expand(name), range, ...more });
  for (const instruction of instructions) {
    const flags = instruction instanceof ModifiableInstruction ? instruction.getFlags() : [];
    if (instruction instanceof From) {
      const platform = flags.find((flag) => flag.getName() === 'platform')?.getValue();
      stages.push({ name: instruction.getBuildStage()?.toLowerCase(), sources: [] });
      add(instruction.getImage(), instruction.getImageRange(), {
        platform: platform ? expand(platform).replaceAll('"', '') : undefined,
        isFrom: true,
      });
    }
    for (const flag of flags) {
      const from = flag.getName() === 'mount' ? flag.getOption('from') : flag;
      if (from?.getName() === 'from') add(from.getValue(), from.getValueRange(), { isFrom: false });
    }
  }
  return stages;
}

/** A name with a variable that only the builder knows may be any of them. */
function stagesMeant(stages: Stage[], user: Stage, { name, isFrom }: Stage['sources'][number]): Stage[] {
  const visible = isFrom ? stages.slice(0, stages.indexOf(user)) : stages;
  return visible.filter(
    (stage, index) => name.includes('$') || stage.name === name.toLowerCase() || (!isFrom && name === String(index)),
  );
}

function neededStages(stages: Stage[], target: string | undefined): Set<Stage> {
  const needed = new Set(target ? stages.filter(({ name }) => name === target.toLowerCase()) : stages.slice(-1));
  for (const stage of needed)
    for (const other of stage.sources.flatMap((source) => stagesMeant(stages, stage, source))) needed.add(other);
  return needed;
}

function needsBuildKit(instruction: Instruction): boolean {
  const trigger = instruction instanceof Onbuild && instruction.getTriggerInstruction();
  if (trigger) return needsBuildKit(trigger);
  const keyword = instruction.getKeyword();
  const content = instruction.getTextContent();
  if (PLATFORM_VARIABLE.test(content)) return true;
  if (!(instruction instanceof ModifiableInstruction) || keyword === 'HEALTHCHECK') return false;
  return HEREDOC.test(content) || instruction.getFlags().some((flag) => !OLD_FLAGS.includes(flag.getName()));
}
