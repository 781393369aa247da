import { type BuildFile, buildFile } from '../../../schema/build-file';
import { LIMITS } from '../limits';
import { error, type Problem } from '../problem';
import { type Located, readLocated } from './located';
import { parseYaml, type YamlNode } from './yaml-tree';

/** One file, read without regard to any other. Immutable, so it is reused for as long as the text is the same. */
export interface SourceFile {
  path: string;
  text: string;
  tree: YamlNode;
  problems: Problem[];
}

export interface ParsedFile extends SourceFile {
  content: Located<BuildFile>;
}

export function parseBuildFile(path: string, text: string): ParsedFile {
  const at = { file: path, start: 0, end: 0 };
  // An editor's buffer has not passed the check of files on disk.
  const isTooLong = text.length > LIMITS.fileBytes;
  const { tree, problems } = parseYaml(path, isTooLong ? '' : text);
  if (isTooLong) problems.push(error('limit', at, `a build file may be ${LIMITS.fileBytes / 2 ** 20} MiB at most`));

  // The shape of a text with broken syntax is a guess, and complaints about it would bury the cause.
  const shapeProblems: Problem[] = [];
  const content = readLocated(buildFile, tree, shapeProblems) ?? { at };
  const isBroken = problems.some((problem) => problem.code === 'syntax');
  return { path, text, tree, content, problems: isBroken ? problems : [...problems, ...shapeProblems] };
}
