import { type Node, type ParseError, parseTree, printParseErrorCode } from 'jsonc-parser';
import type * as z from 'zod';
import { LIMITS } from '../limits';
import { error, type Problem } from '../problem';
import { type Located, readLocated } from '../text/located';
import type { SourceFile } from '../text/parse';
import type { YamlNode, YamlScalar } from '../text/yaml-tree';

export interface ReadFile<T> extends SourceFile {
  content: Located<T>;
}

/** Reads what the schema names of another tool's file. The other keys are that tool's business. */
export function readAlong<T>(schema: z.ZodType<T>, file: SourceFile): ReadFile<T> {
  const found: Problem[] = [];
  const content = (readLocated(schema, file.tree, found, 'the file') ?? { at: file.tree.at }) as Located<T>;
  // The shape of a text with broken syntax is a guess.
  const problems = file.problems.length ? file.problems : found.filter(({ code }) => code !== 'unknown-key');
  return { ...file, content, problems };
}

/** The same tree as of YAML, however broken the text. Only the first error is told, since the rest follow from it. */
export function parseJson(path: string, text: string, { allowsComments = false } = {}): SourceFile {
  const spanOf = ({ offset, length }: { offset: number; length: number }) => ({
    file: path,
    start: offset,
    end: offset + length,
  });
  const nothing = (at: Problem['at']): YamlScalar => ({ kind: 'scalar', value: null, text: '', at });
  const top = spanOf({ offset: 0, length: 0 });
  const scalarOf = (node: Node): YamlScalar => ({
    kind: 'scalar',
    value: node.value,
    text: String(node.value ?? ''),
    at: spanOf(node),
  });
  const treeOf = (node: Node): YamlNode => {
    const { type, children = [] } = node;
    if (type === 'array') return { kind: 'list', flow: true, at: spanOf(node), items: children.map(treeOf) };
    if (type !== 'object') return scalarOf(node);
    const pairs = children.flatMap(({ children: [key, value] = [] }) =>
      key && value ? { key: scalarOf(key), value: treeOf(value) } : [],
    );
    // Of two equal keys, the last counts.
    return {
      kind: 'map',
      flow: true,
      at: spanOf(node),
      pairs: [...new Map(pairs.map((pair) => [pair.key.text, pair])).values()],
    };
  };
  const errors: ParseError[] = [];
  let tree: YamlNode;
  try {
    if (text.length > LIMITS.fileBytes) throw new RangeError();
    const root = parseTree(text.replace(/^\uFEFF/, ' '), errors, {
      disallowComments: !allowsComments,
      allowTrailingComma: allowsComments,
    });
    tree = root ? treeOf(root) : nothing(top);
  } catch (thrown) {
    if (!(thrown instanceof RangeError)) throw thrown;
    return {
      path,
      text,
      tree: nothing(top),
      problems: [error('limit', top, 'this file is too long, or nested too deeply')],
    };
  }
  const problems = errors.slice(0, 1).map((each) => {
    const words = printParseErrorCode(each.error)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    return error('syntax', spanOf(each), `this is not valid JSON: ${words}`);
  });
  return { path, text, tree, problems };
}
