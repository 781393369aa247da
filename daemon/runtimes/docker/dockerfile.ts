import { Copy, DockerfileParser } from 'dockerfile-ast';

/** What only BuildKit understands. */
const BUILDKIT_SYNTAX =
  /^#\s*syntax\s*=|^\s*RUN\s+--|^\s*(COPY|ADD)\s.*--(chmod|link|parents|exclude|checksum)|^\s*(RUN|COPY)\s.*<<-?["']?\w|\b(BUILD|TARGET)(PLATFORM|OS|ARCH)\b/im;

export interface Dockerfile {
  /** The variables that it declares as `ARG`. */
  args: Record<string, string>;
  /** The images that it starts from or copies from, as far as its text tells. */
  bases: string[];
  needsBuildKit: boolean;
}

export function readDockerfile(text: string, variables: Record<string, string>): Dockerfile {
  const parsed = DockerfileParser.parse(text);
  const declared = new Set(parsed.getARGs().map((arg) => arg.getProperty()?.getName()));
  const args = Object.fromEntries(Object.entries(variables).filter(([name]) => declared.has(name)));
  const defaults = parsed.getInitialARGs().map((arg) => [arg.getProperty()?.getName(), arg.getProperty()?.getValue()]);
  const values = { ...Object.fromEntries(defaults), ...args };
  const expand = (name: string) => name.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, a, b) => values[a ?? b] ?? whole);

  const stages = new Set(parsed.getFROMs().map((from) => from.getBuildStage()?.toLowerCase()));
  const named = [
    // One with a platform of its own is BuildKit's to find.
    ...parsed.getFROMs().map((from) => (from.getFlags().length ? '' : from.getImage())),
    ...parsed.getInstructions().map((each) => (each instanceof Copy ? each.getFromFlag()?.getValue() : '')),
  ].map((name) => expand(name ?? ''));
  const isImage = (name: string) => /[a-z]/.test(name) && !name.includes('$') && name !== 'scratch';
  const bases = named.filter((name) => isImage(name) && !stages.has(name.toLowerCase()));
  return { args, bases: [...new Set(bases)], needsBuildKit: BUILDKIT_SYNTAX.test(text) };
}
