import { Copy, DockerfileParser, From, type Instruction, ModifiableInstruction, Onbuild } from 'dockerfile-ast';

/** The flags that the older builder knows. It knows `FROM --platform` too, but would pull over the user's tag for it. */
const OLD_FLAGS = ['from', 'chown'];
const HEREDOC = /<<-?["']?\w/;
const PLATFORM_VARIABLE = /\b(BUILD|TARGET)(PLATFORM|OS|ARCH|VARIANT)\b/;

export interface Dockerfile {
  /** The variables that it declares as `ARG`. */
  args: Record<string, string>;
  /** The images that it starts from or copies from, as far as its text tells. */
  bases: string[];
  needsBuildKit: boolean;
  /** Its text, with other names for some of its bases. */
  withBases(names: Map<string, string>): string;
}

export function readDockerfile(text: string, variables: Record<string, string>): Dockerfile {
  const parsed = DockerfileParser.parse(text);
  const declared = new Set(parsed.getARGs().map((arg) => arg.getProperty()?.getName()));
  const args = Object.fromEntries(Object.entries(variables).filter(([name]) => declared.has(name)));
  const defaults = parsed.getInitialARGs().map((arg) => [arg.getProperty()?.getName(), arg.getProperty()?.getValue()]);
  const values = { ...Object.fromEntries(defaults), ...args };
  const expand = (name: string) => name.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, a, b) => values[a ?? b] ?? whole);

  const stages = new Set(parsed.getFROMs().map((from) => from.getBuildStage()?.toLowerCase()));
  const named = parsed.getInstructions().flatMap((each) => {
    const { name, range } = imageIn(each) ?? {};
    return name && range ? [{ name: expand(name), range }] : [];
  });
  const isImage = (name: string) => /[a-z]/.test(name) && !name.includes('$') && name !== 'scratch';
  const bases = named.filter(({ name }) => isImage(name) && !stages.has(name.toLowerCase()));
  const lineStarts = [0, ...[...text.matchAll(/\r\n?|\n/g)].map((end) => end.index + end[0].length)];
  const offsetOf = ({ line, character }: { line: number; character: number }) => (lineStarts[line] ?? 0) + character;
  return {
    args,
    bases: [...new Set(bases.map(({ name }) => name))],
    needsBuildKit:
      parsed.getDirectives().some((directive) => directive.getName().toLowerCase() === 'syntax') ||
      parsed.getInstructions().some(needsBuildKit),
    withBases: (names) =>
      bases.reduceRight((result, { name, range }) => {
        const other = names.get(name);
        return other ? result.slice(0, offsetOf(range.start)) + other + result.slice(offsetOf(range.end)) : result;
      }, text),
  };
}

function imageIn(instruction: Instruction) {
  // One with a platform of its own is BuildKit's to find.
  if (instruction instanceof From && !instruction.getFlags().length)
    return { name: instruction.getImage(), range: instruction.getImageRange() };
  const flag =
    instruction instanceof Copy ? instruction.getFlags().find((each) => each.getName() === 'from') : undefined;
  return flag && { name: flag.getValue(), range: flag.getValueRange() };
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
