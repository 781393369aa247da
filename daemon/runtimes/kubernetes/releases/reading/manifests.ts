// Manifest texts as objects that remember where each field was written.

import { isMap as isMapNode, isScalar, isSeq, LineCounter, type Node } from 'yaml';
import { isMap } from '../../pods/overlay';
import type { Hook } from '../charts/hooks';
import type { AnyObject } from '../objects';
import { contentOf, documentsIn, YamlError } from './kubernetes-yaml';

export interface Manifest {
  object: AnyObject;
  /** Only a chart has hooks. */
  hook?: Hook;
  /** It is from a chart's `crds` folder, which comes before the hooks. */
  isEarly?: boolean;
  /** `file:line:column` of the first field that a message of the server's names, or else of the object. */
  placeOf(message?: string): string;
}

/** `spec.containers[0].image`, or `.spec.containers[name="web"].image`. */
const FIELD_PATH = /(?:^|[\s"[])\.?([a-zA-Z][\w-]*(?:\.[\w-]+|\[[^\]]*\])*)(?=: |"$|",)/g;

const SECRET_KIND = /\bkind\W+Secret\b/;

/** Adds to `problems` what cannot be an object, even after `complete`. */
export function parseManifests(
  file: string,
  text: string,
  problems: string[],
  complete?: (value: unknown) => void,
): Manifest[] {
  const lineCounter = new LineCounter();
  lineCounter.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lineCounter.addNewLine(index + 1);
  const at = (offset = 0) => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const manifestsIn = (value: unknown, node: Node): Manifest[] => {
    if (isMap(value) && String(value.kind).endsWith('List') && Array.isArray(value.items)) {
      const items = childOf(node, 'items')?.value;
      return value.items.flatMap((item, index) => manifestsIn(item, childOf(items, `[${index}]`)?.value ?? node));
    }
    complete?.(value);
    const lack = lackOf(value);
    if (lack) problems.push(`${at(node.range?.[0])}: ${lack}`);
    return lack ? [] : [{ object: value as AnyObject, placeOf: (message = '') => at(offsetOf(node, message)) }];
  };

  return [...documentsIn(text)].flatMap((document) => {
    try {
      const value = contentOf(document);
      return value === null || !document.contents ? [] : manifestsIn(value, document.contents);
    } catch (error) {
      if (!(error instanceof YamlError)) throw error;
      // After a colon, the parser quotes the text that it does not like.
      const isSecret = SECRET_KIND.test(text.slice(document.range[0], document.range[2]));
      problems.push(`${at(error.offset)}: ${isSecret ? error.message.replace(/: .*/s, '') : error.message}`);
      return [];
    }
  });
}

function lackOf(value: unknown): string | undefined {
  if (!isMap(value)) return 'a manifest must be a map';
  const { name, annotations } = isMap(value.metadata) ? value.metadata : ({} as Record<string, unknown>);
  const required = { apiVersion: value.apiVersion, kind: value.kind, 'metadata.name': name };
  const [missing] = Object.entries(required).find(([, field]) => typeof field !== 'string' || !field) ?? [];
  if (missing) return `a manifest needs "${missing}", as text`;
  return annotations && !isMap(annotations) ? '"metadata.annotations" must be a map' : undefined;
}

function offsetOf(root: Node, message: string): number | undefined {
  for (const [, fieldPath = ''] of message.matchAll(FIELD_PATH)) {
    let found: { start: Node; value?: Node } | undefined;
    for (const step of fieldPath.match(/\[[^\]]*\]|[^.[]+/g) ?? []) {
      const child = childOf(found ? found.value : root, step);
      if (!child) break;
      found = child;
    }
    if (found) return found.start.range?.[0];
  }
  return root.range?.[0];
}

/** A step is a key, `[index]`, `[key]` or `[field="value",…]`. */
function childOf(node: Node | undefined, step: string): { start: Node; value?: Node } | undefined {
  const inner = step.replace(/^\[|\]$/g, '');
  if (isMapNode<Node, Node>(node)) {
    const pair = node.items.findLast(({ key }) => isScalar(key) && String(key.value) === inner);
    return pair && { start: pair.key, value: pair.value ?? undefined };
  }
  if (!isSeq<Node>(node)) return undefined;
  const [, field, wanted] = /^(\w+)="?([^",]*)/.exec(inner) ?? [];
  const item = field
    ? node.items.find((each) => isMapNode(each) && String(each.get(field)) === wanted)
    : node.items[Number(inner)];
  return item && { start: item, value: item };
}
